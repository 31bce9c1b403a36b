"""The process that a drill's sweeps are forked from. It runs no sweep itself, so each fork starts with no state.

It reads `Orders`, one to a line, runs the real sweep flow in a fork, and writes that fork's exit status.
"""

import contextlib
import os
import sys
import threading
import traceback

from twoclocks.blocks.endpoint import with_blocks
from twoclocks.blocks.ledger import deployed_ledger
from twoclocks.cli.session import command_session
from twoclocks.control.session import Session
from twoclocks.control.sweeps import run_sweep_flow
from twoclocks.drill.apps import with_drilled_apps
from twoclocks.drill.faults import DrilledStore, DrilledTransport, Killer, die, offline
from twoclocks.drill.orders import Orders
from twoclocks.errors import Exit, TwoclocksError
from twoclocks.ledger.store import open_store
from twoclocks.ledger.sweeps import Origin, sweep_files
from twoclocks.providers.client import Client
from twoclocks.providers.config import Endpoint
from twoclocks.sweep.job import Job
from twoclocks.sweep.plan import make_plan
from twoclocks.sweep.schedule import stored_sweep
from twoclocks.tasks.local import LocalRun


async def _sweep(orders: Orders) -> Exit:
    spec, cases = stored_sweep(sweep_files(open_store(orders.work), orders.source))
    spec, real = spec.model_copy(update={"name": orders.name}), None
    if ledger := orders.real_ledger:
        spec = await with_blocks(spec)
        real = await deployed_ledger(ledger.address) if ledger.deployed else open_store(ledger.address)

    def drilled(endpoint: Endpoint) -> Endpoint:
        return (
            endpoint
            if real
            else offline(endpoint, orders.cap if endpoint.identity in orders.capped else None)
        )

    killer = Killer(orders)
    plan = with_drilled_apps(killer, make_plan(spec.with_endpoints(drilled), orders.root, cases), drilled)
    job = Job(plan, orders.options, Origin(command="twoclocks drill", ledger=None, submitted=False))
    async with contextlib.aclosing(Client()) as client:
        store, transport = (
            DrilledStore(killer, open_store(orders.ledger), real),
            DrilledTransport(killer, client, plan),
        )
        result = await run_sweep_flow(
            LocalRun(job, None, store=store, transport=transport, offline=not real), str(orders.ledger)
        )
    if result.refusal:
        print(result.refusal.message)
    return result.exit_status


def _die_with_drill(commands: int) -> None:
    """Nothing comes while a fork runs, so a read returns only when the drill has gone."""
    os.read(commands, 1)
    die()


def _fork_main(session: Session, orders: Orders) -> int:
    threading.Thread(target=_die_with_drill, args=[os.dup(0)], daemon=True).start()
    with open(os.devnull) as nothing, orders.output_file.open("w") as output:
        for number, file in enumerate((nothing, output, output)):
            os.dup2(file.fileno(), number)
    try:
        with session:  # Leaving it delivers this fork's task runs.
            return session.run(lambda: _sweep(orders))
    except TwoclocksError as error:
        print(error, file=sys.stderr)
        return Exit.BAD_INPUT


def _serve(session: Session) -> None:
    for line in sys.stdin:
        if (fork := os.fork()) == 0:
            status: int = Exit.FAILED
            try:
                status = _fork_main(session, Orders.model_validate_json(line))
            except BaseException:
                traceback.print_exc()
            finally:
                sys.stderr.flush()
                os._exit(status)
        with contextlib.suppress(BrokenPipeError):
            os.write(1, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1]))


def main() -> None:
    with command_session() as session:
        session.connect()
        # Imported once here, and not again by each fork.
        import twoclocks.flows.sweep  # noqa: F401

        _serve(session)
        os._exit(0)


if __name__ == "__main__":
    main()
