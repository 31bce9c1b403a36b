"""What a dead flow run leaves in Prefect and in the ledger, and the automation that finds it dead."""

import asyncio
import logging
import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from prefect.client.orchestration import PrefectClient, get_client
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.events.schemas.automations import AutomationCore
from prefect.runtime import flow_run
from prefect.states import Cancelled, Crashed

from twoclocks.blocks.plane import run_link
from twoclocks.clock import Clock
from twoclocks.errors import BadInput, Deferral, LedgerDamaged, Reason
from twoclocks.ledger.log import Log
from twoclocks.ledger.store import Store
from twoclocks.ledger.sweeps import existing_sweep
from twoclocks.sweep.reconcile import mark_lost
from twoclocks.sweep.run import SUPERSEDED, SweepRun
from twoclocks.sweep.state import SweepState
from twoclocks.tasks.steps import deferred
from twoclocks.tasks.stopping import LONGEST_GRACE_S

AUTOMATION = "twoclocks lease loss"
HEARTBEAT_MISSED = "twoclocks.heartbeat.missed"
SILENT_RUN = "The run stopped sending heartbeats, so its lease is taken to be lost."
OPEN_STATES = ["PENDING", "RUNNING"]
FLOWS = ["sweep", "resume", "probe", "triage", "patch", "drill"]
NEVER_STOPPED = "The run was told to stop and did not answer, so its lease is taken to be lost."
STOP_TAKES_S = 2 * LONGEST_GRACE_S
"""A run that is alive has ended this long after it was told to stop."""
_OPEN_TASK_RUNS = TaskRunFilter.model_validate({"state": {"type": {"any_": OPEN_STATES}}})


async def our_runs(client: PrefectClient, *states: str, **where: Any) -> list[FlowRun]:
    """The latest runs of twoclocks' flows, newest first. `where` holds the fields of a `FlowRunFilter`."""
    where |= {"state": {"type": {"any_": states}}} if states else {}
    return await client.read_flow_runs(
        flow_filter=FlowFilter.model_validate({"name": {"any_": FLOWS}}),
        flow_run_filter=FlowRunFilter.model_validate(where),
        sort=FlowRunSort.EXPECTED_START_TIME_DESC,
    )


async def end_dead_runs(client: PrefectClient, ids: Sequence[UUID], why: str) -> None:
    """Crash those of the flow runs that are still open, and end their open task runs as `LeaseLost`."""
    for run in await our_runs(client, *OPEN_STATES, id={"any_": ids}):
        await client.set_flow_run_state(run.id, Crashed(message=why))
    await _end_task_runs(client, {"id": {"any_": ids}, "state": {"type": {"any_": ["CRASHED"]}}}, why)


async def _end_task_runs(client: PrefectClient, of_flow_runs: dict[str, Any], why: str) -> None:
    while left := await client.read_task_runs(
        flow_run_filter=FlowRunFilter.model_validate(of_flow_runs), task_run_filter=_OPEN_TASK_RUNS
    ):
        for task_run in left:
            state = deferred(Deferral(Reason.LEASE_LOST, why), task_run.name)
            await client.set_task_run_state(task_run.id, state, force=True)


async def end_superseded(run: SweepRun) -> None:
    """End the flow runs whose units this run has just claimed."""
    shard, shards, claims = run.options.shard, run.options.shards, run.state.claims
    earlier = [
        UUID(earlier_run)
        for claim in claims[: next((at for at, own in enumerate(claims) if own.run == run.id), 0)]
        if (earlier_run := claim.detail["flow_run"])
        and earlier_run != flow_run.id
        and (claim.detail["shard"] - shard) % math.gcd(claim.detail["shards"], shards) == 0
    ]
    if not earlier:
        return
    try:
        if link := run_link():
            await asyncio.to_thread(link.ask, "superseded", [str(one) for one in earlier[-100:]])
            return
        async with get_client() as client:
            await end_dead_runs(client, earlier[-100:], SUPERSEDED)
    except Exception as error:  # A sweep goes on without Prefect's server.
        logging.getLogger("prefect.twoclocks").warning("Earlier runs were not ended: %r", error)


async def close_crashed_runs(client: PrefectClient, store: Store) -> None:
    """Turn each crashed run's open task runs and open intents into `LeaseLost`, once."""
    for run in await our_runs(client, "CRASHED"):
        # A run that is retried from the UI can be lost again.
        tag = "lease lost" if run.run_count == 1 else f"lease lost on try {run.run_count}"
        if run.run_count and tag not in run.tags:
            await end_dead_runs(client, [run.id], (run.state and run.state.message) or SILENT_RUN)
            await _defer_intents(store, run)
            await client.update_flow_run(run.id, tags=[*run.tags, tag])


async def close_stopped_runs(client: PrefectClient, store: Store) -> None:
    """The same for runs that were cancelled or paused, and were not there to end themselves."""
    left_open = await client.read_flow_runs(
        flow_filter=FlowFilter.model_validate({"name": {"any_": FLOWS}}),
        flow_run_filter=FlowRunFilter.model_validate({"state": {"type": {"any_": ["CANCELLED", "PAUSED"]}}}),
        task_run_filter=_OPEN_TASK_RUNS,
    )
    for run in [*await our_runs(client, "CANCELLING"), *left_open]:
        if run.state and (datetime.now(UTC) - run.state.timestamp).total_seconds() > STOP_TAKES_S:
            await _defer_intents(store, run)
            await _end_task_runs(client, {"id": {"any_": [run.id]}}, NEVER_STOPPED)
            if run.state.is_cancelling():
                await client.set_flow_run_state(run.id, Cancelled(message=NEVER_STOPPED))
            await client.update_flow_run(run.id, tags={*run.tags, "lease lost"})


async def _defer_intents(store: Store, run: FlowRun) -> None:
    clock = Clock()
    try:
        log = await Log(existing_sweep(store, run.name), SweepState(), clock).open()
    except (BadInput, LedgerDamaged):  # Not a sweep of this ledger, or one that its next run will refuse.
        return
    for claim in list(log.state.claims):
        if claim.detail["flow_run"] == str(run.id):
            await mark_lost(log, claim.run, clock.wall())


async def install_automation(client: PrefectClient, *, watched: bool) -> None:
    """Crash a run whose heartbeats stop. One that is already there stays as the user left it.

    Prefect's own timer would crash every run when a laptop wakes, so `up` is `watched`: it keeps that time itself.
    """
    trigger: dict[str, Any] = {"posture": "Reactive", "expect": [HEARTBEAT_MISSED]}
    if not watched:
        trigger = {
            "posture": "Proactive",
            "match_related": {"prefect.resource.id": "prefect.tag.twoclocks"},
            "after": ["prefect.flow-run.heartbeat"],
            "expect": ["prefect.flow-run.*"],
            "within": timedelta(seconds=90),
        }
    automation = {
        "name": AUTOMATION,
        "description": "Ends a run as crashed when its worker has gone with no warning.",
        "trigger": trigger
        | {
            "type": "event",
            "match": {"prefect.resource.id": "prefect.flow-run.*"},
            "for_each": ["prefect.resource.id"],
        },
        "actions": [{"type": "change-flow-run-state", "state": "CRASHED", "message": SILENT_RUN}],
    }
    if not await client.read_automations_by_name(AUTOMATION):
        await client.create_automation(AutomationCore.model_validate(automation))
