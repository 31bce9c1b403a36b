"""`twoclocks up` listening for heartbeats, so that a worker that dies with no warning is found."""

import asyncio
import logging
import re
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from prefect.client.orchestration import PrefectClient
from prefect.events import Event, Resource
from prefect.events.clients import get_events_client

from twoclocks.control.live import embedded_runs
from twoclocks.ledger.store import Store
from twoclocks.tasks.deployed import drop_backlog
from twoclocks.tasks.lost import (
    HEARTBEAT_MISSED,
    OPEN_STATES,
    STOP_TAKES_S,
    close_crashed_runs,
    close_stopped_runs,
    our_runs,
)

_FLOW_RUN = re.compile(r"prefect\.flow-run\.([0-9a-f-]{36})")
_TICK_S, _ASLEEP_S, _ROUND_S = 1.0, 5.0, 60.0
_START_S = 90.0
"""A run sends nothing until its process has started and its pull steps are done."""


def _not_of_a_deleted_run(record: logging.LogRecord) -> bool:
    """A run that is deleted takes a moment to stop, and each of its last events would print a warning."""
    return not re.match(r"Dropping event .* flow run \S+ does not exist", record.getMessage())


class HeartbeatWatch:
    """A watch for silent runs. Silence is timed on this machine's clock, and only while it is awake."""

    def __init__(self, client: PrefectClient, store: Store, lost_after_s: float) -> None:
        self._client = client
        self._store = store
        self._lost_after_s = lost_after_s
        self._heard: dict[str, float] = {}
        self._awake_since = time.monotonic()
        self._ticked = time.time()
        self._next_round = 0.0

    def hear(self, event: str, data: str) -> None:
        """Any event of a run is a sign of life."""
        if found := _FLOW_RUN.search(data):
            self._heard[found[1]] = time.monotonic()
        if event == "prefect.flow-run.Crashed":  # Its last task runs are still being recorded.
            self._next_round = min(self._next_round, time.monotonic() + 2)

    async def run(self) -> None:
        logging.getLogger("prefect.server.services.task_run_recorder").addFilter(_not_of_a_deleted_run)
        async with asyncio.TaskGroup() as group:
            group.create_task(self._every(_TICK_S, self._round))
            group.create_task(self._every(self._lost_after_s / 12, self._find_silent))
            group.create_task(self._every(self._lost_after_s / 12, self._close_stopped))
            await self._notice_sleep()

    async def _notice_sleep(self) -> None:
        while True:
            self._ticked = time.time()  # The monotonic clock stands still while a laptop sleeps.
            await asyncio.sleep(_TICK_S)
            self._allow_for_sleep()

    def _allow_for_sleep(self) -> None:
        if time.time() - self._ticked > _ASLEEP_S:
            self._awake_since = time.monotonic()

    @staticmethod
    async def _every(seconds: float, work: Callable[[], Awaitable[None]]) -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                await work()
            except Exception as error:
                logging.getLogger("prefect.twoclocks").warning(
                    "The watch on leases will try again: %r", error
                )

    async def _find_silent(self) -> None:
        runs = await our_runs(self._client, *OPEN_STATES)
        elsewhere = embedded_runs(alive=True)
        self._allow_for_sleep()
        now = time.monotonic()
        self._heard = {str(r.id): self._heard.get(str(r.id), now) for r in runs if r.id not in elsewhere}
        starting = {str(run.id) for run in runs if not run.start_time}
        for run, heard in list(self._heard.items()):
            patience_s = max(self._lost_after_s, _START_S if run in starting else 0)
            if now - max(heard, self._awake_since) > patience_s:
                resource = Resource({"prefect.resource.id": f"prefect.flow-run.{run}"})
                async with get_events_client() as events:
                    await events.emit(Event(event=HEARTBEAT_MISSED, resource=resource))

    async def _close_stopped(self) -> None:
        self._allow_for_sleep()
        if time.monotonic() - self._awake_since > STOP_TAKES_S:
            await close_stopped_runs(self._client, self._store)

    async def _round(self) -> None:
        if time.monotonic() >= self._next_round:
            self._next_round = time.monotonic() + _ROUND_S
            late = await our_runs(
                self._client, "SCHEDULED", expected_start_time={"before_": datetime.now(UTC)}
            )
            await drop_backlog(self._client, late)
            await close_crashed_runs(self._client, self._store)
