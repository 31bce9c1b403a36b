"""A person's decisions about units that no run may end: held ones, and errors."""

from collections.abc import Collection, Mapping

from twoclocks.errors import BadInput, Reason
from twoclocks.ledger.log import Log
from twoclocks.ledger.sweeps import DeferredRecord, Error, ScoreRecord, TerminalRecord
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


def errors(state: SweepState, key: str) -> dict[str, str]:
    """The reason for each of the unit's results that is an error, by its key."""
    status = state.units[key]
    found = {key: status.reason} if status.phase is Phase.DONE and status.reason else {}
    for score_key in status.score_keys:
        if (score := state.scores.get(score_key, status.answered_at)) and score.result_at and score.reason:
            found[score_key] = score.reason
    return found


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
    records: list[TerminalRecord | ScoreRecord] = [
        TerminalRecord(at=at, reason=Error.REJECTED_BY_USER, message=message, **status.columns(key))
        for key, status in units.items()
        if status.phase is Phase.HELD or (deferred_too and status.phase is Phase.WAITING)
    ]
    names = [scorer["name"] for scorer in log.state.plan.get("scorers", [])[1:]] if log.state.plan else []
    for key, status in units.items():
        if deferred_too and status.phase in (Phase.WAITING, Phase.DONE):
            records += [
                ScoreRecord(
                    at=at,
                    reason=Error.REJECTED_BY_USER,
                    message=message,
                    score_key=missing,
                    scorer=names[status.score_keys.index(missing)],
                    answered_at=status.answered_at or 0,
                    **status.columns(key),
                )
                for missing in log.state.scores_missing(status)
            ]
    refusals = await log.submit(records)
    return len({record.key for record, refusal in zip(records, refusals, strict=True) if refusal is None})


async def reopen(log: Log[SweepState], units: Units, at: float) -> int:
    """Schedule each error's unit or score afresh. A result is final, so it gets a new key."""
    by_unit = [found for key in units if (found := errors(log.state, key))]
    if not (keys := {key for found in by_unit for key in found}):
        return 0
    stored, scheduled = await log.io(stored_revision, log.files)
    for record in scheduled:
        own = [record.key, *(record.score_keys or "").split()]
        record.key, *others = (reopened_key(key) if key in keys else key for key in own)
        record.score_keys = " ".join(others) or None
    detail = stored.copy()
    detail.update({"reopened": [*stored["reopened"], *sorted(keys)], "digest": plan_digest(scheduled)})
    if stored != log.state.plan or not await write_revision(log, detail, lambda: scheduled, at):
        raise BadInput("The sweep's plan changed meanwhile. Run this command again.")
    return len(by_unit)
