"""One run of an app on one unit. An app may change the world, so an unknown outcome is never simply repeated."""

import asyncio
import contextlib
from collections.abc import Coroutine, Iterator
from dataclasses import replace
from typing import Any

from twoclocks.calls.lease import GAVE_UP
from twoclocks.cases.case import Case
from twoclocks.deadline import deadline
from twoclocks.errors import Deferral, EditedMeanwhile, Reason, RepeatableDeferral
from twoclocks.gateway.differences import first_difference
from twoclocks.gateway.route import Route
from twoclocks.gateway.server import Gateway
from twoclocks.gateway.timing import AppTime
from twoclocks.gateway.unit import PastLimit, UnitCalls
from twoclocks.ledger.sweeps import Error
from twoclocks.providers.exchange import Ask, Exchange
from twoclocks.sweep.answers import with_calls
from twoclocks.sweep.plan import Unit
from twoclocks.sweep.run import SweepRun
from twoclocks.transcript import Transcript
from twoclocks.variants.base import Access, App, NoAnswer

_GRACE_S = 1.0
"""An app whose call was refused has this long to end by itself, which keeps its process for the next unit."""
_LEAST_WAIT_S = 0.05


class _ThroughGateway:
    """The `AppCalls` of one attempt."""

    def __init__(self, calls: UnitCalls, gateway: Gateway | None) -> None:
        self.ask: Ask = calls.ask
        self._calls, self._gateway = calls, gateway

    @property
    def exchanges(self) -> list[Exchange]:
        return self._calls.exchanges

    def misconfigured(self, message: str) -> None:
        self._calls.misconfigured(message)

    def new_access(self) -> Access | None:
        return self._gateway.new_access(self._calls.route) if self._gateway else None

    @contextlib.contextmanager
    def admit(self, access: Access | None) -> Iterator[None]:
        if not self._calls.calls:  # The wait for a process is not the app's time.
            self._calls.time = AppTime(self._calls.clock)
        with (
            self._gateway.admit(access, self._calls) if self._gateway and access else contextlib.nullcontext()
        ):
            yield


async def run_app(run: SweepRun, unit: Unit, app: App, *, again: bool) -> Transcript:
    """The app's answer. The unit's intent is committed. Raises `NoAnswer` or `Deferral`."""
    if app.on_lost == "undo" and (again or run.status(unit).failed_with):
        _check_lease(run, unit)
        try:
            async with asyncio.timeout(min(app.timeout_s, run.lease.usable_s)):
                await app.undo(unit.case)
        except (NoAnswer, TimeoutError) as error:
            raise Deferral(
                Reason.HELD, f"The compensating function failed: {error or 'it timed out'}"
            ) from None
    _check_lease(run, unit)
    case = await unit.case.with_image_data()
    try:
        return await _answer(run, unit, app, case)
    except (EditedMeanwhile, RepeatableDeferral) as why:
        if why.reason is Reason.MISCONFIGURED and not (status := run.apps.status[unit.variant]).answers:
            status.halt = why
        raise
    except Deferral as why:
        if app.on_lost == "hold":
            raise Deferral(Reason.HELD, f"{why.message} It may have had its effect.") from None
        raise


def _check_lease(run: SweepRun, unit: Unit) -> None:
    if refusal := run.lease.too_late(run.time_needed(unit.variant)):
        raise refusal


async def _answer(run: SweepRun, unit: Unit, app: App, case: Case) -> Transcript:
    route, status = run.plan.routes.get(unit.variant), run.apps.status[unit.variant]
    gateway = await run.apps.gateway() if route else None
    recorded, earlier = (
        run.recorded_calls(unit, "case"),
        [r.call_key for r in run.state.app_replies.get(unit.key, ())],
    )
    calls = UnitCalls(recorded, route or Route(None, None), run.options.max_attempts, app.timeout_s, status)
    function = run.plan.spec.variants[unit.variant].function
    calls.in_our_process, began = bool(function and function.given), run.clock.monotonic()
    try:
        answer = await _watched(
            run, app, calls, app.answer(case, unit.repeat, _ThroughGateway(calls, gateway))
        )
        latency_s = calls.time.elapsed_s
        await calls.finish()
    except BaseException:
        calls.abandon()
        raise
    failure = None if answer.cancelled() else answer.exception()
    if calls.ended.done() and not isinstance(failure, EditedMeanwhile):
        # Whatever the app has made of the refusal does not count.
        if not isinstance(why := calls.ended.result(), PastLimit):
            raise why
        transcript = Transcript("", stopped=str(why))
    else:
        try:
            transcript = answer.result()
        except NoAnswer as error:
            error.transcript = with_calls(Transcript(""), calls.exchanges, latency_s)
            raise
        if not calls.calls and (other := run.apps.called_instead(unit)):
            raise NoAnswer(
                Error.FUNCTION_ERROR,
                f"The app answered with no call, though it needed one for this case as {other}. It seems to have "
                "kept that variant's answer. Turn its cache off, and run `twoclocks resolve NAME --errors`.",
            )
    run.app_latency.real.append(run.clock.monotonic() - began)
    run.apps.answered(unit.variant)
    transcript = replace(
        transcript, truncated=calls.cut_by_our_cap, diverged=await _divergence(run, earlier, calls)
    )
    return with_calls(transcript, calls.exchanges, latency_s)


async def _watched(
    run: SweepRun, app: App, calls: UnitCalls, answering: Coroutine[Any, Any, Transcript]
) -> asyncio.Task[Transcript]:
    """Run the app until it ends, its calls are refused, or its time is up. Gives its task, which is done."""
    answer = asyncio.create_task(answering)
    try:
        while not (answer.done() or calls.ended.done()):
            own_s, lease_s = app.timeout_s - calls.time.elapsed_s, run.lease.usable_s
            if run.lease.gave_up:
                calls.end(Deferral(Reason.INTERRUPTED, GAVE_UP))
            elif lease_s <= 0:
                calls.end(Deferral(Reason.LEASE_ENDING, "The lease ended before the app answered."))
            elif own_s <= 0:
                calls.end(calls.timed_out())
            else:
                with contextlib.suppress(TimeoutError):
                    async with deadline(min(max(own_s, _LEAST_WAIT_S), lease_s)), run.lease.within_grace():
                        await calls.until_done_or_ended(answer)
                continue
            answer.cancel()
        if not answer.done():
            await asyncio.wait([answer], timeout=max(min(_GRACE_S, run.lease.usable_s), 0))
    finally:
        if not answer.done():
            if not answer.cancelling():
                answer.cancel()
            await asyncio.wait([answer])
    return answer


async def _divergence(run: SweepRun, earlier: list[str], calls: UnitCalls) -> str:
    """The first difference, if the app has bought calls in place of those that an earlier attempt recorded."""
    asked, bought = (
        {call.key for call in calls.calls},
        [call.request.body for call in calls.calls if call.bought],
    )
    unused = next((key for key in earlier if key not in asked), None)
    record = await run.stored.reply(unused) if unused and bought else None
    return first_difference(record.new_values or {}, bought) if record else ""
