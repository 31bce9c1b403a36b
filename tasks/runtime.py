"""What every flow needs from its process: the ledger, the lease, signals, and states that name a reason."""

import asyncio
import contextlib
import logging
import math
import os
import re
import signal
import textwrap
import threading
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextvars import ContextVar
from typing import Any

from prefect import Flow, task
from prefect.artifacts import acreate_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext
from prefect.states import Failed

from twoclocks import PROCESS_START
from twoclocks.blocks.ledger import deployed_ledger
from twoclocks.calls.caller import Caller, calling
from twoclocks.clock import Clock, Lease, format_time
from twoclocks.control.internals import queued_events
from twoclocks.errors import Deferral, Exit, Reason, TwoclocksError
from twoclocks.ledger.store import Store, open_store
from twoclocks.masking import mask_message
from twoclocks.text import printable

LEASE_ENDS = "TWOCLOCKS_LEASE_ENDS"
"""A worker tells its runs when its own lease ends, on the machine's monotonic clock."""
CALLER: ContextVar[Caller] = ContextVar("caller")
"""Set by `metered`, for the flow's tasks: Prefect walks, copies and shows a task's parameters."""
_FAILED_EXITS = {"Deferred": Exit.UNFINISHED, "Misconfigured": Exit.BAD_INPUT}
_EVENT_BACKLOG = 1500
_EVENT_PATIENCE_S = 10.0

step = task(retries=0, cache_policy=NO_CACHE, persist_result=False)
"""The decorator of a flow's steps. Prefect's default retries apply to any task that does not refuse them."""


async def open_ledger(ledger: str | None) -> Store:
    for name in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(_one_message)
        logging.getLogger(name).addFilter(_without_secrets)
    context = FlowRunContext.get()
    deployed = context and context.flow_run and context.flow_run.deployment_id
    return await deployed_ledger(ledger) if deployed else open_store(ledger)


def _one_message(record: logging.LogRecord) -> bool:
    """In the UI, as on the command line, bad input has no traceback, and a deferral is said once."""
    if record.exc_info and isinstance(error := record.exc_info[1], TwoclocksError):
        record.msg, record.args, record.exc_info = printable(str(error)), (), None
    return not str(record.msg).startswith("Task run failed with state")


def _without_secrets(record: logging.LogRecord) -> bool:
    """The user's code can log to these runs too, and Prefect stores each message with its traceback."""
    with contextlib.suppress(TypeError, ValueError):  # The handler reports arguments that do not fit.
        text = logging.Formatter().format(record)
        if (masked := mask_message(text)) != text:
            record.msg, record.args, record.exc_info, record.exc_text = masked, (), None, None
    return True


@contextlib.asynccontextmanager
async def metered(
    ledger: str | None,
    *,
    lease_s: float | None = None,
    margin_s: float | None = None,
    started: float = PROCESS_START,
    label: str | None = None,
    concurrency: int | None = None,
) -> AsyncIterator[Caller]:
    """A flow's `Caller`, which also holds its store and lease. SIGTERM or Ctrl-C stops that lease."""
    ends = min(started + (lease_s or math.inf), float(os.environ.get(LEASE_ENDS, math.inf)))
    lease = Lease(Clock(), ends, margin_s)
    with _stop_on_signals(lease), _no_log_for_each_task():
        async with calling(await open_ledger(ledger), lease, label=label, concurrency=concurrency) as caller:
            CALLER.set(caller)
            yield caller


@contextlib.contextmanager
def _stop_on_signals(lease: Lease) -> Iterator[None]:
    """The first signal lets calls in flight land. The second ends the process; the ledger needs no clean-up."""
    loop = asyncio.get_running_loop()
    received: list[int] = []

    def handle(number: int, _: object) -> None:
        # A signal to a whole group comes again from the worker, which kills its run when it must.
        if received and LEASE_ENDS not in os.environ:
            os._exit(Exit.UNFINISHED)
        received.append(number)
        why = Deferral(Reason.INTERRUPTED, f"The run was stopped by {signal.Signals(number).name}.")
        loop.call_soon_threadsafe(lease.stop, why)

    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def _no_log_for_each_task() -> Iterator[None]:
    logger = logging.getLogger("prefect.task_runs")
    before = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(before)


class Backlog:
    """Prefect queues its events in memory without bound. Waiting for them bounds that, unless they are stuck."""

    def __init__(self) -> None:
        self._stuck = False

    async def wait(self, lease: Lease) -> None:
        give_up = lease.clock.monotonic() + _EVENT_PATIENCE_S
        while queued_events() > _EVENT_BACKLOG:
            if self._stuck or lease.refusal():
                return
            await asyncio.sleep(0.02)
            self._stuck = self._stuck or lease.clock.monotonic() > give_up
        self._stuck = False


def failed(name: str, message: str) -> State[Any]:
    """Prefect caches any other final state, whatever its name, and returns it as a success."""
    return Failed(name=name, message=printable(mask_message(message)))


def deferred(why: Deferral, subject: str = "") -> State[Any]:
    when = f" Not before {format_time(why.not_before)}." if why.not_before else ""
    name = "LeaseLost" if why.reason == Reason.LEASE_LOST else "Deferred"
    return failed(name, f"{subject}{': ' if subject else ''}{why}{when}")


async def run_here(flow: Flow[..., Any], **parameters: Any) -> State[Any]:
    """Run a flow for a command. A bad end that the flow chose is a result; what stopped it is raised."""
    state: State[Any] = await flow(**parameters, return_state=True)
    if isinstance(error := await state.aresult(raise_on_failure=False), BaseException):
        raise error
    return state


def exit_status(state: State[Any]) -> Exit:
    """A run that crashed or was cancelled is unfinished, like one that was deferred."""
    if state.is_failed():
        return _FAILED_EXITS.get(state.name or "", Exit.FAILED)
    return Exit.DONE if state.is_completed() else Exit.UNFINISHED


def artifact_key(kind: str, name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", f"{kind}-{name}".lower()).strip("-")


async def publish(artifact: Awaitable[object]) -> None:
    """An artifact only repeats the ledger, so a Prefect server that has died must not fail the run."""
    try:
        await artifact
    except Exception as error:
        logging.getLogger("prefect.twoclocks").warning("No artifact was created: %r", error)


async def publish_text(text: str, key: str, description: str) -> None:
    """Indented, so that Markdown shows it as it is."""
    await publish(acreate_markdown_artifact(textwrap.indent(printable(text), "    "), key, description))
