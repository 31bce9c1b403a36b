"""What came of each call of a sweep."""

from typing import Any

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


def sent_calls(table: SweepTable) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The records of the calls that were made for cases, and of those to judges.

    A metered app's calls have records of their own. For any other variant, an attempt is one call.
    """
    intents, calls = table.of(State.INTENT)[_COLUMNS], table.of(State.CALL)
    for_cases = calls["purpose"] == "case"
    of_apps, of_judges = calls.loc[for_cases, _COLUMNS], calls.loc[~for_cases, _COLUMNS]
    return pd.concat([intents[~intents["variant"].isin(of_apps["variant"])], of_apps]), of_judges


def variant_calls(table: SweepTable) -> pd.DataFrame:
    """The `unit`, `variant`, `run`, time and `fate` of each call for a case."""
    records, sent = table.records, sent_calls(table)[0]
    moves = records.loc[records["state"].isin(MOVES), _COLUMNS]
    fates = _with_fates(moves, moves["unit"], State.INTENT)
    if (sent["state"] == State.CALL).any():
        fates = pd.concat([fates, _recorded_calls(table)])
    return fates.loc[sent.index]


def judge_calls(table: SweepTable) -> pd.DataFrame:
    """The same for each call to a judge."""
    sent = sent_calls(table)[1]
    return _recorded_calls(table).loc[sent.index] if len(sent) else sent.assign(fate=None)


def _recorded_calls(table: SweepTable) -> pd.DataFrame:
    records = table.of(State.CALL, State.REPLY)[_COLUMNS]
    return _with_fates(records, table.read(["attempt_id"], records.index)["attempt_id"], State.CALL)


def _with_fates(records: pd.DataFrame, chain: "pd.Series[Any]", sent: State) -> pd.DataFrame:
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
