"""The patch flow."""

from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State

from twoclocks.patch.job import PatchJob
from twoclocks.tasks import patch as tasks
from twoclocks.tasks.runtime import metered


@flow(name="patch", retries=0, persist_result=False)
async def patch(job: PatchJob, label: str | None = None, ledger: str | None = None) -> State[Any]:
    """Gate a model's patch, apply it to a scratch copy, commit a receipt, and run the suite.

    Args:
        job: The git URL and revision, the test command, and the task with its model and endpoint.
        label: A word for this run's charges in `twoclocks spend`.
        ledger: The ledger's address. Left empty, it is the control plane's.
    """
    async with metered(ledger, label=label), tasks.started(job) as run:
        await tasks.pin_commit()
        await tasks.host_baseline()
        for step in (
            tasks.get_patch,
            tasks.path_gate,
            tasks.apply_with_receipt,
            tasks.run_suite,
            tasks.name_the_layer,
        ):
            if run.outcome is None:
                await step()
        return await tasks.final_state()
