"""What `twoclocks up` puts on its server. Doing it again changes nothing, and keeps what the user edited."""

import contextlib
import hashlib
import io
import json
from importlib.resources import files
from pathlib import Path
from typing import Any

from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.responses import DeploymentResponse
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.flows import load_flow_from_entrypoint
from prefect.settings import temporary_settings
from prefect.utilities.callables import parameter_schema
from prefect.workers.process import ProcessWorker
from rich.console import Console

from twoclocks.blocks.endpoint import EndpointBlock
from twoclocks.blocks.ledger import LEDGER_BLOCK, LedgerBlock
from twoclocks.control.internals import read_deployments, write_deployment
from twoclocks.errors import BadInput
from twoclocks.ledger.store import Store
from twoclocks.ledger.sweeps import sweep_names
from twoclocks.settings.yamlfile import read_yaml
from twoclocks.sweep.plan import make_plan
from twoclocks.sweep.spec import SweepSpec
from twoclocks.sweep.submitted import DEMO, store_sweep
from twoclocks.tasks.deployed import POOL
from twoclocks.tasks.lost import install_automation
from twoclocks.text import excerpt

PACKAGED = Path(str(files("twoclocks.data"))) / "prefect.yaml"


async def install(client: PrefectClient, store: Store, file: Path | None, *, direct: bool) -> None:
    """`file` is the user's own prefect.yaml. With `direct`, workers write to the bucket themselves."""
    template = ProcessWorker.get_default_base_job_template()
    with contextlib.suppress(ObjectAlreadyExists):
        await client.create_work_pool(WorkPoolCreate(name=POOL, type="process", base_job_template=template))
    await EndpointBlock.aregister_type_and_schema(client=client)
    block = LedgerBlock.of(store, served=not direct, with_service=direct)
    await block.asave(LEDGER_BLOCK, overwrite=True, client=client)
    await install_automation(client, watched=True)
    await _deploy(client, file or PACKAGED)
    if "demo" not in sweep_names(store):
        demo = read_yaml(DEMO / "sweep.yaml")
        await store_sweep(store, make_plan(demo.validate(SweepSpec, demo.data), DEMO))


async def _deploy(client: PrefectClient, file: Path) -> None:
    """As `prefect deploy --all`, but a deployment is written only when its entry or its flow has changed."""
    said = io.StringIO()
    console = Console(file=said, width=200)
    entries, actions = read_deployments(file, console)
    if not entries:
        raise BadInput(f"{file} holds no deployment that Prefect can read. {excerpt(said.getvalue(), 600)}")
    source = "packaged" if file == PACKAGED else "own"
    for entry in entries:
        try:
            flow: Any = load_flow_from_entrypoint(entry["entrypoint"])
            described = [entry, actions, flow.description, parameter_schema(flow).model_dump(mode="json")]
            written = entry.get("schedules") or []
            version = "-".join([source, _digest(described), *map(_mark, written)])
            old = await _deployment(client, f"{flow.name}/{entry['name']}")
            # Starting `up` in another folder must not drop the pull steps of the user's own file.
            if old and (
                old.version == version or (file == PACKAGED and not str(old.version).startswith(source))
            ):
                continue
            schedules = merged_schedules(written, old, file_wins=file != PACKAGED)
            entry |= {"version": version, "schedules": schedules}
            with temporary_settings({"deployments.clear_schedules_on_empty": True}):
                await write_deployment(client, entry, actions, console)
        except Exception as error:
            raise BadInput(
                f"{file}: the deployment {entry.get('name')} cannot be applied: {error!r}"
            ) from None


async def _deployment(client: PrefectClient, name: str) -> DeploymentResponse | None:
    try:
        return await client.read_deployment_by_name(name)
    except ObjectNotFound:
        return None


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:8]


def _identity(schedule: dict[str, Any]) -> str:
    when = schedule.get("cron") or schedule.get("rrule") or schedule.get("interval")
    return _digest(schedule.get("slug") or (float(when) if isinstance(when, int) else when))


def _mark(schedule: dict[str, Any]) -> str:
    """A deployment's version lists these, to tell later what its file said."""
    return f"{_identity(schedule)}.{_digest(schedule)}"


def merged_schedules(written: list[Any], old: DeploymentResponse | None, *, file_wins: bool) -> list[Any]:
    """Only what the file has added, edited or dropped changes. The rest stays as the UI or a command left it."""
    marks = str(old and old.version).split("-")
    in_file_before = {mark.partition(".")[0] for mark in marks}
    dropped = in_file_before - set(map(_identity, written))
    saved = [
        each.schedule.model_dump(mode="json") | each.model_dump(include={"slug", "active", "parameters"})
        for each in (old.schedules if old else ())
    ]
    kept = [schedule for schedule in saved if _identity(schedule) not in dropped]
    edited = [schedule for schedule in written if file_wins and _mark(schedule) not in marks]
    added = [schedule for schedule in written if _identity(schedule) not in in_file_before]
    return list({_identity(schedule): schedule for schedule in (*added, *kept, *edited)}.values())
