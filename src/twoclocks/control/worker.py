"""A Prefect process worker with a lease, which outlasts a control plane that sleeps."""

import asyncio
import contextlib
import math
import os
import shlex
import signal
import socket
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx
import psutil
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound
from prefect.workers.process import ProcessJobConfiguration, ProcessWorker, ProcessWorkerResult

from twoclocks.blocks.plane import plane_of_token
from twoclocks.durations import format_duration
from twoclocks.errors import BadInput
from twoclocks.signals import on_stop_signal
from twoclocks.tasks.deployed import POOL, drop_backlog
from twoclocks.tasks.process import LEASE_ENDS
from twoclocks.tasks.stopping import WORKER_PID

POLL_S = 2.0
SHORTEST_RUN_S = (10.0, 60.0)
"""A run needs a quarter of the worker's lease, within these bounds."""
GRACE_S = 10.0
_ANSWER_S = 10.0


class DirectJob(ProcessJobConfiguration):
    """A job that names its command. Without one, Prefect adds a supervising process, which costs memory."""

    def prepare_for_flow_run(self, *args: Any, **kwargs: Any) -> None:
        self.command = self.command or shlex.join([sys.executable, "-m", "prefect.engine"])
        super().prepare_for_flow_run(*args, **kwargs)


class LeasedWorker(ProcessWorker):
    """A worker that takes one run at a time, so that it fits a small machine and shards spread over the pool."""

    job_configuration = DirectJob

    def __init__(self, started: float, lease_s: float, say: Callable[[str], None]) -> None:
        name = f"{socket.gethostname()}-{os.urandom(2).hex()}"
        super().__init__(POOL, name=name, limit=1, prefetch_seconds=POLL_S, create_pool_if_not_found=False)
        self.taken = 0
        self._ends = started + lease_s
        self._last_start = self._ends - min(max(lease_s / 4, SHORTEST_RUN_S[0]), SHORTEST_RUN_S[1])
        self._say = say
        self._signalled = False
        self._stopping = asyncio.Event()

    @classmethod
    def __dispatch_key__(cls) -> str:
        """Prefect's own process worker keeps its place in the registry."""
        return "twoclocks"

    async def work(self) -> None:
        """Until the lease has no room for a run, or a signal comes; then until the last run has ended."""
        loop = asyncio.get_running_loop()
        with on_stop_signal(lambda *_: loop.call_soon_threadsafe(self._stop)):
            await self._work(loop)

    async def _work(self, loop: asyncio.AbstractEventLoop) -> None:
        if self._ends < math.inf:
            loop.call_later(self._last_start - time.monotonic(), self._stopping.set)
            loop.call_later(self._ends - time.monotonic(), self._signal_run, signal.SIGTERM)
            loop.call_later(self._ends + GRACE_S - time.monotonic(), self._signal_run, signal.SIGKILL)
        async with self:
            await self._check_pool()
            left_s = self._ends - time.monotonic()
            lease = f" Its lease ends in {format_duration(left_s)}." if left_s < math.inf else ""
            self._say(f"Worker {self.name} is waiting for runs.{lease}")
            polling = asyncio.create_task(self._poll())
            await asyncio.wait(
                [polling, asyncio.create_task(self._stopping.wait())], return_when="FIRST_COMPLETED"
            )
            polling.cancel()
            while self.limiter.borrowed_tokens:
                await asyncio.sleep(0.1)
            with contextlib.suppress(asyncio.CancelledError):
                await polling
        if not self._signalled:
            self._say("The lease has no room for another run.")

    async def _check_pool(self) -> None:
        """Prefect's worker would wait for it in silence."""
        try:
            await self.client.read_work_pool(POOL)
        except ObjectNotFound:
            raise BadInput(
                f"This Prefect server has no work pool {POOL}. Check PREFECT_API_URL, or run "
                f"`prefect work-pool create {POOL} --type process`."
            ) from None

    async def _poll(self) -> None:
        """Prefect's own loop gives up after some minutes, and at the first 404 from a tunnel."""
        synced, reachable = time.monotonic(), True
        while True:
            raced = False
            try:
                async with asyncio.timeout(_ANSWER_S):  # Prefect's client would back off for a minute.
                    if not reachable or time.monotonic() - synced > self.heartbeat_interval_seconds:
                        await self.sync_with_backend()
                        synced = time.monotonic()
                    raced = await self._take_run()
                if not reachable:
                    self._say("The control plane is back.")
                reachable = True
            except Exception as error:
                if isinstance(error, httpx.HTTPStatusError) and error.response.status_code == 401:
                    self._signal_run(signal.SIGKILL)
                    raise BadInput(
                        "The control plane refuses this worker's login. If its token was revoked, "
                        "`twoclocks token` makes another."
                    ) from None
                if reachable:
                    self._say(
                        f"The control plane cannot be reached ({type(error).__name__}). Waiting for it."
                    )
                reachable = False
            # Another worker may win the run that this one went for, and the next shard should not wait.
            await asyncio.sleep(POLL_S / 8 if raced else POLL_S)

    async def _take_run(self) -> bool:
        """End the runs that a schedule has missed, then try for one of the rest. Return whether it tried."""
        soon = datetime.now(UTC) + timedelta(seconds=POLL_S)
        due = await self.client.get_scheduled_flow_runs_for_work_pool(POOL, scheduled_before=soon)
        if not plane_of_token():  # `up` has done it.
            await drop_backlog(self.client, [entry.flow_run for entry in due])
        return bool(due and time.monotonic() < self._last_start and await self.get_and_submit_flow_runs())

    async def run(
        self, flow_run: FlowRun, configuration: ProcessJobConfiguration, task_status: Any = None
    ) -> ProcessWorkerResult:
        configuration.env[LEASE_ENDS] = str(self._ends)
        configuration.env[WORKER_PID] = str(os.getpid())
        for level in ("HANDLERS_CONSOLE_LEVEL", "INTERNAL_LEVEL"):  # The UI has the run's logs.
            configuration.env.setdefault(f"PREFECT_LOGGING_{level}", "CRITICAL")
        self.taken += 1
        self._say(f"Running {flow_run.name} ({flow_run.id}).")
        result = await super().run(flow_run, configuration, task_status)
        with contextlib.suppress(httpx.HTTPError, ObjectNotFound):
            ended = await self.client.read_flow_run(flow_run.id)
            self._say(f"{ended.state_name}: {(ended.state and ended.state.message) or ended.name}")
        return result

    def _stop(self) -> None:
        """The first signal lets the run's calls land. The second kills it."""
        self._signal_run(signal.SIGKILL if self._signalled else signal.SIGTERM)
        self._signalled = True
        self._stopping.set()

    @staticmethod
    def _signal_run(number: signal.Signals) -> None:
        for child in psutil.Process().children(recursive=number == signal.SIGKILL):
            with contextlib.suppress(psutil.NoSuchProcess):
                child.send_signal(number)
