"""A deadline that does not blame a call for the time that this process was frozen."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

_LATE_S = 0.1
_GRACE_STEPS, _STEP_S = 20, 0.05
"""A process that has just woken is busy, so its grace comes in steps. Their second fits in a lease's least margin."""


@contextlib.asynccontextmanager
async def deadline(seconds: float) -> AsyncIterator[None]:
    """Like `asyncio.timeout`, but a process that wakes up after its deadline first reads what has arrived."""
    loop = asyncio.get_running_loop()
    due = loop.time() + seconds
    timer: asyncio.TimerHandle

    def expire(steps_left: int) -> None:
        nonlocal timer
        if steps_left and loop.time() > due + _LATE_S:
            timer = loop.call_later(_STEP_S, expire, steps_left - 1)
        else:
            timeout.reschedule(loop.time())

    async with asyncio.timeout(None) as timeout:
        timer = loop.call_at(due, expire, _GRACE_STEPS)
        try:
            yield
        finally:
            timer.cancel()
