"""The process that a drill's sweeps are forked from, as the drill sees it."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping

from twoclocks.calls.lease import Lease
from twoclocks.drill.orders import Orders
from twoclocks.errors import Deferral, Reason, TwoclocksError

RunProcess = Callable[[Orders], Awaitable[int]]
"""Gives the process's exit status, negative for a signal. Raises `Deferral` if the drill's own lease ends."""


@contextlib.asynccontextmanager
async def fork_server(environment: Mapping[str, str], lease: Lease) -> AsyncIterator[RunProcess]:
    """The server and its sweep end when the pipe closes, so they never outlive the drill."""
    pipe = asyncio.subprocess.PIPE
    command = [sys.executable, "-P", "-m", "twoclocks.cli.drill_main"]
    server = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True
    )
    to_server, statuses = server.stdin, server.stdout
    assert to_server is not None and statuses is not None

    async def run_process(orders: Orders) -> int:
        to_server.write(f"{orders.model_dump_json()}\n".encode())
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
        yield run_process
    finally:
        to_server.close()
        await server.wait()
