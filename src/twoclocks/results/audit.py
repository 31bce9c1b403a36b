"""An independent check of a sweep's log. It reads every commit, and shares no code with the writer's rules."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from typing import TypedDict

from twoclocks.errors import LedgerDamaged, Reason
from twoclocks.ledger.files import LogFiles, Row
from twoclocks.ledger.sweeps import Error, State
from twoclocks.results.audit_dollars import passed_caps

PROPERTIES = {
    "intact": "every file is there and whole",
    "totality": "every scheduled unit is terminal or deferred",
    "uniqueness": "no unit has two terminal records",
    "monotonic_commit": "nothing follows a unit's terminal record",
    "named_deferrals": "every deferral names its case and a known reason",
    "intent_first": "every call's outcome follows its intent",
    "fencing": "every intent comes from the run that last claimed the unit",
    "dollar_caps": "no reservation or charge took an account past a cap in dollars",
}
_COLUMNS = ["commit", "state", "run", "key", "case_id", "variant", "repeat", "position", "revision"]
_COLUMNS += ["attempt_id", "passed", "reason", "latency_s", "detail"]
_COLUMNS += ["score_key", "score_keys", "answered_at", "at"]
_MOVES = (State.INTENT, State.ANSWER, State.TERMINAL, State.DEFERRED)
_CALLS = (State.CALL, State.REPLY)
_SCORES = (State.SCORE, State.SCORE_DEFERRED)
_REASONS = frozenset(Reason)


class Offender(TypedDict):
    case_id: str | None
    variant: str | None
    repeat: int | None
    key: str | None
    problem: str


class Audit(TypedDict):
    """`offenders` has an entry for each property, empty where it holds."""

    sweep: str
    ok: bool
    commits: int
    units: int
    offenders: dict[str, list[Offender]]


def audit(files: LogFiles) -> Audit:
    auditor, commits = Auditor(), 0
    try:
        paths = files.listing(checkpoints=False).paths
        commits = len(paths)
        # Every column is decoded, so that every page's checksum is verified.
        for batch in files.batches(None, paths):
            auditor.read(batch.select(_COLUMNS).to_pylist())
        auditor.finish()
        _compare_checkpoints(files, commits, auditor)
        for problem in passed_caps(files.store, files.folder.rpartition("/")[2]):
            auditor.offend("dollar_caps", {}, problem)
    except LedgerDamaged as error:
        auditor.offend("intact", {}, str(error))
    offenders = {name: auditor.offenders[name] for name in PROPERTIES}
    name, ok = files.folder.rpartition("/")[2], not any(offenders.values())
    return Audit(sweep=name, ok=ok, commits=commits, units=len(auditor.planned), offenders=offenders)


def _compare_checkpoints(files: LogFiles, commits: int, auditor: "Auditor") -> None:
    """The summary reads checkpoints, so they must say what the commits do."""
    digest = hashlib.sha256()
    for row in files.rows(["commit", "state", "key", "passed", "reason"]):
        if row["commit"] <= commits:
            digest.update(_essence(row))
    if digest.digest() != auditor.digest.digest():
        folder = f"{files.store.address}/{files.folder}/_checkpoints"
        auditor.offend("intact", {}, f"{folder} differs from the commits. Delete that folder.")


def _essence(row: Row) -> bytes:
    return f"{row['commit']} {row['state']} {row['key']} {row['passed']} {row['reason']}\n".encode()


class Auditor:
    def __init__(self) -> None:
        self.offenders: dict[str, list[Offender]] = defaultdict(list)
        self.planned: dict[str, Row] = {}
        self.digest = hashlib.sha256()
        self._revision = 0
        self._positions: dict[str, int] = {}
        self._last: dict[str, str] = {}
        self._score_keys: dict[str, str] = {}
        self._answered_at: dict[str, float] = {}
        self._scores: dict[tuple[str, float | None], str] = {}
        """The kind of each score's last record, by its key and its answer's time."""
        self._intents: set[str] = set()
        self._claims: list[tuple[str, int, int]] = []

    def offend(self, name: str, row: Row, problem: str) -> None:
        unit = {column: row.get(column) for column in ("case_id", "variant", "repeat", "key")}
        self.offenders[name].append({**unit, "problem": problem})  # type: ignore[typeddict-item]

    def read(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self.digest.update(_essence(row))
            if row["state"] == State.PLAN and row["revision"] != self._revision:
                self._revision, self.planned, self._claims = row["revision"], {}, []
            elif row["state"] == State.SCHEDULED:
                self.planned[row["key"]] = {
                    name: row[name] for name in ("key", "case_id", "variant", "repeat")
                }
                self._positions[row["key"]] = row["position"]
                self._score_keys[row["key"]] = row["score_keys"] or ""
            elif row["state"] == State.CLAIM:
                detail = json.loads(row["detail"])
                self._claims.insert(0, (row["run"], detail["shard"], detail["shards"]))
            elif row["state"] in (*_MOVES, *_CALLS, *_SCORES):
                self._move(row)

    def _move(self, row: Row) -> None:
        state, key, where = row["state"], row["key"], f"in commit {row['commit']}"
        if key not in self._positions:
            self.offend("totality", row, f"has a record {where}, and was never scheduled")
            return
        if row["score_key"]:
            self._score(row, where)
        elif self._last.get(key) == State.TERMINAL:
            name = "uniqueness" if state == State.TERMINAL else "monotonic_commit"
            self.offend(name, row, f"has a further {state} record {where}, after its terminal one")
        elif state in _MOVES:
            self._last[key] = state
            if state in (State.ANSWER, State.TERMINAL) and row["reason"] in (None, Error.SCORER_ERROR):
                self._answered_at[key] = row["answered_at"] or row["at"]
        if state in (State.INTENT, State.CALL):
            self._intents.add(row["attempt_id"])
            owners = (run for run, shard, shards in self._claims if self._positions[key] % shards == shard)
            if next(owners, None) != row["run"]:
                self.offend("fencing", row, f"has an intent {where} from the superseded run {row['run']}")
        elif (row["attempt_id"] or row["latency_s"] is not None) and row["attempt_id"] not in self._intents:
            self.offend("intent_first", row, f"has a call's {state} record {where}, with no intent before it")
        if state in (State.DEFERRED, State.SCORE_DEFERRED) and (
            row["reason"] not in _REASONS or not row["case_id"]
        ):
            self.offend("named_deferrals", row, f"has a deferral {where} with the reason {row['reason']!r}")

    def _score(self, row: Row, where: str) -> None:
        """A record about a score after the leading one, which may follow its unit's terminal record."""
        state = row["state"]
        score = (
            row["score_key"],
            row["answered_at"] if state in _SCORES else self._answered_at.get(row["key"]),
        )
        if self._scores.get(score) == State.SCORE:
            name = "uniqueness" if state == State.SCORE else "monotonic_commit"
            self.offend(name, row, f"has a further {state} record {where}, after that score's result")
        elif state in _SCORES:
            self._scores[score] = state

    def finish(self) -> None:
        problems = {
            None: "was never dispatched",
            "intent": "has an intent and no outcome",
            "answer": "is not scored",
        }
        for key, row in self.planned.items():
            if problem := problems.get(self._last.get(key)):
                self.offend("totality", row, problem)
            elif self._last[key] == State.TERMINAL and (answered_at := self._answered_at.get(key)):
                silent = [
                    one for one in self._score_keys[key].split() if (one, answered_at) not in self._scores
                ]
                if silent:
                    self.offend("totality", row, "has a scorer that gave neither a score nor a deferral")
