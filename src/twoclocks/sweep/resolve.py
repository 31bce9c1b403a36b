"""A person's decisions about units that no run may end: held ones, and errors."""

from collections.abc import Collection, Mapping

from twoclocks.errors import BadInput, Reason
from twoclocks.ledger.log import Log
from twoclocks.ledger.sweeps import DeferredRecord, Error, TerminalRecord
from twoclocks.sweep.keys import reopened_key
from twoclocks.sweep.rules import Phase
from twoclocks.sweep.schedule import plan_digest, stored_revision, write_revision
from twoclocks.sweep.state import SweepState, UnitStatus

Units = Mapping[str, UnitStatus]


def chosen(state: SweepState, cases: Collection[str], variant: str | None) -> Units:
    """The units of these cases and this variant. With neither, all."""
    units = state.current()
    if unknown := set(cases) - {status.case_id for status in units.values()}:
        raise BadInput(f"The sweep has no case {min(unknown)!r}.")
    if variant is not None and variant not in (variants := dict.fromkeys(s.variant for s in units.values())):
        raise BadInput(f"The sweep has no variant {variant!r}. It has {', '.join(variants)}.")
    return {
        k: s for k, s in units.items() if (not cases or s.case_id in cases) and variant in (None, s.variant)
    }


def in_error(status: UnitStatus) -> bool:
    return status.phase is Phase.DONE and status.passed is None


async def replay(log: Log[SweepState], units: Units, at: float) -> int:
    """Let the next run call held units again."""
    message = "It was held, and has been released to run again."
    records = [
        DeferredRecord(at=at, reason=Reason.INTERRUPTED, message=message, **status.columns(key))
        for key, status in units.items()
        if status.phase is Phase.HELD
    ]
    return (await log.submit(records)).count(None)


async def reject(log: Log[SweepState], units: Units, at: float, *, deferred_too: bool) -> int:
    """End units as errors. They stay in the denominator, and widen the bounds."""
    message = "It was rejected with `twoclocks resolve`."
    records = [
        TerminalRecord(at=at, reason=Error.REJECTED_BY_USER, message=message, **status.columns(key))
        for key, status in units.items()
        if status.phase is Phase.HELD or (deferred_too and status.phase is Phase.WAITING)
    ]
    return (await log.submit(records)).count(None)


async def reopen(log: Log[SweepState], units: Units, at: float) -> int:
    """Schedule each error's unit afresh. A terminal record is final, so it gets a new key."""
    if not (errors := {key for key, status in units.items() if in_error(status)}):
        return 0
    stored, scheduled = await log.io(stored_revision, log.files)
    for record in scheduled:
        if record.key in errors:
            record.key = reopened_key(record.key)
    detail = stored.copy()
    detail.update({"reopened": [*stored["reopened"], *sorted(errors)], "digest": plan_digest(scheduled)})
    if stored != log.state.plan or not await write_revision(log, detail, lambda: scheduled, at):
        raise BadInput("The sweep's plan changed meanwhile. Run this command again.")
    return len(errors)
