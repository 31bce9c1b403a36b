"""A plan in the ledger: scheduling its units as a revision, and reading a stored sweep back."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from twoclocks.cases.case import Case, CaseList, origin_of
from twoclocks.errors import BadInput
from twoclocks.ledger.blobs import Blobs
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.log import Log
from twoclocks.ledger.sweeps import Origin, PlanDetail, PlanRecord, ScheduledRecord
from twoclocks.sweep import keys
from twoclocks.sweep.case_images import images_column, store_images
from twoclocks.sweep.credentials import masked_settings, unmasked_settings
from twoclocks.sweep.options import RunOptions
from twoclocks.sweep.plan import Plan, Unit
from twoclocks.sweep.spec import SweepSpec
from twoclocks.sweep.state import SweepState
from twoclocks.sweep.stored_case import stored_case
from twoclocks.variants.base import App
from twoclocks.variants.model import ModelVariant


async def check_name(log: Log[SweepState], plan: Plan, options: RunOptions) -> None:
    """Refuse a plan that has no case in common with the stored one. Ids do not tell: many files count from 1."""
    if log.state.plan is None or options.replace:
        return
    calls = {status.call_key for status in log.state.current().values()}
    if any(unit.call_key in calls for unit in plan.units):
        return
    stored, scheduled = await log.io(stored_revision, log.files)
    asked = {_question(record.case) for record in scheduled}
    if not any(_question(case.fields) in asked for case in plan.cases):
        raise BadInput(
            f"The name {plan.spec.name} belongs to a sweep with other cases, last run as: {stored['command']}\n"
            "Give this one its own --name, or add --replace to take the name over."
        )


def _question(fields: dict[str, Any]) -> str:
    """A case's input or, where it has no such column, its longest cell."""
    return str(fields["input"]) if "input" in fields else max(map(str, fields.values()), key=len)


def key_units(state: SweepState, plan: Plan, options: RunOptions) -> tuple[int, bool]:
    """Give each unit the key that it has in this ledger. Returns the number of the pass, and whether it is fresh.

    A pass is one round of answers. `--fresh` starts the next, unless an earlier `--fresh` is unfinished.
    """
    if (stored := state.plan) is None:
        return 0, options.fresh
    resumes = stored["fresh"] and any(state.needs_work(status) for status in state.current().values())
    number, reopened = stored["pass_number"] + (options.fresh and not resumes), set(stored["reopened"])

    def current(first_key: str) -> str:
        key = keys.key_in_pass(first_key, number)
        while key in reopened:
            key = keys.reopened_key(key)
        return key

    for unit in plan.units:
        unit.key, unit.score_keys = current(unit.first_key), tuple(map(current, unit.first_score_keys))
    return number, options.fresh or resumes


async def write_plan(
    log: Log[SweepState], plan: Plan, options: RunOptions, origin: Origin, at: float
) -> PlanRecord:
    """Schedule every unit in one commit, unless the ledger already holds this plan."""
    state, score_range = log.state, plan.scorer.score_range()
    capped = [name for name, v in plan.variants.items() if isinstance(v, ModelVariant) and v.default_cap]
    holding = [name for name, v in plan.variants.items() if isinstance(v, App) and v.on_lost == "hold"]
    await store_images(log, (unit.case for unit in plan.units))
    while True:
        pass_number, fresh = key_units(state, plan, options)
        detail = PlanDetail(
            **origin,
            spec=masked_settings(plan.spec),
            digest=plan_digest(_scheduled(plan.units)),
            reopened=state.plan["reopened"] if state.plan else [],
            pass_number=pass_number,
            fresh=fresh,
            default_cap=capped,
            holding=holding,
            scorers=[scorer.detail() for scorer in plan.scorers],
            data=origin_of(plan.cases),
            score_range=list(score_range) if score_range else None,
        )
        if header := await write_revision(log, detail, lambda: _scheduled(plan.units), at):
            return header
        await check_name(log, plan, options)


def plan_digest(scheduled: Iterable[ScheduledRecord]) -> str:
    """Plans with the same digest are one revision."""
    digest = hashlib.sha256()
    for record in scheduled:
        cluster = "" if record.cluster is None else record.cluster
        digest.update(
            f"{record.key}{record.tags}{json.dumps(record.case)}{cluster}{record.score_keys or ''}".encode()
        )
    return digest.hexdigest()


async def write_revision(
    log: Log[SweepState], detail: PlanDetail, scheduled: Callable[[], Iterable[ScheduledRecord]], at: float
) -> PlanRecord | None:
    """Commit a plan and, if they differ from the stored ones, its units. None if another plan came first."""
    state, follows = log.state, log.state.plan
    is_new = follows is None or detail["digest"] != follows["digest"]
    header = PlanRecord(at=at, revision=state.revision + is_new, detail=detail)
    # The first variant is the baseline, so their order counts too.
    if follows and detail == follows and [*detail["spec"]["variants"]] == [*follows["spec"]["variants"]]:
        return header
    units = list(scheduled()) if is_new else []
    for record in units:
        record.at, record.revision = at, header.revision
    await log.transact(lambda: [header, *units] if state.plan is follows else [])
    return header if state.plan is detail else None


def _scheduled(units: list[Unit]) -> Iterator[ScheduledRecord]:
    shared: dict[str, Any] = {}
    for unit in units:
        if unit.position != shared.get("position"):
            case = unit.case
            shared = {"case_id": case.id, "position": unit.position, "cluster": unit.cluster, "revision": 0}
            shared |= {"expected": json.dumps(case.expected), "case": case.fields}
            shared["images"] = images_column(case.images)
            shared["tags"] = json.dumps(case.tags) if case.tags else "[]"
        yield ScheduledRecord(
            key=unit.key,
            call_key=unit.call_key,
            variant=unit.variant,
            repeat=unit.repeat,
            score_keys=" ".join(unit.score_keys) or None,
            **shared,
        )


def stored_revision(files: LogFiles) -> tuple[PlanDetail, list[ScheduledRecord]]:
    """The latest plan's detail, and its units."""
    rows = files.rows(["commit", "state", "revision", "detail"])
    plans = [row for row in rows if row["state"] == PlanRecord.KIND]
    commit = next(row["commit"] for row in plans if row["revision"] == plans[-1]["revision"])
    records = files.records([files.commit_path(commit)])
    return json.loads(plans[-1]["detail"]), [
        record for record in records if isinstance(record, ScheduledRecord)
    ]


def stored_sweep(files: LogFiles, *, masked: bool = False) -> tuple[SweepSpec, list[Case]]:
    """A sweep's settings and cases, from the ledger alone: all that a fresh worker needs.

    If `masked`, the secrets in its prompts stay as markers, so this process need not have them.
    """
    detail, scheduled = stored_revision(files)
    blobs = Blobs(files)
    cases = [stored_case(record, blobs) for record in {r.position: r for r in scheduled}.values()]
    spec = SweepSpec.model_validate(detail["spec"] if masked else unmasked_settings(detail["spec"]))
    return spec, CaseList(map(spec.cases.completed, cases), detail.get("data"))
