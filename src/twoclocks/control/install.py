"""What `twoclocks up` puts on its server. Doing it again changes nothing, and keeps what the user edited."""

import contextlib
import hashlib
import io
import json
from importlib.resources import files
from pathlib import Path
from typing import Any

from prefect.cli.deploy._config import _load_deploy_configs_and_actions
from prefect.cli.deploy._core import _run_single_deploy
from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.responses import DeploymentResponse
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.flows import load_flow_from_entrypoint
from prefect.utilities.callables import parameter_schema
from prefect.workers.process import ProcessWorker
from rich.console import Console

from twoclocks.blocks.endpoint import EndpointBlock
from twoclocks.blocks.ledger import LEDGER_BLOCK, LedgerBlock
from twoclocks.errors import BadInput
from twoclocks.ledger.store import Store
from twoclocks.sweep.plan import make_plan
from twoclocks.sweep.records import sweep_names
from twoclocks.sweep.spec import SweepSpec
from twoclocks.sweep.submitted import DEMO, store_sweep
from twoclocks.tasks.deployed import POOL
from twoclocks.tasks.lost import install_automation
from twoclocks.text import excerpt
from twoclocks.yamlfile import read_yaml

PACKAGED = Path(str(files("twoclocks.data"))) / "prefect.yaml"


async def install(client: PrefectClient, store: Store, file: Path | None, *, direct: bool) -> None:
    """`file` is the user's own prefect.yaml. With `direct`, workers write to the bucket themselves."""
    template = ProcessWorker.get_default_base_job_template()
    with contextlib.suppress(ObjectAlreadyExists):
        await client.create_work_pool(WorkPoolCreate(name=POOL, type="process", base_job_template=template))
    await EndpointBlock.aregister_type_and_schema(client=client)
    block = LedgerBlock.of(store, served=not direct, with_keys=direct)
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
    entries, actions = _load_deploy_configs_and_actions(file, console=console)
    if not entries:
        raise BadInput(f"{file} holds no deployment that Prefect can read. {excerpt(said.getvalue(), 600)}")
    source = "packaged" if file == PACKAGED else "own"
    for entry in entries:
        try:
            flow: Any = load_flow_from_entrypoint(entry["entrypoint"])
            described = [entry, actions, flow.description, parameter_schema(flow).model_dump(mode="json")]
            version = f"{source}-{hashlib.sha256(json.dumps(described).encode()).hexdigest()[:12]}"
            old = await _deployment(client, f"{flow.name}/{entry['name']}")
            # Starting `up` in another folder must not drop the pull steps of the user's own file.
            if old and (
                old.version == version or (file == PACKAGED and not str(old.version).startswith(source))
            ):
                continue
            schedules = _schedules(entry.get("schedules") or [], old, file_wins=file != PACKAGED)
            entry |= {"version": version, "schedules": schedules}
            await _run_single_deploy(
                entry, actions, client=client, console=console, is_interactive=lambda: False
            )
        except Exception as error:
            raise BadInput(
                f"{file}: the deployment {entry.get('name')} cannot be applied: {error!r}"
            ) from None


async def _deployment(client: PrefectClient, name: str) -> DeploymentResponse | None:
    try:
        return await client.read_deployment_by_name(name)
    except ObjectNotFound:
        return None


def _schedules(written: list[Any], old: DeploymentResponse | None, *, file_wins: bool) -> list[Any]:
    """Prefect would delete the schedules that were made in the UI. One with the same slug or time is replaced."""
    kept = [
        saved.schedule.model_dump(mode="json") | saved.model_dump(include={"slug", "active", "parameters"})
        for saved in (old.schedules if old else ())
    ]
    ordered = [*kept, *written] if file_wins else [*written, *kept]
    return list(
        {
            s.get("slug") or str([s.get(kind) for kind in ("cron", "interval", "rrule")]): s for s in ordered
        }.values()
    )
