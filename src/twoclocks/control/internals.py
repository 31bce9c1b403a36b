"""Every use of Prefect's private names and server modules. tests/flow/test_internals.py checks each one.

Every flow imports this module, so the slow parts of Prefect are imported by the functions that need them.
"""

import asyncio
import concurrent.futures
import contextlib
import math
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

from prefect._flow_run_suspension import FlowRunSuspensionRequest
from prefect._internal.result_records import ResultRecord, ResultRecordMetadata
from prefect.client.orchestration import PrefectClient, SyncPrefectClient
from prefect.context import AsyncClientContext, FlowRunContext, SyncClientContext
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.serializers import JSONSerializer
from rich.console import Console
from starlette.types import ASGIApp

INTERNAL_LOGGER = "prefect._internal"
"""The logger of Prefect's background threads, which has a console handler of its own."""
Entry = dict[str, Any]

# In a process that runs flows.


@contextlib.asynccontextmanager
async def sharing(client: PrefectClient, blocking: SyncPrefectClient) -> AsyncIterator[None]:
    """Inside, flows and `get_client()` use these clients."""
    # The constructors take settings and no client, and `get_client()` passes over a context that has settings.
    async with AsyncClientContext.model_construct(client=client):
        with SyncClientContext.model_construct(client=blocking):
            yield


def queued_events() -> int:
    """The number of events that this process has not yet sent to its Prefect server."""
    return int(EventsWorker.instance()._queue.qsize())


def send_queued(seconds_left: Callable[[], float], server_answers: Callable[[], bool] = lambda: True) -> bool:
    """Send this process's queued events and logs. Return False if time runs out or they stop moving.

    Unless time has run out they are then dropped, since Prefect would keep the process from exiting.
    """
    workers = list(EventsWorker._instances.values())  # type: ignore[misc]  # Those of logs too.
    queues = [worker._queue for worker in workers]
    senders = [worker._task for worker in workers if worker._task]
    pending: set[concurrent.futures.Future[bool]] = set()
    for service in (EventsWorker, APILogWorker):
        pending |= service.drain_all(timeout=0, at_exit=False).not_done  # type: ignore[union-attr]
    before = math.inf
    # With its server gone, Prefect still takes an event from the queue every few seconds, and drops it.
    while pending and (waiting := sum(queue.qsize() for queue in queues)) < before - 10:
        before, look_again = waiting, time.monotonic() + 10.0
        while pending and time.monotonic() < look_again:
            pending = concurrent.futures.wait(pending, 0.1).not_done
            if pending and not seconds_left():
                return False
            if pending and not server_answers():
                _cancel(senders, pending)
                return False
    if pending:
        _cancel(senders, pending)
    return not pending


def _cancel(senders: list[asyncio.Task[None]], pending: set[concurrent.futures.Future[bool]]) -> None:
    """More than once, since a cancelled sender waits for the server again as it closes its connection."""
    for _ in range(20):
        for task in senders:
            task.get_loop().call_soon_threadsafe(task.cancel)
        if not concurrent.futures.wait(pending, 0.05).not_done:
            return


def without_suspension() -> contextlib.AbstractContextManager[object]:
    """The current flow run's context, in which a Pause does not raise at the start or end of each task run."""
    context = FlowRunContext.get()
    assert context is not None
    return context.model_copy(update={"flow_run_suspension_request": FlowRunSuspensionRequest()})


def cached_result(key: str, value: Any) -> bytes:
    """What Prefect expects to read from result storage for a task that returned `value`."""
    metadata = ResultRecordMetadata(storage_key=key, serializer=JSONSerializer())
    return ResultRecord(result=value, metadata=metadata).serialize()


# In `twoclocks up`, as the two halves of `prefect deploy`.


def read_deployments(file: Path, console: Console) -> tuple[list[Entry], Entry]:
    """The deployments of a prefect.yaml, and its build, push and pull steps."""
    from prefect.cli.deploy._config import _load_deploy_configs_and_actions

    return _load_deploy_configs_and_actions(file, console=console)


async def write_deployment(client: PrefectClient, entry: Entry, steps: Entry, console: Console) -> None:
    from prefect.cli.deploy._core import _run_single_deploy

    await _run_single_deploy(entry, steps, client=client, console=console, is_interactive=lambda: False)


# In a server's process.


def server_app(*, embedded: bool) -> ASGIApp:
    """Prefect's server. An embedded one has no UI, and runs no scheduler."""
    from prefect.server.api.server import create_app

    return create_app(ephemeral=embedded, final=True)


async def upgrade_database() -> None:
    from prefect.server.database import provide_database_interface

    database = provide_database_interface()
    await database.create_db()
    await (await database.engine()).dispose()


def listen_to_events(listener: Callable[[str, str], None]) -> asyncio.Task[None]:
    """Tell `listener` the name and JSON of each event from now on, until the returned task is cancelled."""
    from prefect.server.utilities.messaging import create_consumer

    async def handle(message: Any) -> None:
        listener(message.attributes["event"], message.data.decode())

    return asyncio.create_task(create_consumer("events").run(handle))


class TaskRunWriter:
    """Prefect's recorder of task runs. It writes a part batch when it stops, so `flush` stops and restarts it."""

    def __init__(self) -> None:
        from prefect.server.utilities.messaging import create_consumer

        self._events = create_consumer("events")
        self._writing = asyncio.create_task(self._write())

    async def _write(self) -> None:
        from prefect.server.services.task_run_recorder import TaskRunRecorder, consumer

        settings: Any = TaskRunRecorder.service_settings()
        async with consumer(settings.batch_size, int(settings.flush_interval)) as handle:
            self._reading = asyncio.create_task(self._events.run(handle))
            await asyncio.wait([self._reading])

    async def flush(self) -> None:
        """Return once every task run that the server has heard of is in the database."""
        await events_handled()
        self._reading.cancel()
        await self._writing
        self._writing = asyncio.create_task(self._write())


def unhandled_events() -> int:
    """The length of the longest queue among the server's consumers of events."""
    return max((queue.qsize() for queue in _event_queues()), default=0)


async def events_handled() -> None:
    """Return once every consumer is idle: its queue is empty, and both of its readers wait there."""
    while any(queue.qsize() or len(queue._getters) < 2 for queue in _event_queues()):
        await asyncio.sleep(0.01)


def _event_queues() -> list[Any]:
    from prefect.server.utilities.messaging.memory import Topic

    return [subscription._queue for subscription in Topic.by_name("events")._subscriptions]
