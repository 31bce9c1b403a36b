"""One attempt at one unit: an intent, the variant's answer, its score, and a result or a named deferral."""

import asyncio
import contextlib
import math
from dataclasses import replace
from typing import Any, TypeVar

from twoclocks.calls.account import Call
from twoclocks.calls.reservation import Hold
from twoclocks.errors import Deferral, EditedMeanwhile, LastingDeferral, LedgerError, Reason
from twoclocks.ledger.sweeps import (
    AnswerRecord,
    DeferredRecord,
    Error,
    IntentRecord,
    OutputRecord,
    TerminalRecord,
)
from twoclocks.providers.config import Endpoint
from twoclocks.providers.exchange import Exchange, Reply, Request
from twoclocks.scoring.answered import answered_before_cut, holds_expected
from twoclocks.scoring.base import Score
from twoclocks.scoring.masked import masked_score
from twoclocks.scrub import describe_error
from twoclocks.sweep.answers import answer_columns, failure_columns, with_calls
from twoclocks.sweep.app_attempt import run_app
from twoclocks.sweep.plan import Unit
from twoclocks.sweep.rules import Phase
from twoclocks.sweep.run import SUPERSEDED, SweepRun
from twoclocks.transcript import Transcript
from twoclocks.variants.base import NoAnswer
from twoclocks.variants.model import ModelVariant

Outcome = TerminalRecord | DeferredRecord
Output = TypeVar("Output", bound=OutputRecord)


async def attempt_units(run: SweepRun, units: list[Unit]) -> list[Outcome]:
    """Attempt the units side by side. A failure is raised only once the other units' answers have landed."""
    ended = await asyncio.gather(*(Attempt(run, unit).make() for unit in units), return_exceptions=True)
    for outcome in ended:
        if isinstance(outcome, BaseException):
            raise outcome
    return [outcome for outcome in ended if not isinstance(outcome, BaseException)]


