"""The clean run's replies, kept so that the killed runs need make no real call."""

import json
from dataclasses import asdict, astuple
from pathlib import Path

from twoclocks.ledger.sweeps import Error, TerminalRecord
from twoclocks.providers.exchange import Reply, ReplyKind, Request, Usage
from twoclocks.transcript import Transcript
from twoclocks.variants.base import NoAnswer

_KEPT = ("kind", "text", "thinking", "message", "served_model", "status", "body", "cut_by_our_cap")
"""Not the limits that a reply's headers stated: a replay must not be paced by them."""


class CleanReplies:
    """A file for each reply, named by its call's key, and for each answer and app's requests, by its unit's."""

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
        return Reply(**fields | {"kind": ReplyKind(fields["kind"])}, usage=usage and Usage(*usage))

    def put_requests(self, key: str, requests: list[Request]) -> None:
        (self._folder / f"{key}.requests").write_text(json.dumps(list(map(asdict, requests)), default=list))

    def requests(self, key: str) -> list[Request]:
        stored = json.loads((self._folder / f"{key}.requests").read_text())
        return [Request(**fields | {"set_by_us": frozenset(fields["set_by_us"])}) for fields in stored]

    def put_answer(self, record: TerminalRecord) -> None:
        answer = [record.output, bool(record.structured), record.stopped or "", record.message or ""]
        (self._folder / record.key).write_text(json.dumps(answer))

    def answer(self, key: str) -> Transcript:
        """An app's answer. Raises `NoAnswer` if it gave none."""
        output, structured, stopped, message = json.loads((self._folder / key).read_text())
        if output is None:
            raise NoAnswer(Error.FUNCTION_ERROR, message)
        return Transcript(output, structured=structured, stopped=stopped)
