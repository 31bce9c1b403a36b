"""The properties that a killed and resumed sweep must have, checked from its files and its calls alone."""

import hashlib
from collections import Counter
from functools import cache
from pathlib import Path

import pandas as pd

from twoclocks.calls.spend import read_spend
from twoclocks.drill.faults import SeenCall
from twoclocks.errors import Reason
from twoclocks.ledger.files import LogFiles, Row
from twoclocks.ledger.sweeps import State, unit_name
from twoclocks.results.audit import audit
from twoclocks.results.summary import Summary, summarize_table
from twoclocks.results.table import MOVES, SweepTable, read_table, to_rows
from twoclocks.text import count, excerpt

PROPERTIES = {
    "totality": "every unit ends with a result, and every call has its intent",
    "uniqueness": "no unit has two results, or is called once it has an answer",
    "monotonic_commit": "what was committed stays as it was",
    "denominator_stability": "the same units, and a pass rate within 0.5 points of the clean run's",
    "deferral_visibility": "each lost or refused unit is named, and never tried again in a loop",
    "caps": "every call is metered, and none passes a cap",
}
MOST_DRIFT_POINTS = 0.5
_AUDITED_AS = {
    "intact": "monotonic_commit",
    "intent_first": "totality",
    "fencing": "uniqueness",
    "dollar_caps": "caps",
    "named_deferrals": "deferral_visibility",
}


