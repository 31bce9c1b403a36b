"""Prefect's own server, inside a process started with `server_environment`."""

import asyncio
import contextlib
import copy
import gc
import re
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import filelock
import prefect
import uvicorn
from prefect.server.api.server import create_app
from prefect.server.database import provide_database_interface
from prefect.server.events.services import event_persister
from prefect.server.utilities.messaging import Message, MessageHandler
from prefect.server.utilities.messaging.memory import MemoryMessage, Topic
from starlette.types import ASGIApp

from twoclocks.collector import RARELY
from twoclocks.control.busy import patient
from twoclocks.control.environment import prefect_home

_FROM_A_CLIENT = re.compile(r'"prefect.orchestration": ?"client"')
_CLIENT_BACKLOG = 5000
_ROUTINE = {f"prefect.task-run.{state}" for state in ("Pending", "Running", "Completed", "Cached")}
_persister = event_persister.create_handler


class LosslessTopic(Topic):
    """Prefect's in-memory broker drops events once 10,000 are waiting. This one makes the sender wait."""

    listener: Callable[[str, str], None] | None = None
    """Is told each event's name and JSON as it arrives."""

    async def publish(self, message: MemoryMessage) -> None:
        data = message.data if isinstance(message.data, str) else message.data.decode()
        if self.listener:
            self.listener(message.attributes.get("event", ""), data)
        # The server sends some events of its own while it holds the database's lock, which the consumers need
        # in order to make room. So only a client's task runs wait, and they leave most of each queue free.
        if _FROM_A_CLIENT.search(data):
            while any(s._queue.qsize() >= _CLIENT_BACKLOG for s in self._subscriptions):
                await asyncio.sleep(0.01)
        for subscription in list(self._subscriptions):
            await subscription.deliver(copy.copy(message))

    async def handled(self) -> None:
        """Return once every consumer is waiting for a new event."""
        while any(s._queue.qsize() or len(s._queue._getters) < 2 for s in self._subscriptions):  # type: ignore[attr-defined]
            await asyncio.sleep(0.01)


EVENTS = LosslessTopic("events")


@contextlib.asynccontextmanager
async def _sparing_persister(**settings: Any) -> AsyncIterator[MessageHandler]:
    """A task run's routine states are in its history. A second copy in the event feed would triple its size."""
    async with _persister(**settings) as persist:

        async def handle(message: Message) -> None:
            if message.attributes.get("event") not in _ROUTINE:
                await persist(message)

        yield handle


def prefect_app(*, embedded: bool) -> ASGIApp:
    """An embedded server has no UI, and runs no scheduler."""
    _migrate(prefect_home())
    Topic._topics[EVENTS.name] = EVENTS
    event_persister.create_handler = _sparing_persister  # type: ignore[assignment]
    app = create_app(ephemeral=embedded, final=True)
    gc.freeze()
    gc.set_threshold(*RARELY)  # Thousands of events wait in memory, and each collection walks them.
    return patient(app)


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
        asyncio.run(_upgrade())
        stamp.write_text(prefect.__version__)
        unfinished.unlink(missing_ok=True)


async def _upgrade() -> None:
    database = provide_database_interface()
    await database.create_db()
    await (await database.engine()).dispose()
