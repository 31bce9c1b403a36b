"""The embedded server's process. `embedded.py` starts it, with the first command's line as its standard input."""

import asyncio
import contextlib
import json
import os
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass

import uvicorn
from starlette.types import ASGIApp

from twoclocks.collector import collect_rarely
from twoclocks.control.embedded import DOOR
from twoclocks.control.live import LiveRuns
from twoclocks.listener import local_url

DRAIN_S = 120.0
_LOOK_S = 1.0


@dataclass(frozen=True)
class _Serving:
    """What the thread that attends to commands needs from a server that has started."""

    record_all: Callable[[], None]
    later_commands: Iterable[socket.socket]


async def _serve(
    app: ASGIApp, listener: socket.socket, later: Iterable[socket.socket], ready: Future[_Serving]
) -> None:
    from twoclocks.control.internals import TaskRunWriter, listen_to_events
    from twoclocks.control.server import server_config

    live, task_runs, loop = LiveRuns(), TaskRunWriter(), asyncio.get_running_loop()
    listening = listen_to_events(live.hear)
    server = uvicorn.Server(server_config(app))

    async def record_all() -> None:
        while not server.started or server.server_state.tasks:
            await asyncio.sleep(0.002)
        await task_runs.flush()
        await live.end_orphans(listener.getsockname()[1])

    ready.set_result(
        _Serving(lambda: asyncio.run_coroutine_threadsafe(record_all(), loop).result(DRAIN_S), later)
    )
    await server.serve([listener])
    listening.cancel()


class _Door:
    """Where a warm server waits for later commands."""

    def __init__(self, door: socket.socket, warm_s: float, greeting: dict[str, object]) -> None:
        self._door, self._warm_s, self._greeting = door, warm_s, json.dumps(greeting).encode()
        self._files = _own_files()
        door.settimeout(_LOOK_S)

    def __iter__(self) -> Iterator[socket.socket]:
        """Their lines, until none comes in time, or the door or the database is deleted or replaced."""
        ends = time.monotonic() + self._warm_s
        while time.monotonic() < ends and self._at_home():
            with contextlib.suppress(TimeoutError, ConnectionError):
                line = self._door.accept()[0]
                if self._at_home():
                    line.sendall(self._greeting)
                    yield line
                    ends = time.monotonic() + self._warm_s

    def _at_home(self) -> bool:
        return bool(self._files) and self._files == _own_files()


def _own_files() -> list[int]:
    with contextlib.suppress(OSError):
        return [os.stat(name).st_ino for name in (DOOR, "prefect.db")]
    return []


def _attend(ready: Future[_Serving]) -> None:
    """Take the commands in turn, and then end the process: at once, if the first leaves while it still starts."""
    try:
        with socket.socket(fileno=sys.stdin.fileno()) as first:
            first.recv(1)
            if not ready.done():
                return
            serving = ready.result()
            serving.record_all()
        for line in serving.later_commands:
            with line:
                with contextlib.suppress(ConnectionError):  # It may have left with the greeting unread.
                    line.recv(1)
                serving.record_all()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def main() -> None:
    collect_rarely()
    kind, warm_s = sys.argv[1], float(sys.argv[2])
    listener, *door = (socket.socket(fileno=int(number)) for number in sys.argv[3:])
    ready = Future[_Serving]()
    threading.Thread(target=_attend, args=[ready], daemon=True).start()
    from twoclocks.control.server import prefect_app

    app = prefect_app(embedded=True)
    secret = os.environ["PREFECT_SERVER_API_AUTH_STRING"]
    greeting = {"kind": kind, "api_url": f"{local_url(listener)}/api", "secret": secret, "pid": os.getpid()}
    asyncio.run(_serve(app, listener, _Door(door[0], warm_s, greeting) if door else (), ready))


if __name__ == "__main__":
    main()