class Checker:
    """Looks at one run's ledger after each of its processes has ended."""

    def __init__(self, files: LogFiles) -> None:
        self.breaches: dict[str, list[str]] = {name: [] for name in PROPERTIES}
        self.deferrals: Counter[str] = Counter()
        self._answered: set[str] = set()
        self._replied: set[str] = set()
        self.calls: list[SeenCall] = []
        self._files = files
        self._digests: dict[str, bytes] = {}

    def breach(self, name: str, problem: str, unit: Row | None = None) -> None:
        if unit and unit["key"]:
            problem = (
                f"{unit_name(unit['case_id'] or '', unit['variant'] or '', unit['repeat'] or 0)} {problem}"
            )
        if problem not in self.breaches[name]:
            self.breaches[name].append(problem)

    def _breach_each(self, name: str, problem: str, records: pd.DataFrame) -> None:
        for row in to_rows(records):
            self.breach(name, problem, row)

    def after_process(self, calls: list[SeenCall], *, killed: bool) -> bool:
        """`calls` are those of this process. False if the ledger can no longer be read."""
        self._compare_files()
        offenders = audit(self._files)["offenders"]
        for name, found in offenders.items():
            for one in found:
                # A kill leaves units open. A run that ends by itself must have named every one.
                if not (killed and name == "totality"):
                    self.breach(_AUDITED_AS.get(name, name), one["problem"], dict(one))
        if offenders["intact"] or not self._digests:
            return False
        table = read_table(self._files)
        self._summary = cache(lambda: summarize_table(table))
        self._units, moves = table.named(table.units), table.named(table.of(*MOVES))
        self._latest_run = table.of(State.CLAIM)["run"].tail(1).tolist()
        self.deferrals = Counter(
            table.of(State.DEFERRED, State.SCORE_DEFERRED).dropna(subset="run")["reason"]
        )
        self.calls += calls
        self._check_calls(moves, calls)
        self._check_recorded_calls(table, calls)
        self._check_deferrals(moves)
        return True

    def _check_calls(self, moves: pd.DataFrame, calls: list[SeenCall]) -> None:
        again = self._units["key"].isin(self._answered & {call.key for call in calls})
        self._breach_each("uniqueness", "was called again after its answer was committed", self._units[again])
        self._answered = set(moves["key"][moves["state"].isin([State.ANSWER, State.TERMINAL])])
        intents = Counter(moves["key"][moves["state"] == State.INTENT])
        unrecorded = self._units["key"].isin(list(Counter(call.key for call in self.calls) - intents))
        self._breach_each("totality", "was called with no intent in the ledger", self._units[unrecorded])

    def _check_recorded_calls(self, table: SweepTable, calls: list[SeenCall]) -> None:
        records = table.named(table.of(State.CALL, State.REPLY))
        records = records.join(table.read(["call_key"], records.index))
        again = records["call_key"].isin(self._replied & {call.call_key for call in calls})
        self._breach_each("uniqueness", "paid again for a call whose reply was committed", records[again])
        self._replied = set(records["call_key"][(records["state"] == State.REPLY) & records["reason"].isna()])
        sent = Counter(call.call_key for call in self.calls if call.call_key)
        if unrecorded := sent - Counter(records["call_key"][records["state"] == State.CALL]):
            self.breach(
                "totality", f"{count(unrecorded.total(), 'call')} went out with no intent in the ledger"
            )

    def _compare_files(self) -> None:
        files = Path(self._files.store.address, self._files.folder).glob("*.parquet")
        digests = {path.name: hashlib.sha256(path.read_bytes()).digest() for path in files}
        for name, digest in sorted(self._digests.items()):
            if digests.get(name) != digest:
                self.breach("monotonic_commit", f"{name} has {'changed' if name in digests else 'gone'}")
        self._digests = digests

    def _check_deferrals(self, moves: pd.DataFrame) -> None:
        before = moves.groupby("unit")[["state", "reason", "run"]].shift()
        hidden = moves[(before["state"] == State.INTENT) & (moves["state"] == State.INTENT)]
        self._breach_each("deferral_visibility", "lost a call, and no deferral says so", hidden)
        looped = moves[(before["reason"] == Reason.LEASE_ENDING) & (before["run"] == moves["run"])]
        self._breach_each("deferral_visibility", "was tried again by the run whose lease refused it", looped)

    def after_short_lease(self) -> None:
        """Check that what the lease left undone was refused by that very run."""
        units = self._units
        refused = (units["state"] == State.DEFERRED) & units["run"].isin(self._latest_run)
        left = units[~(refused | (units["state"] == State.TERMINAL) | (units["reason"] == Reason.HELD))]
        self._breach_each("deferral_visibility", "was left by the short lease with no deferral", left)

    def check_finished(self) -> None:
        for row in to_rows(self._units[self._units["state"] == State.DEFERRED]):
            self.breach("totality", f"is still deferred: {row['reason']}: {excerpt(row['message'])}", row)
        for name, scorer in self._summary()["scorers"].items():
            for reason, cause in scorer["deferrals"].items():
                self.breach(
                    "totality", f"{count(cause['units'], 'score')} by {name} still deferred: {reason}"
                )

    def check_caps(self, cap: int | None) -> None:
        """For a run with spend logs of its own."""
        sent = Counter((call.endpoint, call.day) for call in self.calls if call.endpoint)
        if (metered := read_spend(self._files.store, 0)["requests"]) < sent.total():
            self.breach("caps", f"{count(sent.total(), 'call')} went out, and {metered:,} were metered")
        for (endpoint, _), calls in sent.items():
            if cap and calls > cap:
                self.breach("caps", f"{endpoint} got {calls:,} calls under a cap of {cap:,}")

    def compare(self, clean: LogFiles, clean_summary: Summary, *, live: bool) -> float:
        """Gives the largest drift of a variant's pass rate by any scorer, in points. Live, drift is the model's own."""
        drifts, now = [0.0], self._summary()["variants"]
        for name, was in clean_summary["variants"].items():
            if (units := now[name]["scheduled"]) != was["scheduled"]:
                self.breach("denominator_stability", f"{name} has {units:,} units, not {was['scheduled']:,}")
            for scorer, figures in was["scorers"].items():
                again = now[name]["scorers"].get(scorer)
                rate, clean_rate = again["pass_rate"] if again else None, figures["pass_rate"]
                if rate is None or clean_rate is None:
                    drifts.append(0.0 if rate == clean_rate else 100.0)
                else:
                    drifts.append(round(100 * (rate - clean_rate), 6))
                if abs(drifts[-1]) > MOST_DRIFT_POINTS and not live:
                    whose = f"{name} on {scorer}" if len(was["scorers"]) > 1 else name
                    problem = f"the pass rate of {whose} moved by {drifts[-1]:+.1f} points"
                    self.breach("denominator_stability", problem)
                    self._name_changes(clean, name)
        return max(drifts, key=abs)

    def _name_changes(self, clean: LogFiles, variant: str) -> None:
        def result(row: Row) -> str:
            error = f"{row['reason']} ({excerpt(row['message'] or '')})" if row["reason"] else "no result"
            return {True: "passed", False: "wrong"}.get(row["passed"], error)

        table = read_table(clean)
        before = {row["key"]: row for row in to_rows(table.named(table.of(State.TERMINAL)))}
        for row in to_rows(self._units[self._units["variant"] == variant]):
            if (was := before.get(row["key"])) and was["passed"] != row["passed"]:
                self.breach("denominator_stability", f"went from {result(was)} to {result(row)}", row)
