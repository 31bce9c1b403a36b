"""A triage in progress: the ladder, the metered calls and the record of each step."""

from typing import Any

from twoclocks.calls.caller import Caller
from twoclocks.calls.recorded import calls_in
from twoclocks.clock import Clock
from twoclocks.errors import BadInput, Deferral
from twoclocks.ledger.log import Log
from twoclocks.ledger.store import Store
from twoclocks.providers.dialects import chat_request
from twoclocks.providers.exchange import Reply, ReplyKind
from twoclocks.triage.extract import Extract
from twoclocks.triage.floor import Finding, FloorLabel, check_floor
from twoclocks.triage.ladder import Ladder, LadderMove, Question
from twoclocks.triage.records import (
    StepRecord,
    TriagePlanRecord,
    TriageSettings,
    TriageState,
    WaitingRecord,
    open_triage,
)


class TriageRun:
    """A stored triage, and the questions that it has yet to ask."""

    def __init__(self, name: str, log: Log[TriageState], plan: TriagePlanRecord) -> None:
        self.name = name
        self.settings = TriageSettings.model_validate_json(plan.settings)
        self.endpoint = self.settings.endpoint
        self._log = log
        self._extract = Extract.from_json(plan.extract)
        self._ladder = Ladder(self._extract, len(self.settings.models), self.settings.slice_tokens)

    @classmethod
    async def open(cls, store: Store, name: str) -> "TriageRun":
        log = await open_triage(store, name, Clock())
        if not log.state.plan:
            raise BadInput(
                f"There is no triage named {name!r} in the ledger at {store.address}. "
                "Store one with `twoclocks triage LOG --submit`."
            )
        return cls(name, log, log.state.plan)

    @property
    def question(self) -> Question | None:
        """The next question, or None once the ladder has ended."""
        question: Question | None = self._ladder.first()
        for step in self._log.state.steps:
            if question:
                _, question = self._ladder.after(
                    question, Finding(FloorLabel(step.label), step.reason, self._quoted(step))
                )
        return question

    @property
    def title(self) -> str:
        return f"step {len(self._log.state.steps) + 1}"

    async def ask(self, caller: Caller) -> StepRecord | Deferral:
        """Ask the next question once, and record the step or its deferral."""
        question = self.question
        assert question is not None, "the ladder has ended"
        model, messages = self.settings.models[question.model], [{"role": "user", "content": question.prompt}]
        params = self.settings.model_dump(include={"max_tokens"}, exclude_unset=True)
        request = chat_request(self.endpoint, model, messages, params)
        step = len(self._log.state.steps) + 1
        calls = await calls_in(f"{self._log.files.folder}/_calls", caller, "triage", step)
        try:
            reply: Reply | Deferral = await calls.ask(self.endpoint, request)
        except Deferral as why:
            reply = why
        asked: dict[str, Any] = {"at": caller.lease.clock.wall(), "step": step, "model": model}
        asked |= {
            "tokens": sum(r.tokens for r in calls.replies),
            "sent": list(question.lines) if calls.replies else [],
        }
        if isinstance(reply, Deferral):
            await self._log.append(
                WaitingRecord(
                    label=reply.reason.value, reason=reply.message, not_before=reply.not_before, **asked
                )
            )
            return reply
        finding = self._check(reply, question)
        asked |= {
            "label": finding.label.value,
            "reason": finding.reason,
            "move": self._ladder.after(question, finding)[0].value,
        }
        await self._log.append(record := StepRecord(output=reply.text, quoted=list(finding.quoted), **asked))
        return record

    def _check(self, reply: Reply, question: Question) -> Finding:
        if reply.kind is ReplyKind.REJECTED:  # Most often a prompt too long, which a smaller slice cures.
            return Finding(FloorLabel.NO_CITATION, f"the endpoint refused the slice: {reply.message}")
        finding = check_floor(reply.text, question.lines, self._extract.total)
        if reply.kind is ReplyKind.TRUNCATED and finding.label is FloorLabel.NO_CITATION:
            return Finding(finding.label, f"{finding.reason}; it was cut off at --max-tokens")
        return finding

    def _quoted(self, step: StepRecord) -> dict[int, str]:
        texts = {line.number: line.text for line in self._extract.lines}
        return {number: texts[number] for number in step.quoted}

    def result(self) -> dict[str, Any]:
        """What `--json` prints. Only an accepted answer's text is in it; the ledger keeps the others."""
        history, steps = self._log.state.history, self._log.state.steps
        accepted = steps[-1] if steps and steps[-1].move == LadderMove.ACCEPT else None
        columns = ("step", "model", "tokens", "label", "reason", "move", "not_before")
        return {
            "triage": self.name,
            "outcome": "unfinished" if self.question else "accepted" if accepted else "rejected",
            "basis": accepted and accepted.label,
            "answer": accepted and accepted.output.strip(),
            "citations": [{"line": n, "text": text} for n, text in self._quoted(accepted).items()]
            if accepted
            else [],
            "log_lines": self._extract.total,
            "tokens": sum(record.tokens for record in history),
            "steps": [
                {name: getattr(r, name) for name in columns} | {"lines_sent": len(r.sent)} for r in history
            ],
        }
