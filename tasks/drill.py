"""The tasks of a drill. Each killed run is a task run, and its processes are flow runs of the sweep flow."""

import contextlib
import os
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from prefect.client.schemas.objects import State
from prefect.runtime import deployment
from prefect.settings import get_current_settings
from prefect.states import Completed

from twoclocks.blocks.plane import TAKEN_RUN, run_link
from twoclocks.calls.caller import Caller
from twoclocks.drill import show
from twoclocks.drill.forks import fork_server
from twoclocks.drill.orders import DrillSettings, RealLedger
from twoclocks.drill.run import Drill, Driller, DrillResult, KilledRun
from twoclocks.errors import Deferral, Exit
from twoclocks.ledger.store import Store
from twoclocks.ledger.sweeps import existing_sweep
from twoclocks.sweep.schedule import stored_sweep
from twoclocks.tasks.artifacts import artifact_key, publish_text
from twoclocks.tasks.deployed import deployed_plan
from twoclocks.tasks.process import LEASE_ENDS
from twoclocks.tasks.steps import deferred, failed, run_task
from twoclocks.text import printable


async def submitted(store: Store, name: str, limit: int, settings: DrillSettings) -> Drill:
    spec, cases = stored_sweep(existing_sweep(store, name.strip()))
    plan = await deployed_plan(spec.model_copy(update={"limit": limit} if limit > 0 else {}), cases)
    return Drill(
        plan, Path.cwd(), "twoclocks drill SWEEP.yaml" + (f" --limit {limit}" if limit > 0 else ""), settings
    )


@contextlib.asynccontextmanager
async def started(drill: Drill, caller: Caller, ledger: str | None) -> AsyncIterator[Driller]:
    # The forks are runs of their own on this run's server, and this run keeps the lease for them.
    inherited = {n: v for n, v in os.environ.items() if n != LEASE_ENDS and not n.startswith("PREFECT__")}
    environment = inherited | get_current_settings().to_environment_variables(exclude_unset=True)
    if link := run_link():
        environment[TAKEN_RUN] = link.flow_run
    real = RealLedger(ledger, deployed=True) if deployment.id else RealLedger(caller.store.address)
    with tempfile.TemporaryDirectory(prefix="twoclocks-drill-") as work:
        async with fork_server(environment, caller.lease) as run_process:
            yield Driller(drill, Path(work), run_process, real)


async def killed_run(driller: Driller, seed: int) -> Deferral | None:
    """One kill and its resumes, as a task run. Gives what stopped it, if something did."""

    def ends_as(outcome: KilledRun | Deferral) -> State[Any] | None:
        if isinstance(outcome, Deferral):
            return deferred(outcome)
        first = [f"{name}: {problems[0]}" for name, problems in outcome.breaches.items()]
        return failed("Breach", "\n".join(first)) if first else None

    outcome = await run_task("killed_run", lambda: driller.run_killed(seed), ends_as, f"seed {seed}")
    return outcome if isinstance(outcome, Deferral) else None


async def final_state(drill: Drill, result: DrillResult) -> State[Any]:
    about = "Each kill, and what was checked after it"
    await publish_text(show.describe(result, drill.command), artifact_key("drill", result.sweep), about)
    if result.exit_status is Exit.DONE:
        return Completed(message=printable(show.headline(result)))
    return failed("Breach" if result.exit_status is Exit.FAILED else "Deferred", show.headline(result))
