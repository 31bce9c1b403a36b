"""What came of each call of a sweep."""

import pandas as pd

from twoclocks.errors import Reason
from twoclocks.ledger.sweeps import Error, State
from twoclocks.results.table import MOVES, SweepTable, tally, to_list

FATES = ("answered", "rejected", "raised", "throttled", "failed", "lost")
_COLUMNS = ["unit", "state", "reason", "run", "at", "variant"]
_BY_REASON: dict[str | None, str] = {
    Error.CASE_REJECTED: "rejected",
    Error.FUNCTION_ERROR: "raised",
    Error.REJECTED_BY_USER: "lost",
    Reason.THROTTLED: "throttled",
    Reason.QUOTA: "throttled",
    Reason.LEASE_LOST: "lost",
    Reason.HELD: "lost",
}


def variant_calls(table: SweepTable) -> pd.DataFrame:
    """The `run`, time and `fate` of each call to a variant."""
    moves = table.records.loc[table.records["state"].isin(MOVES), _COLUMNS]
    return _with_fates(moves, moves["unit"], State.INTENT)


def judge_calls(table: SweepTable) -> pd.DataFrame:
    """The same for each call to a judge."""
    records = table.of(State.CALL, State.REPLY)[_COLUMNS]
    return _with_fates(records, table.read(["attempt_id"], records.index)["attempt_id"], State.CALL)


def _with_fates(records: pd.DataFrame, chain: "pd.Series[str]", sent: State) -> pd.DataFrame:
    calls = records["state"] == sent
    following = records[["state", "reason"]].groupby(chain).shift(-1)[calls]
    fates = list(map(fate, to_list(following["state"]), to_list(following["reason"])))
    return records[calls].assign(fate=pd.Categorical(fates, FATES))


def redispatches(table: SweepTable) -> dict[str, int]:
    """The calls sent again, by why the one before was deferred. A deferral that no call led to does not count."""
    records = table.records
    moves = records.loc[
        records["state"].isin([State.INTENT, State.DEFERRED]) & (records["attempt"] > 0), _COLUMNS
    ]
    return tally(moves["reason"][moves.groupby("unit")["state"].shift(-1) == State.INTENT])


def fate(state: str | None, reason: str | None) -> str:
    """One of `FATES`, given the record that follows the call's own, if any does."""
    if state not in (State.ANSWER, State.TERMINAL, State.DEFERRED, State.REPLY):
        return "lost"
    return _BY_REASON.get(reason) or ("answered" if not reason or reason == Error.SCORER_ERROR else "failed")
