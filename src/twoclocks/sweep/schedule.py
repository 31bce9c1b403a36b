"""A plan in the ledger: scheduling its units as a revision, and reading a stored sweep back."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from twoclocks.cases.case import Case
from twoclocks.errors import BadInput, Reason
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.log import Log
from twoclocks.ledger.parquet import Row
from twoclocks.ledger.sweeps import UNIT_COLUMNS, State
from twoclocks.sweep import keys
from twoclocks.sweep.book import SweepBook
from twoclocks.sweep.credentials import masked_settings, unmasked_settings
from twoclocks.sweep.plan import Plan, Unit
from twoclocks.sweep.rules import Phase
from twoclocks.sweep.spec import RunOptions, SweepSpec
from twoclocks.sweep.targets import ModelTarget


async def fit_to_ledger(log: Log[SweepBook], plan: Plan, options: RunOptions) -> dict[str, Any]:
    """Give each unit the key that it has in this ledger. Returns the plan's `pass`, and whether that is `fresh`.

    A pass is one round of answers. `--fresh` starts the next, unless an earlier `--fresh` is unfinished.
    """
    book = log.book
    if book.plan and not options.replace and not await _shares_a_case(log, plan):
        raise BadInput(
            f"The name {plan.spec.name} belongs to a sweep with other cases, last run as: {book.plan['command']}\n"
            "Give this one its own --name, or add --replace to take the name over."
        )
    resumes = book.plan.get("fresh", False) and any(
        status.phase is not Phase.DONE and status.reason != Reason.DECIDED
        for status in book.current().values()
    )
    number = book.plan.get("pass", 0) + (options.fresh and bool(book.plan) and not resumes)
    reopened = set(book.plan.get("reopened", ()))
    for unit in plan.units:
        unit.key = keys.key_in_pass(unit.first_key, number)
        while unit.key in reopened:
            unit.key = keys.reopened_key(unit.key)
    return {"pass": number, "fresh": options.fresh or resumes}


async def _shares_a_case(log: Log[SweepBook], plan: Plan) -> bool:
    """Whether the plan is an edit of the stored one. Ids do not tell, since many files count from 1."""
    calls = {status.call_key for status in log.book.current().values()}
    if any(unit.call_key in calls for unit in plan.units):
        return True
    _, scheduled = await log.io(stored_revision, log.files)
    asked = {_question(json.loads(row["case"])) for row in scheduled}
    return any(_question(case.fields) in asked for case in plan.cases)


def _question(fields: dict[str, Any]) -> str:
    """A case's input or, where it has no such column, its longest cell."""
    return str(fields["input"]) if "input" in fields else max(map(str, fields.values()), key=len)


async def write_plan(log: Log[SweepBook], plan: Plan, options: RunOptions, at: float, command: str) -> int:
    """Schedule every unit in one commit, unless the ledger already holds this plan. Returns its revision."""
    detail = {
        "spec": masked_settings(plan.spec),
        "command": command,
        "score_range": plan.scorer.score_range(),
        "default_cap": [n for n, t in plan.targets.items() if isinstance(t, ModelTarget) and t.default_cap],
    }
    while True:
        detail |= await fit_to_ledger(log, plan, options)
        if revision := await write_revision(log, lambda: _scheduled(plan.units), at, detail):
            return revision


async def write_revision(
    log: Log[SweepBook], scheduled: Callable[[], Iterable[Row]], at: float, detail: dict[str, Any]
) -> int | None:
    """Commit the plan if it differs. Returns its revision, or None if another writer changed the plan first."""
    book, digest = log.book, hashlib.sha256()
    rows = [] if book.plan else list(scheduled())
    for row in rows or scheduled():
        digest.update(
            f"{row['key']}{row['tags']}{row['case']}{'' if row['cluster'] is None else row['cluster']}".encode()
        )
    detail = {"reopened": []} | book.plan | detail | {"digest": digest.hexdigest()}
    if json.dumps(detail) == json.dumps(book.plan):
        return book.revision
    is_new = detail["digest"] != book.plan.get("digest")
    revision = book.revision + is_new
    common = {"at": at, "revision": revision}
    rows = (rows or list(scheduled())) if is_new else []
    for row in rows:
        row |= common
    header = {"state": State.PLAN, **common, "detail": json.dumps(detail), "follows": book.plan}
    return revision if (await log.submit([header, *rows]))[0] is None else None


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
    return SweepSpec.model_validate(unmasked_settings(detail["spec"])), cases
