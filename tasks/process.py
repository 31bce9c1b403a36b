"""What every flow needs from its process: the ledger, the lease, signals and quiet logs."""

import asyncio
import contextlib
import logging
import math
import os
import signal
from collections.abc import AsyncIterator, Iterator

from prefect.context import FlowRunContext

from twoclocks import PROCESS_START
from twoclocks.blocks.ledger import deployed_ledger
from twoclocks.blocks.plane import run_link
from twoclocks.calls.caller import Caller, calling
from twoclocks.calls.lease import Lease
from twoclocks.clock import Clock
from twoclocks.errors import Deferral, Exit, Reason, TwoclocksError
from twoclocks.ledger.store import Store, open_store
from twoclocks.masking import mask_message
from twoclocks.signals import on_stop_signal
from twoclocks.sweep.options import RunOptions
from twoclocks.tasks.local import LocalRun
from twoclocks.tasks.stopping import stop_when_told
from twoclocks.text import printable

LEASE_ENDS = "TWOCLOCKS_LEASE_ENDS"
"""A worker tells its runs when its own lease ends, on the machine's monotonic clock."""


async def open_ledger(ledger: str | None) -> Store:
    """The ledger of the current flow run. Every flow begins here, so this also sets up its logs."""
    for name in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(_one_message)
        logging.getLogger(name).addFilter(_without_secrets)
    context = FlowRunContext.get()
    deployed = context and context.flow_run and context.flow_run.deployment_id
    if deployed and (link := run_link()):
        await asyncio.to_thread(link.ask, "start")
    return await deployed_ledger(ledger) if deployed else open_store(ledger)


def _one_message(record: logging.LogRecord) -> bool:
    """In the UI, bad input has no traceback, a deferral is said once, and a throttle warns."""
    if record.exc_info and isinstance(error := record.exc_info[1], TwoclocksError):
        record.msg, record.args, record.exc_info = printable(str(error)), (), None
    if str(record.msg).startswith("Finished in state Throttled("):
        record.levelno, record.levelname = logging.WARNING, "WARNING"
    return not str(record.msg).startswith("Task run failed with state")


def _without_secrets(record: logging.LogRecord) -> bool:
    """The user's code can log to these runs too, and Prefect stores each message with its traceback."""
    with contextlib.suppress(TypeError, ValueError):  # The handler reports arguments that do not fit.
        text = logging.Formatter().format(record)
        if (masked := mask_message(text)) != text:
            record.msg, record.args, record.exc_info, record.exc_text = masked, (), None, None
    return True


@contextlib.asynccontextmanager
async def metered(store: Store, options: RunOptions, local: LocalRun | None = None) -> AsyncIterator[Caller]:
    """A flow's `Caller`, which stops when the flow run is no longer wanted."""
    shared = local.caller if local else None
    async with (
        contextlib.nullcontext(shared) if shared else process_caller(store, options, local) as caller,
        stop_when_told(caller.lease, options.grace, has_worker=LEASE_ENDS in os.environ),
    ):
        yield caller


@contextlib.asynccontextmanager
async def process_caller(store: Store, options: RunOptions, local: LocalRun | None) -> AsyncIterator[Caller]:
    """A `Caller` whose lease ends at a stop signal. Unless `local` says otherwise, it began with the process."""
    clock = Clock()
    started, transport = (local.started, local.transport) if local else (PROCESS_START, None)
    ends = (started or clock.monotonic()) + (options.lease or math.inf)
    lease = Lease(clock, min(ends, float(os.environ.get(LEASE_ENDS, math.inf))), options.margin)
    link = None if local and local.offline else run_link()
    with _stop_on_signals(lease, options.grace), _no_log_for_each_task():
        async with calling(
            store, lease, transport=transport, label=options.label, concurrency=options.concurrency, link=link
        ) as caller:
            yield caller


def _stop_on_signals(lease: Lease, grace_s: float | None) -> contextlib.AbstractContextManager[None]:
    """The first signal lets calls in flight land. The second ends the process; the ledger needs no clean-up."""
    loop = asyncio.get_running_loop()

    def stop(received: signal.Signals, again: bool) -> None:
        # A signal to a whole group comes again from the worker, which kills its run when it must.
        if again and LEASE_ENDS not in os.environ:
            os._exit(Exit.UNFINISHED)
        why = Deferral(Reason.INTERRUPTED, f"The run was stopped by {received.name}.")
        loop.call_soon_threadsafe(lease.stop, why, grace_s)

    return on_stop_signal(stop)


@contextlib.contextmanager
def _no_log_for_each_task() -> Iterator[None]:
    logger = logging.getLogger("prefect.task_runs")
    before = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(before)
