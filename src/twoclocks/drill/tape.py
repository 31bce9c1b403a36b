"""The clean run's replies. Each is found by its unit and its request, so every repeat keeps its own."""

import json
from dataclasses import astuple
from pathlib import Path

from twoclocks.providers.exchange import Kind, Reply, Request, Usage
from twoclocks.sweep.keys import digest

_KEPT = ("kind", "text", "thinking", "message", "served_model")
"""Not the limits that a reply's headers stated: a replay must not be paced by them."""


class Tape:
    """A function's output has no request."""

    def __init__(self, work: Path) -> None:
        self._folder = work / "tape"
        self._folder.mkdir(exist_ok=True)

    def put(self, key: str, request: Request | None, reply: Reply) -> None:
        """The last reply is the one that settled the unit, so it replaces any before it."""
        fields = {name: getattr(reply, name) for name in _KEPT}
        self._path(key, request).write_text(json.dumps([fields, reply.usage and astuple(reply.usage)]))

    def get(self, key: str, request: Request | None) -> Reply:
        try:
            fields, usage = json.loads(self._path(key, request).read_text())
        except FileNotFoundError:
            return Reply(Kind.MISCONFIGURED, message="The clean run never made this call.")
        return Reply(**fields | {"kind": Kind(fields["kind"])}, usage=usage and Usage(*usage), status=200)

    def _path(self, key: str, request: Request | None) -> Path:
        return self._folder / digest(key, request and [request.path, request.body])
