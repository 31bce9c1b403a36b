"""The steps of the scheduled flow that keeps `resume: auto` sweeps going."""

from prefect.client.orchestration import PrefectClient, get_client

from twoclocks.errors import LedgerDamaged
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.log import Log
from twoclocks.ledger.sweeps import sweep_files, sweep_names
from twoclocks.sweep.spec import RunOptions
from twoclocks.sweep.submitted import ResumeBook
from twoclocks.tasks.deployed import start_shard
from twoclocks.tasks.lost import our_runs, settle_crashed
from twoclocks.tasks.runtime import CALLER, step

_IDLE = "control/idle"
"""Holds `NAME.N` for a sweep that had nothing to resume after N commits, so that it is read only once."""


@step
async def settle_lost_leases() -> None:
    """`twoclocks up` does this at once. Any other server leaves it to this flow."""
    async with get_client() as client:
        await settle_crashed(client, CALLER.get().store)


@step
async def resume_due_sweeps() -> tuple[list[str], list[str]]:
    """Gives the sweeps that were resumed, and what is wrong with any that cannot be read."""
    store = CALLER.get().store
    marks = sorted((name, int(n)) for name, _, n in (mark.rpartition(".") for mark in store.list(_IDLE)))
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


async def _resume(client: PrefectClient, name: str, files: LogFiles) -> bool:
    clock = CALLER.get().lease.clock
    # Prefect first: a run that it shows as ended has made its last commit.
    runs = await our_runs(client, name={"any_": [name]})
    if not all(run.state and run.state.is_final() for run in runs):
        return False
    commits = len(files.listing().sizes)
    book = (await Log(files, ResumeBook(), clock).open()).book
    if not book.waiting():
        files.store.create(f"{_IDLE}/{name}.{commits}", b"")
        return False
    if runs and runs[0].state and runs[0].state.is_cancelled():
        return False
    last = runs[0].parameters if runs else {}
    options = {field: last[field] for field in RunOptions.model_fields if last.get(field) is not None}
    options.pop("fresh", None)  # The pass that it began goes on without it.
    now = clock.wall()
    due = book.due_shards(options.get("shards", 1), now)
    # A run that fails before its first commit, for want of a key say, is tried once an hour.
    started = [await start_shard(name, options, s, f"{name}/{s}/{commits}/{now // 3600}") for s in due]
    return any(run.state and not run.state.is_final() for run in started)
