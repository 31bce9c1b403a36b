"""`twoclocks plan`: the feasibility check alone. It makes the preflight calls, and schedules nothing."""

import argparse
import math
from typing import TYPE_CHECKING

from twoclocks import PROCESS_START
from twoclocks.cli.output import emit, emit_json
from twoclocks.cli.sweepfile import (
    read_sweep,
    run_arguments,
    run_options,
    sweep_arguments,
    users_output_to_stderr,
)
from twoclocks.errors import BadInput, Deferral, Exit

if TYPE_CHECKING:
    from twoclocks.sweep.feasibility import Feasibility
    from twoclocks.sweep.options import RunOptions
    from twoclocks.sweep.plan import Plan


def arguments(parser: argparse.ArgumentParser) -> None:
    sweep_arguments(parser)
    run_arguments(parser)


def run(args: argparse.Namespace) -> int:
    import asyncio

    from twoclocks.control.sweeps import plan_alone

    options = run_options(args)
    options.check_margin()
    spec, root = read_sweep(args)
    with users_output_to_stderr():
        feasibility, faults = asyncio.run(_assess(plan_alone(spec, root), options, args.ledger))
    # Without these, an endpoint that is down or out of quota would seem to fit any lease.
    warnings = list(
        dict.fromkeys(f"The preflight call got no answer ({f.reason}): {f.message}" for f in faults)
    )
    if args.json:
        emit_json({"sweep": spec.name, **feasibility.as_json(), "warnings": warnings})
    else:
        emit("\n".join([f"{spec.name}: {feasibility.explain()}", *warnings]))
    return Exit.DONE if feasibility.fits or spec.runs_partly(options) else Exit.BAD_INPUT


async def _assess(
    plan: "Plan", options: "RunOptions", ledger: str | None
) -> tuple["Feasibility", list[Deferral]]:
    from twoclocks.calls.caller import calling
    from twoclocks.calls.lease import Lease
    from twoclocks.clock import Clock
    from twoclocks.ledger.store import open_store
    from twoclocks.sweep.feasibility import assess
    from twoclocks.sweep.preflight import misconfigured, preflight
    from twoclocks.sweep.run import SweepRun

    lease = Lease(Clock(), margin_s=options.margin)
    async with calling(
        open_store(ledger), lease, label=options.label, concurrency=options.concurrency
    ) as caller:
        sweep_run = await SweepRun(plan, options, caller).open()
        faults = await preflight(sweep_run)
        if fault := misconfigured(faults):
            raise BadInput(fault.message)
        # The lease is the sweep's, not this command's, so even a short one leaves time for the preflight.
        sweep_run.lease = Lease(lease.clock, PROCESS_START + (options.lease or math.inf), options.margin)
        return assess(sweep_run), faults
