"""The tasks of a drill. Each killed run is a task run, and its processes are flow runs of the sweep flow."""

import contextlib
import os
import tempfile
import textwrap
from collections.abc import AsyncIterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from prefect import task
from prefect.artifacts import acreate_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.runtime import deployment
from prefect.settings import get_current_settings
from prefect.states import Completed

from twoclocks.drill import show
from twoclocks.drill.host import hosting
from twoclocks.drill.legs import DrillSettings, RealLedger
from twoclocks.drill.run import Drill, Driller
from twoclocks.errors import Deferral, Exit
from twoclocks.sweep.plan import make_plan
from twoclocks.tasks.deployed import deployed_launch
from twoclocks.tasks.runtime import CALLER, LEASE_ENDS, artifact_key, deferred, failed, publish, step
from twoclocks.tasks.sweep import with_blocks
from twoclocks.text import printable

_DRILLER: ContextVar[Driller] = ContextVar("driller")


def submitted(name: str, limit: int, settings: DrillSettings) -> Drill:
    launch = deployed_launch(CALLER.get().store, name)
    if limit > 0:
        launch.spec = launch.spec.model_copy(update={"limit": limit})
    launch.command = "twoclocks drill SWEEP.yaml" + (f" --limit {limit}" if limit > 0 else "")
    return Drill(launch, settings)


@contextlib.asynccontextmanager
async def started(drill: Drill, ledger: str | None) -> AsyncIterator[None]:
    """The copy runs to its end, since a verdict could stop each run at another unit."""
    launch, caller = drill.launch, CALLER.get()
    spec = await with_blocks(launch.spec.model_copy(update={"stop": "at_end"}))
    plan = make_plan(spec, launch.root, launch.cases)
    # The forks are runs of their own on this run's server, and this run keeps the lease for them.
    inherited = {n: v for n, v in os.environ.items() if n != LEASE_ENDS and not n.startswith("PREFECT__")}
    environment = inherited | get_current_settings().to_environment_variables(exclude_unset=True)
    real = RealLedger(ledger, deployed=True) if deployment.id else RealLedger(caller.store.address)
    with tempfile.TemporaryDirectory(prefix="twoclocks-drill-") as work:
        async with hosting(environment, caller.lease) as run_leg:
            _DRILLER.set(Driller(drill, plan, Path(work), run_leg, real))
            yield


@step
async def clean_run() -> State[Any] | None:
    driller = _DRILLER.get()
    try:
        await driller.run_clean()
    except Deferral as why:
        driller.drill.waiting = why
        return deferred(why)
    return None


@task(task_run_name="seed {seed}", retries=0, cache_policy=NO_CACHE, persist_result=False)
async def killed_run(seed: int) -> State[Any] | None:
    driller = _DRILLER.get()
    try:
        outcome = await driller.run_killed(seed)
    except Deferral as why:
        driller.drill.waiting = why
        return deferred(why)
    first = [f"{name}: {problems[0]}" for name, problems in outcome.breaches.items()]
    return failed("Breach", "\n".join(first)) if first else None


async def final_state(drill: Drill) -> State[Any]:
    table = textwrap.indent(printable(show.describe(drill, drill.launch.command)), "    ")
    key = artifact_key("drill", drill.launch.spec.name)
    await publish(acreate_markdown_artifact(table, key, "Each kill, and what was checked after it"))
    if drill.exit_status is Exit.DONE:
        return Completed(message=printable(show.headline(drill)))
    return failed("Breach" if drill.exit_status is Exit.FAILED else "Deferred", show.headline(drill))
