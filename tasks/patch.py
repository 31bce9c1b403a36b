"""The steps of a patch run. A step that ends the run badly fails, with the outcome as its state's name."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.states import Completed

from twoclocks.blocks.scrubbing import scrub_saved_secrets
from twoclocks.calls.caller import Caller
from twoclocks.ledger.store import Store
from twoclocks.patch import show
from twoclocks.patch.job import PatchJob
from twoclocks.patch.run import End, PatchRun, patching
from twoclocks.tasks.artifacts import artifact_key, publish_text
from twoclocks.tasks.steps import failed


@contextlib.asynccontextmanager
async def started(job: PatchJob, caller: Caller) -> AsyncIterator[PatchRun]:
    """The run that the steps work on. Its id is the flow run's."""
    job = job.model_copy(update={"endpoint": await scrub_saved_secrets(job.endpoint)})
    async with patching(job, str(flow_run.id), caller) as run:
        yield run


def failed_state(run: PatchRun) -> State[Any] | None:
    if run.outcome in (None, End.PASSED):
        return None
    return failed(str(run.outcome).title().replace("_", ""), show.headline(run.receipt))


async def final_state(run: PatchRun, store: Store) -> State[Any]:
    await publish_text(
        show.describe(store, run.receipt), artifact_key("patch", "receipt"), "The patch's receipt"
    )
    return failed_state(run) or Completed(message=show.headline(run.receipt))
