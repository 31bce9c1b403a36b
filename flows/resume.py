"""The resume flow."""

from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.states import Completed

from twoclocks.tasks import resume as tasks
from twoclocks.tasks.runtime import failed, metered


@flow(name="resume", retries=0, persist_result=False)
async def resume() -> State[Any]:
    """Name lost leases, then start a new run of each `resume: auto` sweep whose deferrals are due."""
    async with metered(None):
        await tasks.settle_lost_leases()
        resumed, damaged = await tasks.resume_due_sweeps()
    message = f"Resumed {', '.join(resumed)}." if resumed else "No sweep is due."
    return failed("Failed", "\n".join([message, *damaged])) if damaged else Completed(message=message)
