"""The patch flow."""

from prefect import flow
from prefect.runtime import flow_run

from twoclocks.patch.job import PatchJob
from twoclocks.settings.forms import OptionalText
from twoclocks.sweep.options import RunOptions
from twoclocks.tasks import patch as tasks
from twoclocks.tasks.local import Ending
from twoclocks.tasks.process import metered, open_ledger
from twoclocks.tasks.steps import FLOW_SETTINGS, run_task
from twoclocks.tasks.stopping import stoppable


@flow(name="patch", **FLOW_SETTINGS)
@stoppable
async def patch(job: PatchJob, label: OptionalText = "", ledger: OptionalText = "") -> Ending:
    """Gate a model's patch, apply it to a scratch copy, commit a receipt, and run the suite.

    Args:
        job: The git URL and revision, the test command, and the task with its model and endpoint.
        label: A word for this run's charges in `twoclocks spend`.
        ledger: The ledger's address. Left empty, it is the control plane's.
    """
    store = await open_ledger(ledger)
    async with metered(store, RunOptions(label=label or None)) as caller, tasks.started(job, caller) as run:
        for name, step in run.steps():
            await run_task(name, step, lambda _: tasks.failed_state(run))
        return Ending(await tasks.final_state(run, store), flow_run.id)
