"""The steps of a patch run. A step that ends the run badly fails, with the outcome as its state's name."""

import contextlib
from collections.abc import AsyncIterator, Awaitable
from contextvars import ContextVar
from typing import Any

from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.states import Completed

from twoclocks.blocks.endpoint import resolve
from twoclocks.blocks.scrubbing import scrub_saved_secrets
from twoclocks.errors import Deferral
from twoclocks.patch import show
from twoclocks.patch.job import PatchJob
from twoclocks.patch.run import End, PatchRun, patching
from twoclocks.tasks.runtime import CALLER, artifact_key, failed, publish_text, step

_RUN: ContextVar[PatchRun] = ContextVar("patch")


@contextlib.asynccontextmanager
async def started(job: PatchJob) -> AsyncIterator[PatchRun]:
    """The run that the steps work on. Its id is the flow run's."""
    await scrub_saved_secrets(job.endpoint)
    if job.endpoint:
        job = job.model_copy(update={"endpoint": await resolve(job.endpoint)})
    async with patching(job, str(flow_run.id), CALLER.get()) as run:
        _RUN.set(run)
        yield run


def _state() -> State[Any] | None:
    run = _RUN.get()
    if run.outcome in (None, End.PASSED):
        return None
    return failed(str(run.outcome).title().replace("_", ""), show.headline(run.receipt))


async def _may_wait(work: Awaitable[None]) -> State[Any] | None:
    try:
        await work
    except Deferral as why:
        await _RUN.get().defer(why)
    return _state()


@step
async def pin_commit() -> None:
    await _RUN.get().pin()


@step
async def host_baseline() -> None:
    await _RUN.get().take_baseline()


@step
async def get_patch() -> State[Any] | None:
    return await _may_wait(_RUN.get().obtain())


@step
async def path_gate() -> State[Any] | None:
    await _RUN.get().gate()
    return _state()


@step
async def apply_with_receipt() -> State[Any] | None:
    await _RUN.get().apply()
    return _state()


@step
async def run_suite() -> State[Any] | None:
    return await _may_wait(_RUN.get().test())


@step
async def name_the_layer() -> State[Any] | None:
    return await _may_wait(_RUN.get().diagnose())


async def final_state() -> State[Any]:
    receipt = _RUN.get().receipt
    text = show.describe(CALLER.get().store, receipt)
    await publish_text(text, artifact_key("patch", "receipt"), "The patch's receipt")
    return _state() or Completed(message=show.headline(receipt))
