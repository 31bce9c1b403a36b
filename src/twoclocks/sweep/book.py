"""The state of a sweep, folded from its log, and the check of every new record against the rules."""

import json
import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from twoclocks.errors import Reason
from twoclocks.ledger.log import Book
from twoclocks.ledger.parquet import Row
from twoclocks.ledger.sweeps import UNIT_COLUMNS, Error, State
from twoclocks.sweep import rules
from twoclocks.sweep.rules import Move, Phase, Refusal

_WITHOUT_OUTPUT = (Error.CASE_REJECTED, Error.FUNCTION_ERROR, Error.REJECTED_BY_USER)


@dataclass(slots=True)
class Status:
    """Where one unit stands. Outputs stay on the store: `answer_at` is the commit that holds this one's."""

    case_id: str = ""
    variant: str = ""
    repeat: int = 0
    position: int = 0
    call_key: str = ""
    revision: int = 0
    pass_number: int = 0
    phase: Phase = Phase.PENDING
    attempts: int = 0
    changed_at: int = 0
    answer_at: int | None = None
    passed: bool | None = None
    score: float | None = None
    truncated: bool = False
    found: bool | None = None
    reason: str | None = None
    not_before: float | None = None
    failed_with: str | None = None
    """The reason of the last deferral that followed a call, under this key or the one before an edit."""


@dataclass(frozen=True, slots=True)
class Claim:
    run: str
    shard: int
    shards: int
    flow_run: str | None


class SweepBook(Book[Refusal]):
    columns = (
        *("commit", "state", "run", "revision", *UNIT_COLUMNS),
        *("attempt", "passed", "truncated", "tokens", "latency_s", "reason", "not_before", "detail"),
        *("score", "found"),
    )

    def __init__(self) -> None:
        self.revision = 0
        self.plan: dict[str, Any] = {}
        self.units: dict[str, Status] = {}
        self.claims: list[Claim] = []
        self.samples: dict[str, deque[tuple[float, int]]] = defaultdict(lambda: deque(maxlen=200))
        """Latency and tokens of each variant's latest calls."""

    def current(self) -> dict[str, Status]:
        """The units of the latest revision."""
        return {key: status for key, status in self.units.items() if status.revision == self.revision}

    def owner(self, position: int) -> str | None:
        for claim in reversed(self.claims):
            if position % claim.shards == claim.shard:
                return claim.run
        return None

    def apply(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if move := rules.move_of(row):
                self._move(self.units[row["key"]], move, row)
            elif row["state"] == State.SCHEDULED:
                if (status := self.units.get(row["key"])) is None:
                    status = Status(
                        row["case_id"], sys.intern(row["variant"]), row["repeat"], 0, row["call_key"]
                    )
                    self.units[row["key"]] = status
                status.position, status.revision = row["position"], self.revision
                status.pass_number = self.plan.get("pass", 0)
            elif row["state"] == State.PLAN:
                if row["revision"] != self.revision:
                    self.claims.clear()
                self.revision, self.plan = row["revision"], json.loads(row["detail"])
            elif row["state"] == State.CLAIM:
                detail = json.loads(row["detail"])
                self.claims.append(
                    Claim(row["run"], detail["shard"], detail["shards"], detail.get("flow_run"))
                )

    def _move(self, status: Status, move: Move, row: Row) -> None:
        was_open = status.phase is Phase.OPEN
        status.phase, status.changed_at = rules.LEADS_TO[move], row["commit"]
        status.reason, status.not_before = row.get("reason"), row.get("not_before")
        if move is Move.INTEND:
            status.attempts += 1
        elif move in (Move.ANSWER, Move.FINISH):
            status.passed, status.truncated = row.get("passed"), bool(row.get("truncated"))
            status.score, status.found = row.get("score"), row.get("found")
            if status.reason not in _WITHOUT_OUTPUT:
                status.answer_at = row["commit"]
            if row.get("latency_s") is not None:
                self.samples[status.variant].append((row["latency_s"], row.get("tokens") or 0))
        elif was_open or status.reason in (Reason.LEASE_LOST, Reason.HELD):
            status.failed_with = status.reason

    def judge(self, rows: Sequence[Row]) -> list[Refusal | None]:
        moved: dict[str, tuple[Phase, int]] = {}
        refusals: list[Refusal | None] = []
        refusal = None
        for row in rows:
            if move := rules.move_of(row):
                refusal = self._judge_move(row, move, moved)
            elif row["state"] == State.PLAN:
                refusal = None if row["follows"] == self.plan else Refusal.STALE
            elif row["state"] == State.CLAIM:
                refusal = None if row["revision"] == self.revision else Refusal.FENCED
            elif row["state"] != State.SCHEDULED:  # Those stand or fall with the plan before them.
                refusal = None
            refusals.append(refusal)
        return refusals

    def _judge_move(self, row: Row, move: Move, moved: dict[str, tuple[Phase, int]]) -> Refusal | None:
        status = self.units.get(row["key"])
        if status is None:
            return Refusal.UNKNOWN
        phase, attempts = moved.get(row["key"]) or (status.phase, status.attempts)
        owner = move in rules.FENCED and self.owner(status.position) == row.get("run")
        refusal = rules.refusal(phase, attempts, move, row.get("attempt"), owner=owner)
        if refusal is None:
            moved[row["key"]] = rules.LEADS_TO[move], attempts + (move is Move.INTEND)
        return refusal


def unit_record(state: State, key: str, status: Status, at: float, run: str | None, **columns: Any) -> Row:
    unit = {"key": key, "case_id": status.case_id, "variant": status.variant, "repeat": status.repeat}
    return {"state": state, "at": at, "run": run, **unit, **columns}
