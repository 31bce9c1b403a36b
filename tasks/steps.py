"""Running a step as a Prefect task run, and the states that name how one ended."""

import functools
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from prefect import Flow, Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.exceptions import CancelledRun, FailedRun
from prefect.settings import get_current_settings
from prefect.states import Failed

from twoclocks.durations import format_time
from twoclocks.errors import Deferral, Exit, Reason
from twoclocks.masking import mask_message
from twoclocks.tasks.local import HANDOVER, Ending, Handover, LocalRun
from twoclocks.text import printable

if TYPE_CHECKING:
    from twoclocks.drill.run import Drill

T = TypeVar("T")

FLOW_SETTINGS: dict[str, Any] = {
    "retries": 0,
    "persist_result": False,
    "result_storage": get_current_settings().results.local_storage_path,
}
"""A flow stores no result. Unless it names a place, Prefect asks the server for one, in a call that blocks."""
_FAILED_EXITS = {"Deferred": Exit.UNFINISHED, "Misconfigured": Exit.BAD_INPUT}


def _if_deferred(result: object) -> State[Any] | None:
    return deferred(result) if isinstance(result, Deferral) else None


async def run_task(
    name: str,
    step: Callable[[], Awaitable[T]],
    ends_as: Callable[[T], State[Any] | None] = _if_deferred,
    title: str | None = None,
) -> T:
    """Run the step as a task run, and give its result. `ends_as` names its state, if that is not `Completed`.

    The step's arguments and result pass Prefect by, since it would walk, copy and show them.
    """
    results: list[T] = []

    async def work() -> State[Any] | None:
        results.append(await step())
        return ends_as(results[0])

    await named_task(name, titled=title is not None)(title, work)
    return results[0]


@functools.cache
def named_task(name: str, *, titled: bool) -> Task[..., Any]:
    """The task behind `run_task`. Prefect's default retries apply to any task that does not refuse them."""

    @task(
        name=name,
        task_run_name="{title}" if titled else None,
        retries=0,
        cache_policy=NO_CACHE,
        persist_result=False,
    )
    async def step(title: str | None, work: Callable[[], Awaitable[State[Any] | None]]) -> State[Any] | None:
        return await work()

    return step


def failed(name: str, message: str) -> State[Any]:
    """A failed state with this name. Prefect caches any other final state, and returns it as a success."""
    return Failed(name=name, message=printable(mask_message(message)))


def deferred(why: Deferral, subject: str = "") -> State[Any]:
    when = f" Not before {format_time(why.not_before)}." if why.not_before else ""
    name = "LeaseLost" if why.reason == Reason.LEASE_LOST else "Deferred"
    return failed(name, f"{subject}{': ' if subject else ''}{why}{when}")


async def run_here(
    flow: Flow[..., Any],
    parameters: dict[str, Any],
    say: Callable[[str], None],
    work: "LocalRun | Drill | None" = None,
) -> Ending:
    """Run a flow in this process. A bad end that the flow chose is a result; what stopped it is raised."""
    endings: list[Ending] = []
    token = HANDOVER.set(Handover(work, endings.append))
    try:
        await flow(**parameters)
    except Exception as error:
        if not endings:
            raise
        if not isinstance(error, FailedRun | CancelledRun):
            say(
                f"Prefect could not record the end of the run ({type(error).__name__}). The ledger is complete."
            )
    finally:
        HANDOVER.reset(token)
    return endings[0]


def exit_status(state: State[Any]) -> Exit:
    """A command's exit status. One that crashed or was cancelled is unfinished, like one that was deferred."""
    if state.is_failed():
        return _FAILED_EXITS.get(state.name or "", Exit.FAILED)
    return Exit.DONE if state.is_completed() else Exit.UNFINISHED