class Attempt:
    """One dispatch of a unit. It buys only what the ledger does not already hold."""

    def __init__(self, run: SweepRun, unit: Unit) -> None:
        self._run, self._unit = run, unit
        self._number = run.status(unit).attempts + 1
        self._intent: dict[str, Any] = {}
        """What ties a record to this attempt's intent, once that is committed."""
        self._cost: dict[str, Any] = {"tokens": 0}
        """The tokens and time of the answer, until a record holds them."""
        self._exchanges: list[Exchange] = []

    async def make(self) -> Outcome:
        """Gives the record that the attempt offered to the ledger last."""
        run, unit = self._run, self._unit
        try:
            answer = await run.stored.answer(unit) or await self._buy_answer()
            if isinstance(answer, TerminalRecord):
                return answer
            outcome: Outcome = await self._scored(*answer)
        except Deferral as why:
            if isinstance(why, EditedMeanwhile):
                run.lease.stop(why)
            if isinstance(why, LastingDeferral):
                run.left_to_later_runs.add(unit.key)
            charged = {name: self._cost.get(name) for name in ("tokens", "nanodollars")}
            outcome = run.deferred(unit, why, **charged, **self._intent)
        await run.commit([outcome])
        return outcome

    async def _buy_answer(self) -> TerminalRecord | tuple[Transcript, float]:
        """Run the variant, and commit its answer at once. A quick scorer's result goes into the same record."""
        run, unit = self._run, self._unit
        variant = run.plan.variants[unit.variant]
        record: OutputRecord
        async with run.turn(unit):
            if refusal := run.refusal(unit):
                raise refusal
            try:
                if isinstance(variant, ModelVariant):
                    transcript = await variant.answer(unit.case, self._only_call)
                    transcript = with_calls(transcript, self._exchanges, self._cost["latency_s"])
                else:
                    await (
                        self._intend()
                    )  # First, so that a superseded run cannot undo the work of a newer one.
                    transcript = await run_app(run, unit, variant, again=self._number > 1)
                    self._cost["latency_s"] = transcript.cost.latency_s
            except NoAnswer as error:
                await run.stored.keep_blobs(error.transcript)
                record = self._record(TerminalRecord, **failure_columns(error))
            else:
                await run.stored.keep_blobs(transcript)
                answer = transcript, run.clock.wall()
                slow = run.plan.scorer.slow
                record = (
                    self._record(AnswerRecord, **answer_columns(*answer))
                    if slow
                    else await self._scored(*answer)
                )
            # Offered while the slot is still ours, so it goes into the log before the slot's next intent.
            offered = run.log.submit([record])
        await run.accepted([record], offered)
        return record if isinstance(record, TerminalRecord) else answer

    async def _intend(self, hold: Hold | None = None) -> None:
        run, unit = self._run, self._unit
        intent = {"attempt": self._number, "attempt_id": f"{run.id}-{unit.key[:16]}-{self._number}"}
        call = hold.columns() if hold else {}
        if not await run.commit([run.record(IntentRecord, unit, **intent, **call)]):
            landed = run.status(unit).phase in (Phase.ANSWERED, Phase.DONE)
            raise Deferral(
                Reason.INTERRUPTED, "An earlier run's answer has arrived." if landed else SUPERSEDED
            )
        self._intent = intent

    async def _only_call(self, endpoint: Endpoint, request: Request) -> Reply:
        """A model variant's one call. The unit's own records stand for it, which saves a commit."""
        run, unit = self._run, self._unit
        call = Call(endpoint, replace(request, key=unit.key), "case", run.plan.spec.name)
        result = await run.accounts[unit.variant].send(call, self._intend)
        if result.reply.adapted and result.deferral:
            await run.commit([run.deferred(unit, result.deferral, **result.charged(), **self._intent)])
            self._number, self._intent = self._number + 1, {}
            return await self._only_call(endpoint, request)
        self._cost = result.charged() | {"latency_s": result.reply.latency_s}
        if result.deferral:
            raise result.deferral
        self._exchanges.append(Exchange(endpoint, request, result.reply))
        return result.reply

    async def _scored(self, transcript: Transcript, answered_at: float) -> TerminalRecord:
        answer, usable_s = answer_columns(transcript, answered_at), self._run.lease.usable_s
        limit = asyncio.timeout(usable_s) if self._run.plan.scorer.slow and usable_s != math.inf else None
        try:
            async with limit or contextlib.nullcontext():
                score = await self._score(transcript)
        except (Deferral, LastingDeferral, LedgerError):
            raise
        except Exception as error:
            if limit and limit.expired():
                raise Deferral(Reason.LEASE_ENDING, "The lease ended before the answer was scored.") from None
            return self._record(
                TerminalRecord, **answer, reason=Error.SCORER_ERROR, message=describe_error(error)
            )
        return self._record(
            TerminalRecord,
            **answer,
            passed=score.passed,
            score=score.value,
            pass_decides=score.pass_decides or None,
            extracted=score.extracted,
            found=self._found(transcript, score),
            message=score.why,
            detail=score.details,
        )

    async def _score(self, transcript: Transcript) -> Score:
        calls = self._run.recorded_calls(self._unit, "judge")
        while True:
            try:
                return await masked_score(self._run.plan.scorer, self._unit.case, transcript, calls.ask)
            except Deferral as why:
                # That grade was found unreadable in an earlier attempt, so this one asks again.
                if not (why.reason is Reason.JUDGE_UNREADABLE and calls.replayed):
                    raise

    def _found(self, transcript: Transcript, score: Score) -> bool:
        """Whether the reply gave an answer in the form that the scorer reads."""
        plan, case, output = self._run.plan, self._unit.case, transcript.output
        if transcript.truncated and not isinstance(plan.variants[self._unit.variant], ModelVariant):
            return False  # Which of an app's calls its answer rests on cannot be known.
        if transcript.truncated:
            return answered_before_cut(plan.scorer, case, output, score, plan.own_cap(self._unit.variant))
        return score.found and not holds_expected(plan.scorer, case, output, score)

    def _record(self, kind: type[Output], **columns: Any) -> Output:
        cost, self._cost = self._cost, {"tokens": 0}
        return self._run.record(
            kind, self._unit, call_key=self._unit.call_key, **self._intent, **cost, **columns
        )
