"""A flow run's own watch for Cancel, Pause, Delete and the death of its worker.

Prefect leaves those to the worker, which may be dead, and a run that a command started has none.
"""

import asyncio
import contextlib
import functools
import os
from collections.abc import AsyncIterator, Callable, Coroutine
from dataclasses import replace
from typing import Any, ParamSpec

import httpx
import psutil
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import State
from prefect.exceptions import ObjectNotFound, Pause
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled, Scheduled

from twoclocks.calls.lease import Lease
from twoclocks.control.internals import without_suspension
from twoclocks.errors import Deferral, Reason
from twoclocks.tasks.local import HANDOVER, Ending

WORKER_PID = "TWOCLOCKS_WORKER_PID"
"""A worker tells its runs which process it is."""
LONGEST_GRACE_S = 20.0
"""A worker kills a cancelled run after 30 s, and by then the run must have named what it gave up."""
_POLL_S, _ANSWER_S = 2.0, 10.0

P = ParamSpec("P")


def stoppable(
    function: Callable[P, Coroutine[Any, Any, Ending]],
) -> Callable[P, Coroutine[Any, Any, State[Any]]]:
    """Have a flow end `Cancelled` after a Cancel, and after a Pause wait in the queue until that is over."""

    @functools.wraps(function)
    async def flow(*args: P.args, **kwargs: P.kwargs) -> State[Any]:
        with without_suspension():
            ending = await function(*args, **kwargs)
        state = await _unless_stopped(ending.state)
        if handover := HANDOVER.get():
            handover.ended(replace(ending, state=state))
        return state

    return flow


async def _unless_stopped(ended: State[Any]) -> State[Any]:
    try:
        asked = await _own_state()
    except Exception:  # A run goes on without Prefect's server.
        return ended
    if asked.is_cancelling() or asked.is_cancelled():
        return Cancelled(message=ended.message)
    if asked.is_paused() and asked.state_details.pause_reschedule and deployment.id:
        # The UI promises that the run resumes after the pause, but Prefect would fail it then.
        queued: State[Any] = Scheduled(
            name="Deferred",
            scheduled_time=asked.state_details.pause_timeout,
            message="Paused. A worker resumes this run at its scheduled time.",
        )
        if asked.state_details.pause_timeout:
            async with get_client() as client:
                await client.set_flow_run_state(flow_run.id, queued, force=True)
        raise Pause(state=asked)
    return ended


@contextlib.asynccontextmanager
async def stop_when_told(lease: Lease, grace_s: float | None, *, has_worker: bool) -> AsyncIterator[None]:
    """Stop the lease as soon as the flow run is no longer wanted, or its worker is gone."""

    async def watch(reason: Callable[[], Coroutine[Any, Any, str | None]]) -> None:
        while not (why := await reason()):
            await asyncio.sleep(_POLL_S)
        lease.stop(Deferral(Reason.INTERRUPTED, why), min(grace_s or LONGEST_GRACE_S, LONGEST_GRACE_S))

    reasons = [_unwanted, _orphaned] if has_worker and WORKER_PID in os.environ else [_unwanted]
    watches = [asyncio.create_task(watch(reason)) for reason in reasons]
    try:
        yield
    finally:
        for task in watches:
            task.cancel()
        await asyncio.wait(watches)


async def _orphaned() -> str | None:
    with contextlib.suppress(psutil.Error):
        if int(os.environ[WORKER_PID]) not in [parent.pid for parent in psutil.Process().parents()]:
            return "The run's worker was killed."
    return None


async def _unwanted() -> str | None:
    try:
        state = await _own_state()
    except ObjectNotFound as error:  # A tunnel whose far end sleeps answers 404 too.
        said = error.http_exc.response.text if isinstance(error.http_exc, httpx.HTTPStatusError) else ""
        return "The run was deleted." if "Flow run not found" in said else None
    except httpx.HTTPStatusError as error:
        return "The control plane refuses this run." if error.response.status_code in (401, 403) else None
    except Exception:  # A run goes on without Prefect's server.
        return None
    if not (state.is_paused() or state.is_cancelling() or state.is_cancelled()):
        return None
    return "The run was paused." if state.is_paused() else "The run was cancelled."


async def _own_state() -> State[Any]:
    async with asyncio.timeout(_ANSWER_S), get_client() as client:
        state = (await client.read_flow_run(flow_run.id)).state
    assert state is not None
    return state
