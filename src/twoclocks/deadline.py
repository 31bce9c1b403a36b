"""A deadline that does not blame a call for the time that this process was frozen."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

_LATE_S = 0.1
_GRACE_TURNS, _TURN_S = 20, 0.05
"""Reading a reply takes several turns of the event loop. Their second fits in the least margin of a lease."""


@contextlib.asynccontextmanager
async def deadline(seconds: float) -> AsyncIterator[None]:
    """Like `asyncio.timeout`, but a process that wakes up after its deadline first reads what has arrived."""
    loop = asyncio.get_running_loop()
    due = loop.time() + seconds

    async def expire() -> None:
        await asyncio.sleep(due - loop.time())
        if loop.time() > due + _LATE_S:
            for _ in range(_GRACE_TURNS):
                await asyncio.sleep(_TURN_S)
        timeout.reschedule(loop.time())

    async with asyncio.timeout(None) as timeout:
        timer = asyncio.create_task(expire())
        try:
            yield
        finally:
            timer.cancel()
