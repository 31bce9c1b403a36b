"""One attempt at one unit: an intent, the variant's answer, its scores, and a result or a named deferral."""

import asyncio
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any, TypeVar

from twoclocks.calls.account import Call
from twoclocks.calls.reservation import Hold
from twoclocks.errors import Deferral, EditedMeanwhile, LastingDeferral, Reason
from twoclocks.ledger.sweeps import (
    AnswerRecord,
    DeferredRecord,
    IntentRecord,
    OutputRecord,
    ScoreRecord,
    TerminalRecord,
)
from twoclocks.providers.config import Endpoint
from twoclocks.providers.exchange import Exchange, Reply, Request
from twoclocks.sweep.answers import answer_columns, failure_columns, with_calls
from twoclocks.sweep.app_attempt import run_app
from twoclocks.sweep.plan import Unit
from twoclocks.sweep.rules import Phase
from twoclocks.sweep.run import SUPERSEDED, SweepRun
from twoclocks.sweep.scorers import NamedScorer
from twoclocks.sweep.scoring import Answer, result_of
from twoclocks.sweep.scripted import run_turns
from twoclocks.variants.base import NoAnswer
from twoclocks.variants.model import ModelVariant

Outcome = TerminalRecord | ScoreRecord | DeferredRecord
T = TypeVar("T")
Output = TypeVar("Output", bound=OutputRecord)


async def attempt_units(run: SweepRun, units: list[Unit]) -> list[Outcome]:
    """Attempt the units side by side."""
    return [
        outcome for outcome in await _side_by_side([Attempt(run, unit).make() for unit in units]) if outcome
    ]


async def _side_by_side(work: list[Coroutine[Any, Any, T]]) -> list[T]:
    """A failure is raised only once the rest has ended, so that what was paid for has landed."""
    if len(work) < 2:
        return [await one for one in work]
    ended = await asyncio.gather(*work, return_exceptions=True)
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
        self._outcomes: list[Outcome] = []

    async def make(self) -> Outcome | None:
        """Gives what the attempt came to: a deferral or an error if any score met one, or else a result.

        It gives None if all that is left waits for the baseline's answer.
        """
        run, unit = self._run, self._unit
        try:
            if answer := await run.stored.answer(unit):
                await run.commit(await self._quick_scores(answer))
            else:
                answer = await self._buy_answer()
        except Deferral as why:
            self._heed(why, unit.key)
            charged = {name: self._cost.get(name) for name in ("tokens", "nanodollars")}
            self._outcomes.append(run.deferred(unit, why, **charged, **self._intent))
            await run.commit(self._outcomes[-1:])
        else:
            if answer:
                await self._slow_scores(answer)
        return min(
            self._outcomes, key=lambda o: (not isinstance(o, DeferredRecord), not o.reason), default=None
        )

    def _heed(self, why: Deferral, key: str) -> None:
        if isinstance(why, EditedMeanwhile):
            self._run.lease.stop(why)
        if isinstance(why, LastingDeferral):
            self._run.left_to_later_runs.add(key)

    async def _buy_answer(self) -> Answer | None:
        """Run the variant, and commit its answer at once. The quick scorers' results go into the same commit."""
        run, unit = self._run, self._unit
        answer, records = None, list[Outcome | AnswerRecord]()
        async with run.turn(unit) as variant:
            if refusal := run.refusal(unit):  # The wait for room may have been long.
                raise refusal
            try:
                if isinstance(variant, ModelVariant) and variant.scripted:
                    await self._intend()
                    transcript = await run_turns(run, unit, variant)
                    self._cost["latency_s"] = transcript.cost.latency_s
                elif isinstance(variant, ModelVariant):
                    transcript = await variant.answer(unit.case, self._only_call)
                    transcript = with_calls(transcript, self._exchanges, self._cost["latency_s"])
                else:
                    # First, so that a superseded run cannot undo the work of a newer one.
                    await self._intend()
                    transcript = await run_app(run, unit, variant, again=self._number > 1)
                    self._cost["latency_s"] = transcript.cost.latency_s
            except NoAnswer as error:
                await run.stored.keep_blobs(error.transcript)
                ended = self._record(TerminalRecord, **failure_columns(error))
                self._outcomes.append(ended)
                records.append(ended)
            else:
                await run.stored.keep_blobs(transcript)
                answer = transcript, run.clock.wall()
                records = [*await self._quick_scores(answer)]
                if not any(isinstance(record, TerminalRecord) for record in records):
                    records.insert(0, self._record(AnswerRecord, **answer_columns(*answer)))
            # Offered while the slot is still ours, so it goes into the log before the slot's next intent.
            offered = run.log.submit(records)
        await run.accepted(records, offered)
        # An earlier run's answer may have come first.
        return (
            answer
            if run.stored.answered_at(unit) == (answer and answer[1])
            else await run.stored.answer(unit)
        )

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

    def _is_slow(self, scorer: NamedScorer) -> bool:
        return self._unit.baseline is not None if scorer.scorer.needs_baseline else scorer.scorer.slow

    def _missing(self, *, slow: bool) -> list[tuple[str, NamedScorer]]:
        missing, given_up = self._run.scores_left.of(self._unit), self._run.left_to_later_runs
        return [
            (key, one) for key, one in missing.items() if self._is_slow(one) == slow and key not in given_up
        ]

    async def _quick_scores(self, answer: Answer) -> list[Outcome]:
        """Their records, which share one commit."""
        return [
            one
            for key, scorer in self._missing(slow=False)
            for one in await self._scored(key, scorer, answer)
        ]

    async def _slow_scores(self, answer: Answer) -> None:
        """They run side by side, and each is committed as it ends."""
        run, left = self._run, self._run.scores_left

        async def score(key: str, scorer: NamedScorer) -> None:
            if left.awaits_baseline(self._unit, scorer):
                left.put_off.add(key)
            else:
                left.put_off.discard(key)
                await run.commit(await self._scored(key, scorer, answer))

        await _side_by_side([score(key, scorer) for key, scorer in self._missing(slow=True)])

    async def _scored(self, key: str, scorer: NamedScorer, answer: Answer) -> list[Outcome]:
        """The records of one score. It has two if a later scorer is the same as the leading one."""
        run, unit, records = self._run, self._unit, list[Outcome]()
        try:
            result = await result_of(run, unit, key, scorer.scorer, answer)
        except Deferral as why:
            self._heed(why, key)
            records.append(run.score_deferred(unit, key, scorer, why, **self._intent))
        else:
            if scorer is run.plan.scorers[0]:
                records.append(self._record(TerminalRecord, **answer_columns(*answer), **result))
            if key in unit.score_keys:
                score = {"score_key": key, "scorer": scorer.name, "answered_at": answer[1]}
                records.append(run.record(ScoreRecord, unit, **score, **result))
        self._outcomes += records
        return records

    def _record(self, kind: type[Output], **columns: Any) -> Output:
        cost, self._cost = self._cost, {"tokens": 0}
        return self._run.record(
            kind, self._unit, call_key=self._unit.call_key, **self._intent, **cost, **columns
        )
