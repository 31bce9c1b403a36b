"""`twoclocks worker`: take runs from a control plane until the lease ends."""

import argparse
import contextlib
import math
import os
import sys

from twoclocks import PROCESS_START
from twoclocks.cli import output
from twoclocks.control.running import control_plane
from twoclocks.control.session import Session
from twoclocks.durations import parse_duration
from twoclocks.errors import BadInput, Exit

SHORTEST_LEASE_S = 15.0


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "url",
        nargs="?",
        metavar="URL",
        help="of `twoclocks up`; default: PREFECT_API_URL, else this machine's",
    )
    add("--lease", metavar="TIME", help="how long this machine may live from now, such as 50m")


def run(args: argparse.Namespace) -> int:
    lease_s = parse_duration(args.lease) if args.lease is not None else math.inf
    if lease_s < SHORTEST_LEASE_S:
        raise BadInput(f"A lease under {SHORTEST_LEASE_S:g}s leaves no time for a run. Write it like 50m.")
    if args.ledger:
        raise BadInput(
            "A worker uses the control plane's ledger, since its own disk may vanish. Drop --ledger."
        )
    session = Session(address=control_plane(args.url))

    async def work() -> int:
        from twoclocks.control.probes import host_changes
        from twoclocks.control.worker import LeasedWorker

        output.say("\n".join(await host_changes()))
        os.environ.update(session.environment())
        worker = LeasedWorker(PROCESS_START, lease_s, output.say)
        await worker.work()
        return worker.taken

    output.skip_exit_handlers()
    with contextlib.redirect_stdout(sys.stderr), session:
        taken = session.run(work)
    if args.json:
        output.emit_json({"runs": taken})
    return Exit.DONE
