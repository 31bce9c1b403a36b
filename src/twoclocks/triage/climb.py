"""A triage in progress: the ladder, the metered calls and the record of each step."""

import json
from typing import Any

from twoclocks.calls.caller import Caller
from twoclocks.calls.health import due_in
from twoclocks.clock import Clock, Lease
from twoclocks.errors import BadInput, Deferral
from twoclocks.ledger.log import Log
from twoclocks.ledger.parquet import Row
from twoclocks.ledger.store import Store
from twoclocks.providers.exchange import Kind, Reply
from twoclocks.providers.wire import chat_request
from twoclocks.triage.extract import Extract
from twoclocks.triage.floor import Finding, Label, check_floor
from twoclocks.triage.ladder import Ladder, Move, Rung
from twoclocks.triage.records import TriageBook, TriageSettings, open_triage


class Climb:
    def __init__(self, name: str, log: Log[TriageBook]) -> None:
        self.name = name
        self.settings = TriageSettings.model_validate_json(log.book.plan["settings"])
        self.endpoint = self.settings.endpoint
        self.waiting: Deferral | None = None
        self._tries = 0
        self._log = log
        self._extract = Extract.from_json(log.book.plan["extract"])
        self._ladder = Ladder(self._extract, len(self.settings.models), self.settings.slice_tokens)

    @classmethod
    async def open(cls, store: Store, name: str) -> "Climb":
        log = await open_triage(store, name, Clock())
        if not log.book.plan:
            raise BadInput(
                f"There is no triage named {name!r} in the ledger at {store.address}. "
                "Store one with `twoclocks triage LOG --submit`."
            )
        return cls(name, log)

    @property
    def rung(self) -> Rung | None:
        """The next question, or None once the ladder has ended."""
        rung: Rung | None = self._ladder.first()
        for row in self._log.book.steps:
            if rung:
                _, rung = self._ladder.after(
                    rung, Finding(Label(row["label"]), row["reason"], self._quoted(row))
                )
        return rung

    @property
    def title(self) -> str:
        return f"step {len(self._log.book.steps) + 1}"

    async def may_ask(self, lease: Lease, max_attempts: int) -> bool:
        """After a deferral, wait until it comes due. False if this run should leave it to the next."""
        if self.waiting is None:
            return True
        wait_s = due_in(self.waiting.reason, self.waiting.not_before, self._tries, lease)
        if wait_s is None or self._tries >= max_attempts or lease.refusal():
            return False
        await lease.sleep(wait_s)
        return True

    async def ask(self, caller: Caller) -> Row:
        """Ask the next question once, and record the step or its deferral, which `waiting` then holds."""
        rung = self.rung
        assert rung is not None, "the ladder has ended"
        model, messages = self.settings.models[rung.model], [{"role": "user", "content": rung.prompt}]
        request = chat_request(self.endpoint, model, messages, {"max_tokens": self.settings.max_tokens})
        row: Row = {"step": len(self._log.book.steps) + 1, "model": model, "tokens": 0}
        try:
            call = await caller.call(self.endpoint, request, "triage")
            row |= {"tokens": call.tokens, "sent": json.dumps(list(rung.lines))}
            if call.deferral:
                raise call.deferral
        except Deferral as why:
            self.waiting, self._tries = why, self._tries + 1
            row |= {"state": "deferred", "label": why.reason.value, "reason": why.message}
            row["not_before"] = why.not_before
        else:
            self.waiting, self._tries = None, 0
            finding = self._check(call.reply, rung)
            row |= {"state": "step", "label": finding.label.value, "reason": finding.reason}
            row |= {"output": call.reply.text, "quoted": json.dumps(list(finding.quoted))}
            row["move"] = self._ladder.after(rung, finding)[0].value
        await self._log.append(row | {"at": caller.lease.clock.wall()})
        return row

    def _check(self, reply: Reply, rung: Rung) -> Finding:
        if reply.kind is Kind.REJECTED:  # Most often a prompt too long, which a smaller slice cures.
            return Finding(Label.NO_CITATION, f"the endpoint refused the slice: {reply.message}")
        finding = check_floor(reply.text, rung.lines, self._extract.total)
        if reply.kind is Kind.TRUNCATED and finding.label is Label.NO_CITATION:
            return Finding(finding.label, f"{finding.reason}; it was cut off at --max-tokens")
        return finding

    def _quoted(self, row: Row) -> dict[int, str]:
        texts = {line.number: line.text for line in self._extract.lines}
        return {number: texts[number] for number in json.loads(row["quoted"])}

    def result(self) -> dict[str, Any]:
        """What `--json` prints. Only an accepted answer's text is in it; the ledger keeps the others."""
        history, last = self._log.book.history, (self._log.book.steps or [{}])[-1]
        accepted = last.get("move") == Move.ACCEPT
        columns = ("step", "model", "tokens", "label", "reason", "move", "not_before")
        return {
            "triage": self.name,
            "outcome": "unfinished" if self.rung else "accepted" if accepted else "rejected",
            "basis": last["label"] if accepted else None,
            "answer": last["output"].strip() if accepted else None,
            "citations": [{"line": n, "text": text} for n, text in self._quoted(last).items()]
            if accepted
            else [],
            "log_lines": self._extract.total,
            "tokens": sum(row["tokens"] for row in history),
            "steps": [
                {name: row[name] for name in columns} | {"lines_sent": len(json.loads(row["sent"] or "[]"))}
                for row in history
            ],
        }
