"""The tasks of a probe."""

import asyncio
from dataclasses import dataclass
from typing import Any

from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import State
from prefect.client.schemas.schedules import CronSchedule
from prefect.context import FlowRunContext
from prefect.states import Cancelled, Completed

from twoclocks.blocks.endpoint import resolve
from twoclocks.blocks.plane import up_in_use
from twoclocks.calls.caller import Caller
from twoclocks.clock import Clock
from twoclocks.durations import format_time
from twoclocks.ledger.files import Row
from twoclocks.ledger.http import HttpStore
from twoclocks.ledger.store import Store
from twoclocks.probe import host
from twoclocks.probe.conclude import conclude
from twoclocks.probe.nights import too_late
from twoclocks.probe.pairs import Pairs, ReplayPath, replay_path, take_pairs
from twoclocks.probe.records import MissedRecord, ProbeLog, ProbeSettings, box_name, commit, open_probes
from twoclocks.probe.show import describe_probe
from twoclocks.tasks.artifacts import artifact_key, publish_text
from twoclocks.tasks.steps import failed
from twoclocks.text import printable


@dataclass(frozen=True)
class Probing:
    """A probe to run. `origin` is the run's id and, if a schedule started it, its `due`, `cron` and `zone`."""

    log: ProbeLog
    settings: ProbeSettings
    box: str
    origin: Row

    @property
    def late(self) -> bool:
        origin = self.origin
        return "due" in origin and too_late(origin["due"], origin["cron"], origin["zone"], Clock.wall())


async def started(given: dict[str, Any], store: Store) -> Probing:
    """A deployed run that names no endpoint takes what `probe --schedule` saved."""
    context = FlowRunContext.get()
    assert context and context.flow_run
    run, log = context.flow_run, await open_probes(store)
    settings = log.state.settings(given, deployed=bool(run.deployment_id))
    origin: Row = {"run": str(run.id)}
    if run.auto_scheduled and run.deployment_id and run.expected_start_time:
        origin |= {"due": run.expected_start_time.timestamp(), "cron": None, "zone": "UTC"}
        async with get_client() as client:
            for each in await client.read_deployment_schedules(run.deployment_id):
                if (
                    run.created_by
                    and each.id == run.created_by.id
                    and isinstance(each.schedule, CronSchedule)
                ):
                    origin |= {"cron": each.schedule.cron, "zone": each.schedule.timezone or "UTC"}
    return Probing(log, settings, box_name(settings.box, run.work_pool_name), origin)


async def missed(probing: Probing) -> State[Any]:
    await commit(probing.log, MissedRecord(box=probing.box, **probing.origin))
    due = format_time(probing.origin["due"])
    return Cancelled(name="Missed", message=f"It was due at {due}, and is too late to compare.")


async def host_baseline() -> host.Baseline:
    return host.host_baseline() | host.reference_timings()


def _control_plane(store: Store) -> ReplayPath | None:
    """The `twoclocks up` that serves this run's ledger, or else the one that is its Prefect server."""
    plane = store if isinstance(store, HttpStore) else up_in_use()
    return ReplayPath("control_plane", f"{plane.address}/replay/v1", plane.login) if plane else None


async def noise_budget(probing: Probing, caller: Caller) -> Pairs:
    settings = probing.settings
    assert settings.endpoint and settings.model
    endpoint, nightly = await resolve(settings.endpoint), "due" in probing.origin
    control_plane = None if settings.replay_url else await asyncio.to_thread(_control_plane, caller.store)
    with replay_path(settings.replay_url, control_plane) as path:
        return await take_pairs(caller, endpoint, settings.model, path, settings.pairs, nightly)


async def diagnosis(probing: Probing, baseline: host.Baseline, pairs: Pairs | None) -> Row:
    probe = await conclude(probing.log, probing.box, baseline, pairs, **probing.origin)
    await publish_text(describe_probe(probe), artifact_key("probe", probing.box), probe["diagnosis"])
    return probe


def final_state(probe: Row) -> State[Any]:
    if probe["outcome"] == "completed":
        return Completed(message=printable(probe["message"]))
    return failed(probe["outcome"].capitalize(), probe["message"])
