"""What a dead run left behind: intents with no outcome, and reservations that were never settled."""

from dataclasses import replace

from twoclocks.calls.meter import Meter
from twoclocks.errors import Deferral, Reason
from twoclocks.ledger.log import Log
from twoclocks.ledger.sweeps import DeferredRecord
from twoclocks.sweep.rules import Phase
from twoclocks.sweep.run import SweepRun
from twoclocks.sweep.state import SweepState
from twoclocks.variants.base import App

_LOST = Deferral(Reason.LEASE_LOST, "The run ended after this call's intent and before its result.")
_HELD = Deferral(Reason.HELD, "The lease was lost while the app ran, so it may have had its effect.")
_STILL_HELD = Deferral(Reason.HELD, "An attempt from before the sweep was edited may have had its effect.")


async def mark_lost(log: Log[SweepState], run: str, at: float) -> list[DeferredRecord]:
    """Defer each open unit that `run` has claimed. Gives the records that were committed."""
    state, records = log.state, []
    for key, status in state.units.items():
        if status.phase in (Phase.OPEN, Phase.ANSWERED) and state.owner(status.position) == run:
            holds = status.phase is Phase.OPEN and state.plan and status.variant in state.plan["holding"]
            why = _HELD if holds else _LOST
            unit = status.columns(key)
            records.append(
                DeferredRecord(
                    at=at, run=run, reason=why.reason, message=why.message, attempt=status.attempts, **unit
                )
            )
    refusals = await log.submit(records) if records else []
    return [record for record, refusal in zip(records, refusals, strict=True) if refusal is None]


async def reconcile(run: SweepRun) -> list[DeferredRecord]:
    """Gives the deferral of each unit whose lease was lost."""
    lost = await mark_lost(run.log, run.id, run.clock.wall())
    await run.survey()
    await run.commit(_app_records(run))
    if run.state.runs_with_no_end - {run.id}:
        of_apps = [endpoint for route in run.plan.routes.values() for endpoint in route.endpoints]
        for endpoint in [*run.plan.spec.endpoints(), *of_apps]:
            await _settle_for_dead_runs(run, await run.caller.meter(endpoint))
    return lost


def _app_records(run: SweepRun) -> list[DeferredRecord]:
    """An unknown outcome outlives an edit of the sweep, and a variant that no longer holds lets its units go."""
    if not any(isinstance(variant, App) for variant in run.plan.variants.values()):
        return []
    tried = (s for s in run.state.units.values() if s.attempts or s.phase is Phase.HELD)
    last = {(s.case_id, s.variant, s.repeat): s for s in sorted(tried, key=lambda s: s.changed_at)}
    records = []
    for unit in run.units:
        app, status = run.plan.variants[unit.variant], run.status(unit)
        if not isinstance(app, App):
            continue
        before = last.get((status.case_id, status.variant, status.repeat))
        if status.phase is Phase.HELD and app.on_lost == "replay":
            records.append(replace(run.deferred(unit, _LOST), run=None))
        elif (
            status.phase in (Phase.PENDING, Phase.WAITING)
            and not run.stored.place(unit)
            and before
            and before.changed_at > status.changed_at
            and before.phase is not Phase.DONE
            and not before.answer_at
        ):
            # It is still open if the edit has moved its case to another shard.
            unknown = before.phase in (Phase.HELD, Phase.OPEN)
            records.append(run.deferred(unit, _STILL_HELD if app.on_lost == "hold" and unknown else _LOST))
    return records


async def _settle_for_dead_runs(run: SweepRun, meter: Meter) -> None:
    """A run that owns no unit can commit no intent, so this sweep's log holds every call that it has sent."""
    await meter.log.refresh()
    reserved = [r for r in meter.state.open.values() if r.sweep == run.plan.spec.name and r.run != run.id]
    if not reserved:
        return
    await (
        run.log.refresh()
    )  # After the meter was read, so that a newer run's reservations come with its claim.
    owners = {run.state.owner(status.position) for status in run.state.units.values()}
    dead = [record for record in reserved if record.run not in owners]
    await meter.settle_dead({record.attempt_id: run.state.used_under(record) for record in dead})
