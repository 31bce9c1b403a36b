"""One run of an app on one unit. An app may change the world, so an unknown outcome is never simply repeated."""

import asyncio
import contextlib

from twoclocks.calls.recorded import RecordedCalls
from twoclocks.deadline import deadline
from twoclocks.durations import format_duration
from twoclocks.errors import Deferral, EditedMeanwhile, Reason, RepeatableDeferral
from twoclocks.providers.exchange import Ask
from twoclocks.sweep.answers import with_calls
from twoclocks.sweep.plan import Unit
from twoclocks.sweep.run import SweepRun
from twoclocks.transcript import Transcript
from twoclocks.variants.base import Access, App, NoAnswer


class _Calls:
    def __init__(self, recorded: RecordedCalls) -> None:
        self.ask: Ask = recorded.ask

    def new_access(self) -> Access | None:
        return None

    def admit(self, access: Access | None) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()


async def run_app(run: SweepRun, unit: Unit, app: App, *, again: bool) -> Transcript:
    """The app's answer. The unit's intent is committed. Raises `NoAnswer` or `Deferral`."""
    if app.on_lost == "undo" and (again or run.status(unit).failed_with):
        try:
            async with asyncio.timeout(_time_for(run, app)):
                await app.undo(unit.case)
        except (NoAnswer, TimeoutError) as error:
            raise Deferral(
                Reason.HELD, f"The compensating function failed: {error or 'it timed out'}"
            ) from None
    began, timeout_s, recorded = run.clock.monotonic(), _time_for(run, app), run.recorded_calls(unit, "case")
    try:
        async with deadline(timeout_s):
            transcript = await app.answer(unit.case, unit.repeat, _Calls(recorded))
    except TimeoutError:
        reason = Reason.TIMEOUT if timeout_s == app.timeout_s else Reason.LEASE_ENDING
        why = Deferral(reason, f"The function gave no result in {format_duration(timeout_s)}.")
    except (EditedMeanwhile, RepeatableDeferral):
        raise
    except Deferral as deferral:
        why = deferral
    else:
        run.app_latency.real.append(latency_s := run.clock.monotonic() - began)
        return with_calls(transcript, recorded.exchanges, latency_s)
    raise (
        Deferral(Reason.HELD, f"{why.message} It may have had its effect.") if app.on_lost == "hold" else why
    )


def _time_for(run: SweepRun, app: App) -> float:
    if refusal := run.lease.too_late(run.app_latency):
        raise refusal
    return min(app.timeout_s, run.lease.usable_s)
