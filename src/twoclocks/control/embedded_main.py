"""The embedded server's process. It serves the socket that it is handed until its standard input closes.

That pipe closes when the parent ends in any way, SIGKILL too, so the server never outlives it for long.
"""

import asyncio
import os
import socket
import sys
import threading
import time

import uvicorn
from starlette.types import ASGIApp

from twoclocks.collector import collect_rarely
from twoclocks.control.live import LiveRuns

DRAIN_S = 120.0


async def _serve(app: ASGIApp, listener: socket.socket, orphaned: threading.Event) -> None:
    from twoclocks.control.internals import events_handled, listen_to_events
    from twoclocks.control.server import server_config

    live = LiveRuns()
    listening = listen_to_events(live.hear)
    server = uvicorn.Server(server_config(app))
    serving = asyncio.create_task(server.serve([listener]))
    await asyncio.wait(
        [serving, asyncio.create_task(asyncio.to_thread(orphaned.wait))], return_when="FIRST_COMPLETED"
    )
    while server.server_state.tasks:
        await asyncio.sleep(0.01)
    if server.started:
        await events_handled()
        listening.cancel()
        await server.lifespan.shutdown()
        await live.end_orphans(listener.getsockname()[1])
    os._exit(0)


def main() -> None:
    collect_rarely()
    orphaned, serving = threading.Event(), threading.Event()

    def watch_parent() -> None:
        sys.stdin.buffer.read()
        orphaned.set()
        time.sleep(DRAIN_S if serving.is_set() else 0)
        os._exit(0)

    threading.Thread(target=watch_parent, daemon=True).start()
    from twoclocks.control.server import prefect_app

    app = prefect_app(embedded=True)
    serving.set()
    asyncio.run(_serve(app, socket.socket(fileno=int(sys.argv[1])), orphaned))


if __name__ == "__main__":
    main()
