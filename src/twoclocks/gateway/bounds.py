"""What in a request makes its cost unknowable before it is sent. No I/O."""

import re
from collections.abc import Iterator
from typing import Any

from twoclocks.providers.envelope import mapping
from twoclocks.providers.exchange import Request

_KEPT_BY_PROVIDER = ("previous_response_id", "conversation", "prompt", "container")
_RUN_BY_PROVIDER = ("web_search_options", "mcp_servers", "search_parameters")
_OTHER_CAPS = ("n_predict", "num_predict", "max_new_tokens", "prediction")
_RUN_BY_APP = re.compile(
    r"function|custom|namespace|local_shell|apply_patch|computer.*|(bash|text_editor|memory)_\d+"
)
_MEDIA = {"file", "input_file", "input_audio", "audio_url", "video_url", "item_reference", "container_upload"}


def unbounded(request: Request) -> str | None:
    """Names the first thing whose tokens the request does not show, if it has one."""
    return next(_unbounded(request.body), None)


def _unbounded(body: dict[str, Any]) -> Iterator[str]:
    for name in (*_KEPT_BY_PROVIDER, *_RUN_BY_PROVIDER, *_OTHER_CAPS):
        if body.get(name) is not None:
            yield f"`{name}`"
    if body["model"].endswith(":online") or any(p.get("id") == "web" for p in _objects(body.get("plugins"))):
        yield "a web search"
    for tool in _objects(body.get("tools")):
        if not _RUN_BY_APP.fullmatch(kind := str(tool.get("type") or "custom")):
            yield f"the provider's own tool `{kind[:60]}`"
    for part in _parts(body.get("messages") or body.get("input")):
        kind = str(part.get("type"))
        if kind in _MEDIA or (kind == "document" and mapping(part.get("source")).get("type") != "text"):
            yield f"a part of type `{kind}`"


def _parts(items: Any) -> Iterator[dict[str, Any]]:
    for item in _objects(items):
        yield item
        yield from _parts(item.get("content") or item.get("output"))


def _objects(items: Any) -> Iterator[dict[str, Any]]:
    return (item for item in items if isinstance(item, dict)) if isinstance(items, list) else iter(())
