"""`twoclocks plan`: the feasibility check alone. It makes the preflight calls, and schedules nothing."""

import argparse
import math
from typing import TYPE_CHECKING

from twoclocks import PROCESS_START
from twoclocks.cli.output import emit, emit_json
from twoclocks.cli.sweepfile import read_sweep, run_arguments, run_options, sweep_arguments
from twoclocks.errors import BadInput, Exit

if TYPE_CHECKING:
    from twoclocks.sweep.feasibility import Feasibility
    from twoclocks.sweep.plan import Plan
    from twoclocks.sweep.spec import RunOptions


def arguments(parser: argparse.ArgumentParser) -> None:
    sweep_arguments(parser)
    run_arguments(parser)


def run(args: argparse.Namespace) -> int:
    import asyncio

    from twoclocks.control.sweeps import resolved
    from twoclocks.sweep.plan import make_plan

    options = run_options(args)
    spec, root = read_sweep(args)
    feasibility = asyncio.run(_assess(make_plan(resolved(spec), root), options, args.ledger))
    if args.json:
        emit_json({"sweep": spec.name, **feasibility.as_json()})
    else:
        emit(f"{spec.name}: {feasibility.explain()}")
    return Exit.DONE if feasibility.fits or spec.runs_partly(options) else Exit.BAD_INPUT


async def _assess(plan: "Plan", options: "RunOptions", ledger: str | None) -> "Feasibility":
    from twoclocks.budget.caller import calling
    from twoclocks.clock import Clock, Lease
    from twoclocks.ledger.store import open_store
    from twoclocks.sweep.feasibility import assess
    from twoclocks.sweep.preflight import preflight
    from twoclocks.sweep.run import SweepRun

    lease = Lease(Clock(), margin_s=options.margin)
    async with calling(
        open_store(ledger), lease, label=options.label, concurrency=options.concurrency
    ) as caller:
        sweep_run = SweepRun(plan, options, caller)
        await sweep_run.open()
        if fault := await preflight(sweep_run):
            raise BadInput(fault.message)
        # The lease is the sweep's, not this command's, so even a short one leaves time for the preflight.
        sweep_run.lease = Lease(lease.clock, PROCESS_START + (options.lease or math.inf), options.margin)
        return assess(sweep_run)
