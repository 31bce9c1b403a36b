"""Prefect's own server, inside a process started with `server_environment`."""

import asyncio
from pathlib import Path

import filelock
import prefect
import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from twoclocks.control import internals
from twoclocks.control.busy import repeating_when_busy
from twoclocks.control.environment import prefect_home

_EVENT_PATHS = ("/api/events/in", "/api/events")
_EVENT_BACKLOG = 5000


def prefect_app(*, embedded: bool) -> ASGIApp:
    """Prefect's server on our database, which is made or upgraded first."""
    _migrate(prefect_home())
    return _with_waiting_senders(repeating_when_busy(internals.server_app(embedded=embedded)))


def _with_waiting_senders(app: ASGIApp) -> ASGIApp:
    """Reads no event from a client while the server is far behind, since Prefect drops those past 10,000."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def receive_when_there_is_room() -> Message:
            while internals.unhandled_events() >= _EVENT_BACKLOG:
                await asyncio.sleep(0.01)
            return await receive()

        await app(scope, receive_when_there_is_room if scope.get("path") in _EVENT_PATHS else receive, send)

    return serve


def server_config(app: ASGIApp) -> uvicorn.Config:
    """Compressing each event would cost a sweep's process more than sending it does."""
    return uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        timeout_keep_alive=60,
        timeout_graceful_shutdown=5,
        ws_per_message_deflate=False,
    )


def _migrate(folder: Path) -> None:
    """Two servers that migrate one SQLite file crash, so they take turns."""
    database, stamp, unfinished = (folder / f"prefect.{end}" for end in ("db", "version", "unfinished"))
    with filelock.FileLock(folder / "prefect.lock"):
        if unfinished.exists():  # Its maker was killed, so it has never held a run.
            for part in folder.glob("prefect.db*"):
                part.unlink()
        if not database.exists():
            unfinished.touch()
        elif stamp.exists() and stamp.read_text() == prefect.__version__:
            return
        asyncio.run(internals.upgrade_database())
        stamp.write_text(prefect.__version__)
        unfinished.unlink(missing_ok=True)
