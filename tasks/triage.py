"""The tasks of a triage. Each question to a model is a task run of its own."""

from contextvars import ContextVar
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.states import Completed

from twoclocks.blocks.endpoint import resolve
from twoclocks.errors import Reason
from twoclocks.tasks.runtime import CALLER, artifact_key, deferred, failed, publish_text
from twoclocks.text import printable
from twoclocks.triage import show
from twoclocks.triage.climb import Climb

_CLIMB: ContextVar[Climb] = ContextVar("climb")


async def started(name: str) -> Climb:
    """The triage that the tasks work on, with its endpoint's block filled in."""
    climb = await Climb.open(CALLER.get().store, name)
    climb.endpoint = await resolve(climb.endpoint)
    _CLIMB.set(climb)
    return climb


@task(task_run_name="{title}", retries=0, cache_policy=NO_CACHE, persist_result=False)
async def ask(title: str) -> State[Any]:
    """A rejected answer is a result, so its task run completes."""
    climb = _CLIMB.get()
    row = await climb.ask(CALLER.get())
    if climb.waiting:
        return deferred(climb.waiting, title)
    return Completed(message=printable(f"{row['label']}: {row['reason']}; {row['move']}"))


async def final_state() -> State[Any]:
    climb = _CLIMB.get()
    result = climb.result()
    await publish_text(show.describe(result), artifact_key("triage", climb.name), "Its answer and steps")
    if climb.waiting and climb.rung:
        if climb.waiting.reason is Reason.MISCONFIGURED:
            return failed("Misconfigured", str(climb.waiting))
        return deferred(climb.waiting)
    headline = show.headline(result)
    return Completed(message=headline) if result["outcome"] == "accepted" else failed("Rejected", headline)
