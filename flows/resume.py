"""The resume flow."""

from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State

from twoclocks.tasks import resume as tasks
from twoclocks.tasks.process import open_ledger
from twoclocks.tasks.steps import FLOW_SETTINGS, run_task


@flow(name="resume", **FLOW_SETTINGS)
async def resume() -> State[Any]:
    """Name lost leases, then start a new run of each `resume: auto` sweep whose deferrals are due."""
    store = await open_ledger(None)
    await run_task("name_lost_leases", lambda: tasks.name_lost_leases(store))
    resumed, damaged = await run_task("resume_due_sweeps", lambda: tasks.resume_due_sweeps(store))
    return tasks.final_state(resumed, damaged)
