"""`twoclocks plan`: the feasibility check alone, and the cost. It makes the preflight calls, and schedules nothing."""

import argparse
import asyncio
import math

from twoclocks import PROCESS_START
from twoclocks.cli.output import emit_result
from twoclocks.cli.sweepfile import (
    read_sweep,
    run_arguments,
    run_options,
    sweep_arguments,
    users_output_to_stderr,
)
from twoclocks.clock import Clock
from twoclocks.errors import BadInput, Exit
from twoclocks.ledger.store import open_store


def arguments(parser: argparse.ArgumentParser) -> None:
    sweep_arguments(parser)
    run_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from twoclocks.calls.caller import calling
    from twoclocks.calls.lease import Lease
    from twoclocks.control.sweeps import plan_alone
    from twoclocks.results.saved import saved_or_new_summary
    from twoclocks.sweep.detectable import detectable
    from twoclocks.sweep.estimate import Estimate, estimate_cost
    from twoclocks.sweep.feasibility import Feasibility, assess
    from twoclocks.sweep.preflight import preflight
    from twoclocks.sweep.run import SweepRun

    options = run_options(args)
    options.check_margin()
    spec, root = read_sweep(args)

    async def measure() -> tuple[Feasibility, Estimate, list[str]]:
        store, lease = open_store(args.ledger), Lease(Clock(), margin_s=options.margin)
        async with calling(store, lease, label=options.label, concurrency=options.concurrency) as caller:
            sweep_run = await SweepRun(plan, options, caller).open()
            preflights = await preflight(sweep_run)
            if fault := preflights.misconfigured:
                raise BadInput(fault.message)
            # The lease is the sweep's, not this command's, so even a short one leaves time for the preflight.
            sweep_run.lease = Lease(lease.clock, PROCESS_START + (options.lease or math.inf), options.margin)
            so_far = saved_or_new_summary(sweep_run.log.files)["variants"] if sweep_run.state.plan else {}
            return (
                assess(sweep_run),
                estimate_cost(sweep_run, so_far),
                [*preflights.warnings(), *sweep_run.apps.outside_the_limits()],
            )

    with users_output_to_stderr():
        plan = plan_alone(spec, root, open_store(args.ledger))
        feasibility, cost, warnings = asyncio.run(measure())
    reach = detectable(plan)
    result = {
        "sweep": spec.name,
        **feasibility.as_json(),
        **reach.as_json(),
        **cost.as_json(),
        "warnings": warnings,
    }
    emit_result(
        args.json,
        result,
        "\n".join([f"{spec.name}: {feasibility.explain()}", *cost.explain(), *reach.explain(), *warnings]),
    )
    return Exit.DONE if feasibility.fits or spec.runs_partly(options) else Exit.BAD_INPUT
