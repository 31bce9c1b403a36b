"""A person's decisions about units that no run may settle: held ones, and errors."""

from collections.abc import Collection

from twoclocks.errors import BadInput, Reason
from twoclocks.ledger.log import Log
from twoclocks.ledger.sweeps import Error, State
from twoclocks.sweep.book import Status, SweepBook, unit_record
from twoclocks.sweep.keys import reopened_key
from twoclocks.sweep.rules import Phase
from twoclocks.sweep.schedule import stored_revision, write_revision


def chosen(book: SweepBook, cases: Collection[str], variant: str | None) -> dict[str, Status]:
    """The units of these cases and this variant. With neither, all."""
    units = book.current()
    if unknown := set(cases) - {status.case_id for status in units.values()}:
        raise BadInput(f"The sweep has no case {min(unknown)!r}.")
    if variant is not None and variant not in (variants := book.plan["spec"]["variants"]):
        raise BadInput(f"The sweep has no variant {variant!r}. It has {', '.join(variants)}.")
    return {
        k: s for k, s in units.items() if (not cases or s.case_id in cases) and variant in (None, s.variant)
    }


def in_error(status: Status) -> bool:
    return status.phase is Phase.DONE and status.passed is None


async def replay(log: Log[SweepBook], units: dict[str, Status], at: float) -> int:
    """Let the next run call held units again."""
    columns = {"reason": Reason.INTERRUPTED, "message": "It was held, and has been released to run again."}
    return await _write(log, State.DEFERRED, units, (Phase.HELD,), at, columns)


async def reject(log: Log[SweepBook], units: dict[str, Status], at: float, *, deferred_too: bool) -> int:
    """End units as errors. They stay in the denominator, and widen the bounds."""
    columns = {"reason": Error.REJECTED_BY_USER, "message": "It was rejected with `twoclocks resolve`."}
    phases = (Phase.HELD, Phase.WAITING) if deferred_too else (Phase.HELD,)
    return await _write(log, State.TERMINAL, units, phases, at, columns)


async def _write(
    log: Log[SweepBook],
    state: State,
    units: dict[str, Status],
    phases: Collection[Phase],
    at: float,
    columns: dict[str, str],
) -> int:
    rows = [unit_record(state, k, s, at, None, **columns) for k, s in units.items() if s.phase in phases]
    return (await log.submit(rows)).count(None)


async def reopen(log: Log[SweepBook], units: dict[str, Status], at: float) -> int:
    """A terminal record is final, so each error's unit is scheduled afresh, under a new key."""
    if not (errors := {key for key, status in units.items() if in_error(status)}):
        return 0
    detail, scheduled = await log.io(stored_revision, log.files)
    for row in scheduled:
        if row["key"] in errors:
            row["key"] = reopened_key(row["key"])
    reopened = {"reopened": [*detail["reopened"], *sorted(errors)]}
    if detail != log.book.plan or not await write_revision(log, lambda: scheduled, at, reopened):
        raise BadInput("The sweep's plan changed meanwhile. Run this command again.")
    return len(errors)
