"""The properties that a killed and resumed sweep must have, checked from its files and its calls alone."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from twoclocks.calls.spend import read_spend
from twoclocks.drill.faults import SeenCall
from twoclocks.errors import Reason
from twoclocks.ledger.files import LogFiles, Row
from twoclocks.ledger.sweeps import State, unit_name
from twoclocks.results.audit import audit
from twoclocks.results.summary import summarize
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
    "named_deferrals": "deferral_visibility",
}
_COLUMNS = ["state", "run", "key", "case_id", "variant", "repeat", "passed", "reason", "message"]
_MOVES = (State.INTENT, State.ANSWER, State.TERMINAL, State.DEFERRED)


class Checker:
    """Looks at one run's ledger after each of its processes has ended."""

    def __init__(self, files: LogFiles) -> None:
        self.breaches: dict[str, list[str]] = {name: [] for name in PROPERTIES}
        self.rows: list[Row] = []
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

    def after_process(self, calls: list[SeenCall], *, killed: bool) -> bool:
        """`calls` are those of this process. False if the ledger can no longer be read."""
        self._compare_files()
        offenders = audit(self._files)["offenders"]
        for name, found in offenders.items():
            for one in found:
                # A kill leaves units open. A run that ends by itself must have named every one.
                if not (killed and name == "totality"):
                    self.breach(_AUDITED_AS.get(name, name), one["problem"], dict(one))
        if offenders["intact"]:
            return False
        answered = {r["key"]: r for r in self.rows if r["state"] in (State.ANSWER, State.TERMINAL)}
        for key in answered.keys() & {call.key for call in calls}:
            self.breach("uniqueness", "was called again after its answer was committed", answered[key])
        self.rows = list(self._files.rows(_COLUMNS))
        self.calls += calls
        intents = Counter(row["key"] for row in self.rows if row["state"] == State.INTENT)
        unrecorded = Counter(call.key for call in self.calls if call.key) - intents
        for row in self.standing():
            if row["key"] in unrecorded:
                self.breach("totality", "was called with no intent in the ledger", row)
        self._check_deferrals()
        return True

    def standing(self) -> Iterable[Row]:
        """Each unit's last record."""
        return {row["key"]: row for row in self.rows if row["key"]}.values()

    def _compare_files(self) -> None:
        files = Path(self._files.store.address, self._files.folder).glob("*.parquet")
        digests = {path.name: hashlib.sha256(path.read_bytes()).digest() for path in files}
        for name, digest in sorted(self._digests.items()):
            if digests.get(name) != digest:
                self.breach("monotonic_commit", f"{name} has {'changed' if name in digests else 'gone'}")
        self._digests = digests

    def _check_deferrals(self) -> None:
        last: dict[str, Row] = {}
        for row in (row for row in self.rows if row["state"] in _MOVES):
            before = last.get(row["key"], {})
            if before.get("state") == State.INTENT == row["state"]:
                self.breach("deferral_visibility", "lost a call, and no deferral says so", row)
            if before.get("reason") == Reason.LEASE_ENDING and before["run"] == row["run"]:
                self.breach("deferral_visibility", "was tried again by the run whose lease refused it", row)
            last[row["key"]] = row

    def after_short_lease(self) -> None:
        """What the lease left undone must have been refused by that very run."""
        run = next(row["run"] for row in reversed(self.rows) if row["state"] == State.CLAIM)
        for row in self.standing():
            refused = row["state"] == State.DEFERRED and row["run"] == run
            if not (refused or row["state"] == State.TERMINAL or row["reason"] == Reason.HELD):
                self.breach("deferral_visibility", "was left by the short lease with no deferral", row)

    def check_finished(self) -> None:
        for row in self.standing():
            if row["state"] == State.DEFERRED:
                self.breach("totality", f"is still deferred: {row['reason']}: {excerpt(row['message'])}", row)

    def check_caps(self, cap: int | None) -> None:
        """For a run with spend logs of its own."""
        sent = Counter((call.endpoint, call.day) for call in self.calls if call.endpoint)
        if (metered := read_spend(self._files.store, 0)["requests"]) < sent.total():
            self.breach("caps", f"{count(sent.total(), 'call')} went out, and {metered:,} were metered")
        for (endpoint, _), calls in sent.items():
            if cap and calls > cap:
                self.breach("caps", f"{endpoint} got {calls:,} calls under a cap of {cap:,}")

    def compare(self, clean: LogFiles, *, live: bool) -> float:
        """Gives the largest drift of a variant's pass rate, in points. Live, drift is the model's own."""
        drifts, now = [0.0], summarize(self._files)["variants"]
        for name, was in summarize(clean)["variants"].items():
            rate, clean_rate = now[name]["pass_rate"], was["pass_rate"]
            if (units := now[name]["scheduled"]) != was["scheduled"]:
                self.breach("denominator_stability", f"{name} has {units:,} units, not {was['scheduled']:,}")
            if rate is None or clean_rate is None:
                drifts.append(0.0 if rate == clean_rate else 100.0)
            else:
                drifts.append(round(100 * (rate - clean_rate), 6))
            if abs(drifts[-1]) > MOST_DRIFT_POINTS and not live:
                problem = f"the pass rate of {name} moved by {drifts[-1]:+.1f} points"
                self.breach("denominator_stability", problem)
                self._name_changes(clean, name)
        return max(drifts, key=abs)

    def _name_changes(self, clean: LogFiles, variant: str) -> None:
        def result(row: Row) -> str:
            error = f"{row['reason']} ({excerpt(row['message'] or '')})" if row["reason"] else "no result"
            return {True: "passed", False: "wrong"}.get(row["passed"], error)

        before = {row["key"]: row for row in clean.rows(_COLUMNS) if row["state"] == State.TERMINAL}
        for row in self.standing():
            if (
                row["variant"] == variant
                and (was := before.get(row["key"]))
                and was["passed"] != row["passed"]
            ):
                self.breach("denominator_stability", f"went from {result(was)} to {result(row)}", row)
