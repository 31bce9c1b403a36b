"""The clean run's replies, kept so that the killed runs need make no real call."""

import json
from dataclasses import astuple
from pathlib import Path

from twoclocks.providers.exchange import Reply, ReplyKind, Usage

_KEPT = ("kind", "text", "thinking", "message", "served_model")
"""Not the limits that a reply's headers stated: a replay must not be paced by them."""


class CleanReplies:
    """A file for each reply, named by the key of its call, or of its unit for a variant's answer."""

    def __init__(self, work: Path) -> None:
        self._folder = work / "replies"
        self._folder.mkdir(exist_ok=True)

    def put(self, key: str, reply: Reply) -> None:
        """The last reply is the one that counted, so it replaces any before it."""
        fields = {name: getattr(reply, name) for name in _KEPT}
        (self._folder / key).write_text(json.dumps([fields, reply.usage and astuple(reply.usage)]))

    def get(self, key: str) -> Reply:
        try:
            fields, usage = json.loads((self._folder / key).read_text())
        except FileNotFoundError:
            return Reply(ReplyKind.MISCONFIGURED, message="The clean run never made this call.")
        return Reply(
            **fields | {"kind": ReplyKind(fields["kind"])}, usage=usage and Usage(*usage), status=200
        )
