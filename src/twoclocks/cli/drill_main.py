"""The process that a drill's sweeps are forked from. It runs no sweep itself, so each fork starts with no state.

It reads one `Leg` a line, runs the real sweep flow in a fork, and writes that fork's exit status.
"""

import asyncio
import contextlib
import importlib
import os
import sys
import threading
import time
import traceback
from collections.abc import AsyncIterator
from typing import Any

from twoclocks.blocks.ledger import deployed_ledger
from twoclocks.calls.caller import Caller, calling
from twoclocks.cli.session import command_session
from twoclocks.clock import Lease
from twoclocks.control.session import Session
from twoclocks.control.sweeps import run_sweep_flow
from twoclocks.drill.legs import Leg
from twoclocks.drill.rig import UNIT, Rig, SharedSpend, die, offline
from twoclocks.errors import Exit, TwoclocksError
from twoclocks.ledger.parquet import Row
from twoclocks.ledger.store import Store, open_store
from twoclocks.ledger.sweeps import sweep_files
from twoclocks.sweep.launch import Launch
from twoclocks.sweep.plan import Unit, make_plan
from twoclocks.sweep.run import SweepRun
from twoclocks.sweep.schedule import stored_sweep
from twoclocks.sweep.settle import settle
from twoclocks.tasks import runtime
from twoclocks.tasks import unit as unit_tasks
from twoclocks.tasks.sweep import with_blocks

_NEEDED_LATER = (
    *("prefect.flow_engine", "prefect.task_engine", "prefect.utilities.visualization", "fastapi", "httpcore"),
    "anyio._backends._asyncio",
    *("twoclocks.flows.sweep", "twoclocks.providers.client", "twoclocks.scoring.exact"),
)


def _install(rig: Rig, real: Store | None, started: float) -> None:
    """The only two changes to the sweep's code, and they last as long as this fork."""

    @contextlib.asynccontextmanager
    async def rigged(store: Store, lease: Lease, **options: Any) -> AsyncIterator[Caller]:
        lease.ends += time.monotonic() - started  # Or a short lease would be over before the flow began.
        async with calling(SharedSpend(store, real) if real else store, lease, **options) as caller:
            rig.client, caller.transport = caller.transport, rig
            yield caller

    async def marked(run: SweepRun, unit: Unit) -> Row:
        UNIT.set(unit)
        return await settle(run, unit)

    vars(runtime)["calling"], vars(unit_tasks)["settle"] = rigged, marked


async def _sweep(leg: Leg) -> Exit:
    spec, cases = stored_sweep(sweep_files(open_store(leg.work), leg.source))
    spec, real = spec.model_copy(update={"name": leg.name}), None
    if ledger := leg.real_ledger:
        spec = await with_blocks(spec)
        real = await deployed_ledger(ledger.address) if ledger.deployed else open_store(ledger.address)
    else:
        spec = spec.with_endpoints(lambda endpoint: offline(endpoint, leg.cap))
    plan = make_plan(spec, leg.root, cases)
    launch = Launch(spec, leg.root, "twoclocks drill", time.monotonic(), plan=plan)
    _install(Rig(leg, plan), real, launch.started)
    await run_sweep_flow(launch, leg.options, str(leg.ledger))
    if launch.refusal:
        print(launch.refusal.message)
    return launch.exit_status


def _die_with_drill(orders: int) -> None:
    """No order comes while a fork runs, so a read returns only when the drill has gone."""
    os.read(orders, 1)
    die()


def _fork_main(session: Session, leg: Leg) -> int:
    threading.Thread(target=_die_with_drill, args=[os.dup(0)], daemon=True).start()
    with open(os.devnull) as nothing, leg.output_file.open("w") as output:
        for number, file in enumerate((nothing, output, output)):
            os.dup2(file.fileno(), number)
    os.chdir(leg.folder)
    try:
        with session:  # Leaving it delivers this fork's task runs.
            return session.run(lambda: _sweep(leg))
    except TwoclocksError as error:
        print(error, file=sys.stderr)
        return Exit.BAD_INPUT


def _serve(session: Session) -> None:
    for line in sys.stdin:
        if (fork := os.fork()) == 0:
            status: int = Exit.FAILED
            try:
                status = _fork_main(session, Leg.model_validate_json(line))
            except BaseException:
                traceback.print_exc()
            finally:
                sys.stderr.flush()
                os._exit(status)
        with contextlib.suppress(BrokenPipeError):
            os.write(1, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1]))


def main() -> None:
    with command_session() as session:
        for name in _NEEDED_LATER:
            with contextlib.suppress(ImportError):  # They only save each fork the time.
                importlib.import_module(name)
        session.run(lambda: asyncio.sleep(0))  # Prefect's settings are slow to build too.
        _serve(session)
        os._exit(0)


if __name__ == "__main__":
    main()
