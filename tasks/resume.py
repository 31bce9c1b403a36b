"""The steps of the scheduled flow that keeps `resume: auto` sweeps going."""

from dataclasses import replace
from typing import Any

from prefect.client.orchestration import PrefectClient, get_client
from prefect.client.schemas.objects import FlowRun, State
from prefect.states import Completed, Running

from twoclocks.clock import Clock
from twoclocks.errors import LedgerDamaged
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.log import Log
from twoclocks.ledger.store import Store
from twoclocks.ledger.sweeps import IDLE_MARKS, sweep_files, sweep_names
from twoclocks.sweep.state import SweepState
from twoclocks.sweep.submitted import due_shards, waiting_units
from twoclocks.tasks.deployed import start_shard
from twoclocks.tasks.lost import close_crashed_runs, close_stopped_runs, our_runs
from twoclocks.tasks.parameters import options_from
from twoclocks.tasks.steps import failed


async def name_lost_leases(store: Store) -> None:
    """Name what crashed runs left open. `twoclocks up` does this at once. Any other server leaves it to this flow."""
    async with get_client() as client:
        await close_crashed_runs(client, store)
        await close_stopped_runs(client, store)


async def resume_due_sweeps(store: Store) -> tuple[list[str], list[str]]:
    """Gives the sweeps that were resumed, and what is wrong with any that cannot be read."""
    marks = sorted((name, int(n)) for name, _, n in (mark.rpartition(".") for mark in store.list(IDLE_MARKS)))
    idle_at, resumed, damaged = dict(marks), [], []
    async with get_client() as client:
        for name in sweep_names(store):
            files = sweep_files(store, name)
            try:
                moved = store.get(files.commit_path(idle_at.get(name, 0) + 1))
                if moved and await _resume(client, name, files):
                    resumed.append(name)
            except LedgerDamaged as error:
                damaged.append(str(error))
    return resumed, damaged


def final_state(resumed: list[str], damaged: list[str]) -> State[Any]:
    message = f"Resumed {', '.join(resumed)}." if resumed else "No sweep is due."
    return failed("Failed", "\n".join([message, *damaged])) if damaged else Completed(message=message)


async def resume_here(client: PrefectClient, store: Store, run: FlowRun) -> None:
    """Do the work of a queued run of the flow in `twoclocks up`, since no worker's token may."""
    await client.set_flow_run_state(run.id, Running(), force=True)
    try:
        state = final_state(*await resume_due_sweeps(store))
    except Exception as error:
        state = failed("Failed", str(error))
    await client.set_flow_run_state(run.id, state, force=True)


async def _resume(client: PrefectClient, name: str, files: LogFiles) -> bool:
    clock = Clock()
    # Prefect first: a run that it shows as ended has made its last commit.
    runs = await our_runs(client, name={"any_": [name]})
    if not all(run.state and run.state.is_final() for run in runs):
        return False
    log = await Log(files, SweepState(), clock).open()
    commits = log.commits
    if not waiting_units(log.state):
        files.store.create(f"{IDLE_MARKS}/{name}.{commits}", b"")
        return False
    if runs and runs[0].state and runs[0].state.is_cancelled():
        return False
    # A pass that `fresh` began goes on without it.
    options, now = replace(options_from(runs[0].parameters if runs else {}), fresh=False), clock.wall()
    due = due_shards(log.state, options.shards, now)
    # A run that fails before its first commit, for want of a key say, is tried once an hour.
    started = [await start_shard(name, options, s, f"{name}/{s}/{commits}/{now // 3600}") for s in due]
    return any(run.state and not run.state.is_final() for run in started)
