"""Prefect artifacts. They only repeat the ledger, so a server that has died must not fail the run."""

import logging
import re
import textwrap
from collections.abc import Awaitable

from prefect.artifacts import acreate_markdown_artifact

from twoclocks.text import printable


def artifact_key(kind: str, name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", f"{kind}-{name}".lower()).strip("-")


async def publish(artifact: Awaitable[object]) -> None:
    try:
        await artifact
    except Exception as error:
        logging.getLogger("prefect.twoclocks").warning("No artifact was created: %r", error)


async def publish_text(text: str, key: str, description: str) -> None:
    """Publish plain text. It is indented, so that Markdown shows it as it is."""
    await publish(acreate_markdown_artifact(textwrap.indent(printable(text), "    "), key, description))
