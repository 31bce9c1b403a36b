"""Settling one unit: an intent before the call, and a result or a named deferral after it."""

import asyncio
import contextlib
import copy
import json
import math
import os
from typing import Any

from twoclocks.calls.meter import Charge
from twoclocks.clock import format_duration
from twoclocks.errors import Deferral, LedgerError, Reason
from twoclocks.ledger.parquet import Row
from twoclocks.ledger.sweeps import Error, State
from twoclocks.masking import mask
from twoclocks.providers.config import Endpoint
from twoclocks.providers.exchange import Kind, Reply, Request
from twoclocks.providers.thinking import split_thinking
from twoclocks.scoring.answered import answered_before_cut, holds_expected
from twoclocks.scoring.base import Score
from twoclocks.scoring.masked import masked_score
from twoclocks.scrub import describe_error
from twoclocks.sweep.plan import Unit
from twoclocks.sweep.rules import Phase
from twoclocks.sweep.run import SUPERSEDED, SweepRun
from twoclocks.sweep.targets import FunctionTarget, ModelTarget


async def settle(run: SweepRun, unit: Unit) -> Row:
    """Gives the terminal or deferred record that this attempt offered to the ledger."""
    return await _Attempt(run, unit).settle()


async def settle_all(run: SweepRun, units: list[Unit]) -> list[Row]:
    """A failure is raised only once the other units' answers have landed."""
    outcomes = await asyncio.gather(*(settle(run, unit) for unit in units), return_exceptions=True)
    records = []
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
        records.append(outcome)
    return records


