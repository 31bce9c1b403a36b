"""What a dead run left behind: intents with no outcome, and reservations that were never settled."""

from twoclocks.calls.meter import Meter
from twoclocks.errors import Deferral, Reason
from twoclocks.ledger.log import Log
from twoclocks.ledger.parquet import Row
from twoclocks.ledger.sweeps import State
from twoclocks.sweep.book import SweepBook, unit_record
from twoclocks.sweep.rules import Phase
from twoclocks.sweep.run import SweepRun
from twoclocks.sweep.targets import FunctionTarget

_LOST = Deferral(Reason.LEASE_LOST, "The run ended after this call's intent and before its result.")
_HELD = Deferral(Reason.HELD, "The lease was lost while the function ran, so it may have had its effect.")
_STILL_HELD = Deferral(Reason.HELD, "An attempt from before the sweep was edited may have had its effect.")


async def mark_lost(log: Log[SweepBook], run: str, at: float) -> list[Row]:
    """Defer each open unit that `run` has claimed. Gives the records that were committed."""
    book = log.book
    variants = book.plan["spec"]["variants"]

    def holds(variant: str) -> bool:
        settings = variants.get(variant, {})
        return bool(settings.get("function")) and settings.get("on_lost", "hold") == "hold"

    rows = []
    for key, status in book.units.items():
        if status.phase in (Phase.OPEN, Phase.ANSWERED) and book.owner(status.position) == run:
            why = _HELD if status.phase is Phase.OPEN and holds(status.variant) else _LOST
            columns = {"attempt": status.attempts, "reason": why.reason, "message": why.message}
            rows.append(unit_record(State.DEFERRED, key, status, at, run, **columns))
    refusals = await log.submit(rows) if rows else []
    return [row for row, refusal in zip(rows, refusals, strict=True) if refusal is None]


async def reconcile(run: SweepRun) -> list[Row]:
    """Gives the deferral of each unit whose lease was lost."""
    lost = await mark_lost(run.log, run.id, run.clock.wall())
    await run.survey()
    await run.commit(_function_records(run))
    meters = [line.meter for line in run.caller.lines.values()]
    for meter in meters:
        await meter.log.refresh()
    await run.log.refresh()  # After the meters, so that a newer run's reservations come with its claim.
    for meter in meters:
        _settle_orphans(run, meter)
    return lost


def _function_records(run: SweepRun) -> list[Row]:
    """An unknown outcome outlives an edit of the sweep, and a variant that no longer holds lets its units go."""
    if not any(isinstance(target, FunctionTarget) for target in run.plan.targets.values()):
        return []
    tried = (s for s in run.book.units.values() if s.attempts or s.phase is Phase.HELD)
    last = {(s.case_id, s.variant, s.repeat): s for s in sorted(tried, key=lambda s: s.changed_at)}
    rows = []
    for unit in run.units:
        target, status = run.plan.targets[unit.variant], run.status(unit)
        if not isinstance(target, FunctionTarget):
            continue
        before = last.get((status.case_id, status.variant, status.repeat))
        if status.phase is Phase.HELD and not target.holds and not target.compensate:
            rows.append(run.deferred(unit, _LOST) | {"run": None})
        elif (
            status.phase in (Phase.PENDING, Phase.WAITING)
            and not run.answers.place(unit)
            and before
            and before.changed_at > status.changed_at
            and before.phase is not Phase.DONE
            and not before.answer_at
        ):
            # It is still open if the edit has moved its case to another shard.
            unknown = before.phase in (Phase.HELD, Phase.OPEN)
            rows.append(run.deferred(unit, _STILL_HELD if target.holds and unknown else _LOST))
    return rows


def _settle_orphans(run: SweepRun, meter: Meter) -> None:
    """A reservation that got no intent was never sent, and now that its run is fenced it never will be."""
    for attempt_id, reserved in list(meter.book.open.items()):
        status = run.book.units.get(reserved["key"]) if reserved["sweep"] == run.plan.spec.name else None
        if status is None or run.book.owner(status.position) != run.id:
            continue
        if status.attempts < reserved["attempt"]:
            meter.release(attempt_id)
        else:
            meter.close(attempt_id, tokens=reserved["tokens"], estimated=reserved["tokens"])
