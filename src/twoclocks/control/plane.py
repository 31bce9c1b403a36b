"""The control plane's one process: Prefect's server and UI, the ledger's service, and the watch on leases.

Import it only once the environment holds `up_environment`.
"""

import asyncio
import contextlib
import logging
import re
import socket
from collections.abc import Callable, Iterator
from pathlib import Path

import uvicorn
from prefect.client.orchestration import get_client
from starlette.requests import ClientDisconnect
from starlette.routing import Mount, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from twoclocks.control.install import install
from twoclocks.control.internals import events_handled, listen_to_events
from twoclocks.control.server import prefect_app, server_config
from twoclocks.control.taken import TakenRuns
from twoclocks.control.token_gate import TokenGate, token_in
from twoclocks.control.watch import HeartbeatWatch
from twoclocks.errors import TwoclocksError
from twoclocks.ledger.service import RequireSecret, ledger_app
from twoclocks.ledger.store import Store
from twoclocks.replay import FIXED_ROUTES
from twoclocks.signals import on_stop_signal
from twoclocks.view.app import with_view

# Prefect's own links to a run, under /runs, redirect to the UI under /v2.
_PUBLIC = re.compile(r"/(api/health|ui-settings|v2|(v2|runs)/.*|[\w-]+\.(ico|svg))?")
_DRAIN_S = 30.0


def plane_app(store: Store, secret: str) -> tuple[ASGIApp, TokenGate]:
    """With no login, only the health check and the UI's own files answer. A worker's token goes to the gate."""
    prefect = prefect_app(embedded=False)
    gate = TokenGate(prefect, secret)
    ours = [Mount("/ledger", ledger_app(store, secret)), Mount("/replay/v1", routes=FIXED_ROUTES)]
    guarded = RequireSecret(Router(ours, default=prefect, redirect_slashes=False), secret)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            receive = gate.websocket(scope["path"], receive, send)
        elif scope["type"] == "http" and scope["path"] != "/api/health" and (token := token_in(scope)):
            await gate.serve(token, scope, receive, send)
            return
        page = scope.get("method") in ("GET", "HEAD") and _PUBLIC.fullmatch(scope["path"])
        # A browser's websocket cannot send a header, so Prefect asks for the secret in its first message.
        await (prefect if page or scope["type"] != "http" else guarded)(scope, receive, send)

    return with_view(app, store, secret), gate


def _not_a_hang_up(record: logging.LogRecord) -> bool:
    """After a sleep, each request that its sender gave up on would print a traceback."""
    return not (record.exc_info and isinstance(record.exc_info[1], ClientDisconnect))


class _Server(uvicorn.Server):
    """A server that leaves signals to `serve`, which records waiting events first."""

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


async def serve(
    app: ASGIApp,
    gate: TokenGate,
    listener: socket.socket,
    store: Store,
    ready: Callable[[], None],
    *,
    file: Path | None,
    direct: bool,
    lost_after_s: float,
) -> None:
    """Until a stop signal."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for name in ("prefect.server", "uvicorn.error"):
        logging.getLogger(name).addFilter(_not_a_hang_up)
    server = _Server(server_config(app))
    serving = asyncio.create_task(server.serve([listener]))
    with on_stop_signal(lambda *_: loop.call_soon_threadsafe(stop.set)):
        try:
            while not server.started:
                if (await asyncio.wait([serving], timeout=0.02))[0]:
                    raise TwoclocksError("Prefect's server did not start.")
            async with get_client() as client:
                watch = HeartbeatWatch(client, store, lost_after_s)
                listening = listen_to_events(watch.hear)
                await install(client, store, file, direct=direct)
                gate.open(taken := TakenRuns(client, store))
                ready()
                watching = [asyncio.create_task(watch.run()), asyncio.create_task(taken.watch())]
                await stop.wait()
                gate.close()
                for task in watching:
                    task.cancel()
                await asyncio.wait(watching)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(taken.aclose(), _DRAIN_S)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(events_handled(), _DRAIN_S)
            listening.cancel()
        finally:
            server.should_exit = True
            await asyncio.wait([serving], timeout=_DRAIN_S)
