"""Deployed runs: starting one, passing over a missed one, and the sweep that one works on."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect.client.orchestration import PrefectClient, get_client
from prefect.client.schemas.objects import FlowRun, State
from prefect.client.schemas.responses import DeploymentResponse
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Cancelled

from twoclocks.blocks.endpoint import with_blocks
from twoclocks.cases.case import Case
from twoclocks.errors import BadInput
from twoclocks.ledger.store import Store
from twoclocks.sweep.job import Job
from twoclocks.sweep.options import RunOptions
from twoclocks.sweep.plan import Plan, make_plan
from twoclocks.sweep.spec import SweepSpec
from twoclocks.sweep.submitted import DEMO, DEMO_ENDPOINT, copied_sweep, submitted_origin

POOL = "twoclocks"
_FOR_THE_PROCESS = contextlib.ExitStack()


async def deployment_of(client: PrefectClient, flow: str) -> DeploymentResponse:
    """prefect.yaml names each deployment after its flow."""
    try:
        return await client.read_deployment_by_name(f"{flow}/{flow}")
    except ObjectNotFound:
        raise BadInput(
            f"This Prefect server has no deployment {flow}/{flow}. Start `twoclocks up`, or run "
            "`twoclocks init` and `prefect deploy --all --no-prompt`."
        ) from None


async def start_run(
    flow: str,
    parameters: dict[str, Any],
    *,
    name: str | None = None,
    tags: Sequence[str] = (),
    once: str | None = None,
) -> FlowRun:
    """Queue a run of the flow for the workers. A second call with the same `once` queues no other."""
    async with get_client() as client:
        deployment = await deployment_of(client, flow)
        return await client.create_flow_run_from_deployment(
            deployment.id, parameters=parameters, name=name, tags=tags, idempotency_key=once
        )


async def start_shard(name: str, options: RunOptions, shard: int, once: str | None = None) -> FlowRun:
    tags = [f"shard {shard + 1} of {options.shards}"] if options.shards > 1 else []
    parameters = options.as_parameters() | {"name": name, "shard": shard}
    return await start_run("sweep", parameters, name=name, tags=tags, once=once)


async def drop_backlog(client: PrefectClient, scheduled: Sequence[FlowRun]) -> set[UUID]:
    """Of a schedule's runs that are due, only the latest stays. Gives the others."""
    now = datetime.now(UTC)
    due = {
        run.id: at
        for run in scheduled
        if run.auto_scheduled and (at := run.expected_start_time) and at <= now
    }
    schedules: set[object] = set()
    dropped = set()
    for run in sorted((run for run in scheduled if run.id in due), key=lambda run: due[run.id], reverse=True):
        schedule = run.deployment_id, run.created_by and run.created_by.id
        if schedule in schedules:
            dropped.add(run.id)
            with contextlib.suppress(ObjectNotFound):
                if "housekeeping" in run.tags:
                    await client.delete_flow_run(run.id)
                else:
                    missed: State[Any] = Cancelled(
                        name="Missed", message="No worker took this run before the next was due."
                    )
                    await client.set_flow_run_state(run.id, missed)
        schedules.add(schedule)
    return dropped


def sweep_name() -> str:
    """The sweep that the current flow run works on."""
    return name_of_sweep(flow_run.parameters, flow_run.scheduled_start_time)


def name_of_sweep(parameters: Mapping[str, Any], scheduled: datetime) -> str:
    """The date in it is that for which the run was scheduled."""
    day = scheduled.astimezone(UTC).date().isoformat()
    return str((parameters.get("new_name") or parameters["name"]).strip().replace("{date}", day))


async def deployed_job(store: Store, name: str, options: RunOptions, model: str, limit: int) -> Job:
    """The stored sweep, or its copy. The user's files are in the working folder, which a pull step fills."""
    spec, cases = copied_sweep(
        store, name.strip(), sweep_name(), model=model.strip(), limit=limit, replace=options.replace
    )
    return Job(await deployed_plan(spec, cases, store), options, submitted_origin(spec.name))


async def deployed_plan(spec: SweepSpec, cases: list[Case], ledger: Store | None = None) -> Plan:
    spec = spec.with_endpoints(
        lambda e: e.model_copy(update={"url": _demo_url()}) if e.id == DEMO_ENDPOINT else e
    )
    return make_plan(await with_blocks(spec), Path.cwd(), cases, ledger)


@functools.cache
def _demo_url() -> str:
    """The recording ships in the package, so the run serves it to itself, throttling a few calls."""
    from twoclocks.replay import Replay, read_recording, serving

    replay = Replay(read_recording(DEMO / "replies.jsonl"), delay_s=0.05, latency_scale=0, throttle_rate=0.01)
    return _FOR_THE_PROCESS.enter_context(serving(replay))
