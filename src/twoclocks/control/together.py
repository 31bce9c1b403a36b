"""Running several sweeps side by side in this process: a flow run each, with one lease and one budget."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from twoclocks.calls.caller import Caller
from twoclocks.control.sweeps import run_sweep_flow
from twoclocks.errors import Deferral, Reason
from twoclocks.ledger.store import open_store
from twoclocks.sweep.job import RunResult
from twoclocks.sweep.together import Together
from twoclocks.tasks.local import LocalRun
from twoclocks.tasks.process import process_caller


async def run_together(runs: Sequence[LocalRun], ledger: str | None) -> list[RunResult]:
    """The runs have the same options. If one fails, the others stop in good order before its error is raised."""
    together = Together(run.job.plan.spec.name for run in runs)

    async def run_one(run: LocalRun, caller: Caller) -> RunResult:
        try:
            return await run_sweep_flow(
                replace(run, job=replace(run.job, together=together), caller=caller), ledger
            )
        except Exception as error:
            caller.lease.stop(Deferral(Reason.INTERRUPTED, f"A sweep beside this one failed: {error}"))
            raise
        finally:
            together.stop_waiting_for(run.job.plan.spec.name)

    async with process_caller(open_store(ledger), runs[0].job.options, runs[0]) as caller:
        tasks = [asyncio.create_task(run_one(run, caller)) for run in runs]
        await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]
