"""The process that a drill's sweeps are forked from, as the drill sees it."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping

from twoclocks.clock import Lease
from twoclocks.drill.legs import Leg
from twoclocks.errors import Deferral, Reason, TwoclocksError

RunLeg = Callable[[Leg], Awaitable[int]]
"""Gives the process's exit status, negative for a signal. Raises `Deferral` if the drill's own lease ends."""


@contextlib.asynccontextmanager
async def hosting(environment: Mapping[str, str], lease: Lease) -> AsyncIterator[RunLeg]:
    """The host and its sweep end when the pipe closes, so they never outlive the drill."""
    pipe = asyncio.subprocess.PIPE
    command = [sys.executable, "-P", "-m", "twoclocks.cli.drill_main"]
    host = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True
    )
    orders, statuses = host.stdin, host.stdout
    assert orders is not None and statuses is not None

    async def run_leg(leg: Leg) -> int:
        orders.write(f"{leg.model_dump_json()}\n".encode())
        ended, stopped = (
            asyncio.create_task(statuses.readline()),
            asyncio.create_task(lease.sleep(lease.usable_s)),
        )
        await asyncio.wait([ended, stopped], return_when=asyncio.FIRST_COMPLETED)
        stopped.cancel()
        if ended.cancel():
            raise lease.stopped or Deferral(Reason.LEASE_ENDING, "The lease ended during the drill.")
        if not ended.result():
            raise TwoclocksError("The process that starts the drill's sweeps has ended.")
        return int(ended.result())

    try:
        yield run_leg
    finally:
        orders.close()
        await host.wait()
