"""A sweep's plan: every unit, checked and keyed, and its place in the ledger."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from twoclocks.cases.case import Case
from twoclocks.cases.source import load_cases
from twoclocks.errors import BadInput
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.log import Log
from twoclocks.ledger.parquet import Row
from twoclocks.ledger.store import checked_name
from twoclocks.ledger.sweeps import UNIT_COLUMNS, State
from twoclocks.scoring.base import Scorer
from twoclocks.scoring.judge import Judge
from twoclocks.scoring.python import Python
from twoclocks.sweep import keys
from twoclocks.sweep.book import SweepBook
from twoclocks.sweep.spec import SweepSpec
from twoclocks.sweep.targets import FunctionTarget, ModelTarget, Target, make_target

MAX_UNITS = 2_000_000


@dataclass(slots=True, eq=False)
class Unit:
    key: str
    call_key: str
    case: Case
    variant: str
    repeat: int
    position: int
    cluster: int | None = None
    """The position of the first case that asks every variant the same as this one, if that is another."""


@dataclass(frozen=True)
class Plan:
    """`units` are in the order of dispatch: cases shuffled, with each case's variants side by side."""

    spec: SweepSpec
    targets: dict[str, Target]
    scorer: Scorer
    judge: ModelTarget | None
    units: list[Unit]

    @property
    def runs_user_code(self) -> bool:
        return any(
            isinstance(part, FunctionTarget | Python) for part in (self.scorer, *self.targets.values())
        )


def make_plan(spec: SweepSpec, root: Path, cases: Sequence[Case] | None = None) -> Plan:
    """Check all input, with no call and no write. The user's files are relative to `root`."""
    checked_name(spec.name)
    cases = load_cases(spec.cases, root) if cases is None else cases
    order = sorted(cases, key=lambda case: keys.shuffle_rank(spec.seed, case))[: spec.limit]
    if (size := len(order) * len(spec.variants) * spec.repeats) > MAX_UNITS:
        raise BadInput(
            f"{size:,} units are past the limit of {MAX_UNITS:,}. Use --limit, or split the sweep."
        )
    targets = {name: make_target(spec, name, root) for name in spec.variants}
    scorer, judge = spec.scorer, None
    if isinstance(scorer, Judge):
        endpoint = scorer.endpoint or spec.endpoint
        assert endpoint is not None
        scorer = scorer.model_copy(update={"endpoint": endpoint})
        judge = ModelTarget(endpoint, scorer.model, dict(scorer.params))
    scorer.load(root)
    settings = scorer.identity() | ({"version": scorer.version} if scorer.version > 1 else {})
    units = []
    first_asked: dict[bytes, int] = {}
    for position, case in enumerate(order):
        scorer.check(case)
        reads = scorer.reads(case)
        asked = {name: target.asked(case) for name, target in targets.items()}
        first = first_asked.setdefault(_question(case, asked, spec), position)
        cluster = None if first == position else first
        for repeat in range(spec.repeats):
            for name in targets:
                call = keys.call_key(case, repeat, asked[name])
                key = keys.unit_key(call, name, case, settings, reads)
                units.append(Unit(key, call, case, name, repeat, position, cluster))
    return Plan(spec, targets, scorer, judge, units)


def _question(case: Case, asked: dict[str, Any], spec: SweepSpec) -> bytes:
    """A digest of what every variant is asked. An id that a function is given beside the question is no part of it."""
    id_column = case.column(spec.cases.id or "id")
    parts = [
        {c: v for c, v in what[1].items() if c != id_column} or what if spec.variants[name].function else what
        for name, what in asked.items()
    ]
    return bytes.fromhex(keys.digest(parts))[:16]


def follow_reopened(plan: Plan, book: SweepBook) -> None:
    """Give each unit that `resolve --errors` reopened the key that took over from it."""
    reopened = set(book.plan.get("reopened", ()))
    for unit in plan.units if reopened else ():
        while unit.key in reopened:
            unit.key = keys.reopened_key(unit.key)


async def write_plan(log: Log[SweepBook], plan: Plan, at: float, command: str, **detail: Any) -> None:
    """Schedule every unit in one commit, unless the ledger already holds this plan.

    Details that this call does not give stay as the last plan had them.
    """
    detail |= {
        "spec": plan.spec.model_dump(mode="json", exclude_unset=True),
        "command": command,
        "score_range": plan.scorer.score_range(),
        "default_cap": [n for n, t in plan.targets.items() if isinstance(t, ModelTarget) and t.default_cap],
    }
    while True:
        follow_reopened(plan, log.book)
        if await write_revision(log, lambda: _scheduled(plan.units), at, detail):
            return


async def write_revision(
    log: Log[SweepBook], scheduled: Callable[[], Iterable[Row]], at: float, detail: dict[str, Any]
) -> bool:
    """False if another writer changed the plan first. The rows of an unchanged plan are never held at once."""
    book, digest = log.book, hashlib.sha256()
    rows = [] if book.plan else list(scheduled())
    for row in rows or scheduled():
        digest.update(
            f"{row['key']}{row['tags']}{row['case']}{'' if row['cluster'] is None else row['cluster']}".encode()
        )
    detail = {"reopened": []} | book.plan | detail | {"digest": digest.hexdigest()}
    if json.dumps(detail) == json.dumps(book.plan):
        return True
    is_new = detail["digest"] != book.plan.get("digest")
    common = {"at": at, "revision": book.revision + is_new}
    rows = (rows or list(scheduled())) if is_new else []
    for row in rows:
        row |= common
    header = {"state": State.PLAN, **common, "detail": json.dumps(detail), "follows": book.plan}
    return (await log.submit([header, *rows]))[0] is None


def _scheduled(units: list[Unit]) -> Iterator[Row]:
    shared: Row = {}
    for unit in units:
        if unit.position != shared.get("position"):
            case = unit.case
            shared = {"state": State.SCHEDULED, "case_id": case.id, "position": unit.position}
            shared["cluster"] = unit.cluster
            shared |= {"expected": json.dumps(case.expected), "case": json.dumps(case.fields)}
            shared["tags"] = json.dumps(case.tags) if case.tags else "[]"
        yield {
            **shared,
            "key": unit.key,
            "call_key": unit.call_key,
            "variant": unit.variant,
            "repeat": unit.repeat,
        }


def stored_revision(files: LogFiles) -> tuple[dict[str, Any], list[Row]]:
    """The latest plan's detail, and its `scheduled` records."""
    plans = [
        row for row in files.rows(["commit", "state", "revision", "detail"]) if row["state"] == State.PLAN
    ]
    commit = next(row["commit"] for row in plans if row["revision"] == plans[-1]["revision"])
    rows = files.rows(
        ["state", *UNIT_COLUMNS, "cluster", "expected", "tags", "case"], [files.commit_path(commit)]
    )
    return json.loads(plans[-1]["detail"]), [row for row in rows if row["state"] == State.SCHEDULED]


def stored_sweep(files: LogFiles) -> tuple[SweepSpec, list[Case]]:
    """A sweep's settings and cases, from the ledger alone: all that a fresh worker needs."""
    detail, scheduled = stored_revision(files)
    cases = [
        Case(
            row["case_id"],
            json.loads(row["case"]),
            tuple(json.loads(row["expected"])),
            tuple(json.loads(row["tags"])),
            f"case {row['case_id']}",
        )
        for row in {row["position"]: row for row in scheduled}.values()
    ]
    return SweepSpec.model_validate(detail["spec"]), cases
