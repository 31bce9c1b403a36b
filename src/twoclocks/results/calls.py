"""What came of each call of a sweep."""

from twoclocks.errors import Reason
from twoclocks.ledger.sweeps import Error, State

FATES = ("answered", "rejected", "raised", "throttled", "failed", "lost")
JUDGE_STATES = (State.CALL, State.REPLY)
"""The records of a judge's call. They bear a unit's key, but do not move the unit."""

_BY_REASON: dict[str | None, str] = {
    Error.CASE_REJECTED: "rejected",
    Error.FUNCTION_ERROR: "raised",
    Error.REJECTED_BY_USER: "lost",
    Reason.THROTTLED: "throttled",
    Reason.QUOTA: "throttled",
    Reason.LEASE_LOST: "lost",
    Reason.HELD: "lost",
}


def fate(state: str | None, reason: str | None) -> str:
    """One of `FATES`, given the record that follows the call's own, if any does."""
    if state not in (State.ANSWER, State.TERMINAL, State.DEFERRED, State.REPLY):
        return "lost"
    return _BY_REASON.get(reason) or ("answered" if not reason or reason == Error.SCORER_ERROR else "failed")