class _Attempt:
    def __init__(self, run: SweepRun, unit: Unit) -> None:
        self.run = run
        self.unit = unit
        self.number = run.status(unit).attempts + 1
        self.marks: Row = {}
        self.tokens = 0

    async def settle(self) -> Row:
        run, unit = self.run, self.unit
        try:
            answer = await run.answers.fetch(unit)
            if answer is None:
                state, answer = await self._obtain()
                answer["answered_at"] = run.clock.wall()
                # No other task has run since the slot came free, so this record precedes the slot's next
                # intent in the log. That is why a kill loses at most one answer for each slot.
                record = await self._commit(state, answer)
                if state is State.TERMINAL:
                    return record
                del answer["latency_s"]
            # A grade has no intent, so the judge's slot is held until the grade is durable.
            judge = run.plan.judge
            async with (await run.caller.line(judge.endpoint)).slots if judge else contextlib.nullcontext():
                return await self._commit(State.TERMINAL, await self._scored(answer))
        except Deferral as why:
            record = run.deferred(unit, why, tokens=self.tokens, **self.marks)
            await run.commit([record])
            return record

    async def _obtain(self) -> tuple[State, Row]:
        """Ask the variant, in one of its slots. A quick scorer's result goes into the same record."""
        run, unit = self.run, self.unit
        target = run.plan.targets[unit.variant]
        slot: contextlib.AbstractAsyncContextManager[None] = run.function_slots
        if isinstance(target, ModelTarget):
            request = target.request(unit.case)
            attempt_id = run.attempt_id(unit, self.number)
            charge = Charge(attempt_id, "case", run.plan.spec.name, run.id, unit.key, self.number)
            slot = run.lines[unit.variant].slot(request, charge)
        async with slot:
            if refusal := run.refusal(unit):
                raise refusal
            if isinstance(target, ModelTarget):
                answer = await self._ask(target.endpoint, request, charge)
            else:
                answer = await self._apply(target)
            if "output" not in answer:
                return State.TERMINAL, answer
            if run.plan.scorer.slow:
                return State.ANSWER, answer
            return State.TERMINAL, await self._scored(answer)

    async def _intend(self) -> None:
        run, unit = self.run, self.unit
        marks = {"attempt": self.number, "attempt_id": run.attempt_id(unit, self.number)}
        if not await run.commit([run.record(State.INTENT, unit, **marks)]):
            landed = run.status(unit).phase in (Phase.ANSWERED, Phase.DONE)
            raise Deferral(
                Reason.INTERRUPTED, "An earlier run's answer has arrived." if landed else SUPERSEDED
            )
        self.marks = marks

    async def _ask(self, endpoint: Endpoint, request: Request, charge: Charge) -> Row:
        call = await self.run.lines[self.unit.variant].call(endpoint, request, charge, self._intend)
        self.tokens += call.tokens
        if call.deferral:
            raise call.deferral
        reply = call.reply
        if reply.kind is Kind.REJECTED:
            return {"reason": Error.CASE_REJECTED, "message": reply.message}
        return {
            "output": reply.text,
            "thinking": reply.thinking or None,
            "truncated": reply.kind is Kind.TRUNCATED,
            "served_model": reply.served_model,
            "latency_s": reply.latency_s,
        }

    async def _apply(self, target: FunctionTarget) -> Row:
        """A function may change the world, so an attempt whose outcome is unknown is never simply repeated."""
        run, argument = self.run, target.argument(self.unit.case)
        await self._intend()  # First, so that a superseded run cannot undo the work of a newer one.
        if target.compensate and self._was_tried():
            self._check_lease()
            try:
                async with asyncio.timeout(min(target.timeout_s, run.lease.usable_s)):
                    await target.compensate.call(copy.deepcopy(argument))
            except Exception as error:
                raise Deferral(
                    Reason.HELD, f"The compensating function failed: {describe_error(error)}"
                ) from None
        self._check_lease()
        began, timeout_s = run.clock.monotonic(), min(target.timeout_s, run.lease.usable_s)
        deadline = asyncio.timeout(timeout_s)
        try:
            async with deadline:
                value = await target.function.call(copy.deepcopy(argument))
            if isinstance(value, str):
                output, thinking = split_thinking(mask(value))
            else:
                output, thinking = mask(json.dumps(value, ensure_ascii=False, default=_plain)), ""
        except Exception as error:
            if not deadline.expired():
                return {"reason": Error.FUNCTION_ERROR, "message": describe_error(error)}
            reason = Reason.TIMEOUT if timeout_s == target.timeout_s else Reason.LEASE_ENDING
            message = (
                f"The function gave no result in {format_duration(timeout_s)}, and may have had its effect."
            )
            raise Deferral(Reason.HELD if target.holds else reason, message) from None
        run.function_latency.real.append(latency_s := run.clock.monotonic() - began)
        return {"output": output, "thinking": thinking or None, "truncated": False, "latency_s": latency_s}

    def _was_tried(self) -> bool:
        return self.number > 1 or self.run.status(self.unit).failed_with is not None

    def _check_lease(self) -> None:
        if refusal := self.run.lease.too_late(self.run.function_latency):
            raise refusal

    async def _scored(self, answer: Row) -> Row:
        scorer, usable_s = self.run.plan.scorer, self.run.lease.usable_s
        deadline = asyncio.timeout(usable_s) if scorer.slow and usable_s != math.inf else None
        try:
            async with deadline or contextlib.nullcontext():
                score = await masked_score(scorer, self.unit.case, answer["output"], self._ask_judge)
        except (Deferral, LedgerError):
            raise
        except Exception as error:
            if deadline and deadline.expired():
                raise Deferral(Reason.LEASE_ENDING, "The lease ended before the answer was scored.") from None
            return answer | {"reason": Error.SCORER_ERROR, "message": describe_error(error)}
        return answer | {
            "passed": score.passed,
            "score": score.value,
            "extracted": score.extracted,
            "message": score.why,
            "found": self._found(answer, score),
            "detail": json.dumps(score.details) if score.details else None,
        }

    def _found(self, answer: Row, score: Score) -> bool:
        plan, unit, output = self.run.plan, self.unit, answer["output"]
        if answer["truncated"]:
            return answered_before_cut(plan.scorer, unit.case, output, score, plan.own_cap(unit.variant))
        return score.found and not holds_expected(plan.scorer, unit.case, output, score)

    async def _ask_judge(self, endpoint: Endpoint, request: Request) -> Reply:
        run, status = self.run, self.run.status(self.unit)
        # A grade has no intent for the ledger to refuse.
        if status.phase is Phase.DONE:
            raise Deferral(Reason.INTERRUPTED, "Another run has scored the answer.")
        if run.book.owner(status.position) != run.id:
            raise Deferral(Reason.INTERRUPTED, SUPERSEDED)
        line = await run.caller.line(endpoint)
        marks = {"attempt_id": os.urandom(12).hex(), "purpose": "judge"}

        async def announce() -> None:
            await run.commit([run.record(State.CALL, self.unit, **marks)])

        call = await line.call(endpoint, request, Charge(marks["attempt_id"], "judge"), announce)
        rejected = Error.CASE_REJECTED if call.reply.kind is Kind.REJECTED else None
        failure = call.deferral.reason if call.deferral else rejected
        outcome = {"tokens": call.tokens, "latency_s": call.reply.latency_s, "reason": failure}
        await run.commit([run.record(State.REPLY, self.unit, **marks, **outcome)])
        if call.deferral:
            raise call.deferral
        return call.reply

    async def _commit(self, state: State, columns: Row) -> Row:
        unit = self.unit
        record = self.run.record(
            state, unit, call_key=unit.call_key, tokens=self.tokens, **self.marks, **columns
        )
        self.tokens = 0
        await self.run.commit([record])
        return record


def _plain(value: Any) -> Any:
    """NumPy values as lists and numbers, and anything else as its text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
