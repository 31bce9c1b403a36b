"""Answers and replies that were paid for before: by this unit, by an earlier revision, or by another sweep."""

import asyncio
import functools
from collections import defaultdict
from dataclasses import dataclass

from twoclocks.ledger.blobs import Blobs
from twoclocks.ledger.calls import ReplyRecord
from twoclocks.ledger.log import Log
from twoclocks.ledger.sweeps import OutputRecord, ScoreRecord, TerminalRecord
from twoclocks.ledger.transcripts import StoredCalls, blob_names
from twoclocks.sweep.answers import stored_transcript, with_plain_call
from twoclocks.sweep.plan import Plan, Unit
from twoclocks.sweep.state import SweepState
from twoclocks.transcript import Transcript
from twoclocks.variants.model import ModelVariant

SweepLog = Log[SweepState]


@dataclass(frozen=True)
class _Commit:
    """The outputs in one commit: answers by their unit's key, replies by their call's, and results by their score's."""

    answers: dict[str, OutputRecord]
    replies: dict[str, ReplyRecord]
    results: dict[str, TerminalRecord | ScoreRecord]


class StoredOutputs:
    """Finds what need not be bought again. `other` is the sweep that `--reuse` names.

    Two variants that ask the same are two samples, so one never takes the other's answer.
    """

    def __init__(self, log: SweepLog, plan: Plan, other: SweepLog | None) -> None:
        self._log, self._plan, self._other = log, plan, other
        self._passes: dict[SweepLog, int] = {}
        self._earlier: dict[str, tuple[SweepLog, int, str]] = {}
        # Neighbours in the order were answered together, so they share the reading of one commit.
        self._reading = functools.lru_cache(16)(_start_reading)
        self._blobs = Blobs(log.files)
        self._blob = functools.lru_cache(16)(lambda log, name: Blobs(log.files).get(name))

    def match(self, pass_number: int) -> None:
        """Give units the answers that other keys have for the same call, as far as the log has been read."""
        other, units = self._other, self._plan.units
        self._passes = {other: other.state.plan["pass_number"]} if other and other.state.plan else {}
        self._passes[self._log] = pass_number
        self._earlier.clear()
        in_plan = {unit.key for unit in units}
        by_variant: dict[str, dict[str, tuple[SweepLog, int, str]]] = defaultdict(dict)
        for log, number in self._passes.items():
            for key, status in log.state.units.items():
                if status.answer_at and status.pass_number == number and (log is other or key not in in_plan):
                    by_variant[status.variant][status.call_key] = log, status.answer_at, key
        for same_name in (True, False):
            for unit in units if by_variant else ():
                for name in (unit.variant,) if same_name else by_variant:
                    if unit.key not in self._earlier and (place := by_variant[name].pop(unit.call_key, None)):
                        self._earlier[unit.key] = place

    def place(self, unit: Unit) -> tuple[SweepLog, int, str] | None:
        """The log, commit and key of the unit's answer, if it has one."""
        status = self._log.state.units.get(unit.key)
        if status and status.answer_at:
            return self._log, status.answer_at, unit.key
        return self._earlier.get(unit.key)

    def reusable(self, units: list[Unit]) -> int | None:
        """How many of these units the other sweep has answered, or None if there is no other."""
        places = filter(None, map(self.place, units))
        return sum(log is self._other for log, _, _ in places) if self._other else None

    def scored_by_other(self, unit: Unit, key: str) -> bool:
        """Whether the sweep that `--reuse` names has this score of the unit's answer, and so its judge's replies."""
        return bool(self._other and self._other.state.result_at(key, self.answered_at(unit)))

    async def answer(self, unit: Unit) -> tuple[Transcript, float] | None:
        """The unit's stored answer, and when it was bought."""
        if (place := self.place(unit)) is None:
            return None
        log, commit, key = place
        record = (await asyncio.shield(self._reading(log, commit))).answers[key]
        calls = await log.io(self._calls, log, record.transcript) if record.transcript else ()
        transcript, variant = stored_transcript(record, calls), self._plan.variants[unit.variant]
        if isinstance(variant, ModelVariant) and not record.transcript:
            transcript = with_plain_call(transcript, lambda: variant.request(unit.case))
        if log is not self._log:
            await self.keep_blobs(transcript)
        return transcript, record.answered_at or record.at

    def _calls(self, log: SweepLog, column: str) -> StoredCalls:
        """Its images are fetched only if they must be copied from another sweep."""
        names = blob_names(column, images=log is not self._log)
        return StoredCalls(column, {name: self._blob(log, name) for name in names})

    async def keep_blobs(self, transcript: Transcript) -> None:
        """Store the images and long texts that the transcript's record will name."""
        for name, data in transcript.calls.blobs.items() if isinstance(transcript.calls, StoredCalls) else ():
            if not self._blobs.has_stored(name):
                await self._log.io(self._blobs.put, data)

    def answered_at(self, unit: Unit) -> float | None:
        """When the unit's stored answer was bought, if it has one."""
        place = self.place(unit)
        return place[0].state.units[place[2]].answered_at if place else None

    async def result(self, key: str, answered_at: float) -> TerminalRecord | ScoreRecord | None:
        """The record that already holds this score of that answer, if one does."""
        if commit := self._log.state.result_at(key, answered_at):
            return (await asyncio.shield(self._reading(self._log, commit))).results[key]
        return None

    async def reply(self, call_key: str) -> ReplyRecord | None:
        for log, number in reversed(self._passes.items()):
            if commit := log.state.replies.get((number, call_key)):
                return (await asyncio.shield(self._reading(log, commit))).replies[call_key]
        return None


def _start_reading(log: SweepLog, commit: int) -> asyncio.Task[_Commit]:
    return asyncio.create_task(log.io(_read, log, commit))


def _read(log: SweepLog, commit: int) -> _Commit:
    records = list(log.files.records([log.files.commit_path(commit)]))
    return _Commit(
        {r.key: r for r in records if isinstance(r, OutputRecord) and r.output is not None},
        {r.call_key: r for r in records if isinstance(r, ReplyRecord) and r.output is not None},
        {r.key: r for r in records if isinstance(r, TerminalRecord)}
        | {r.score_key: r for r in records if isinstance(r, ScoreRecord)},
    )
