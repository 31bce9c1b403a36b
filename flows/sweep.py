"""The sweep flow."""

import contextlib
from dataclasses import replace
from typing import Any

from prefect import flow
from prefect.runtime import flow_run

from twoclocks import PROCESS_START
from twoclocks.probe.host import host_baseline
from twoclocks.process import this_process
from twoclocks.settings.forms import OptionalText
from twoclocks.sweep.engine import run_sweep
from twoclocks.tasks.deployed import deployed_job, sweep_name
from twoclocks.tasks.links import pages_of
from twoclocks.tasks.local import Ending, LocalRun, handed
from twoclocks.tasks.parameters import options_from, with_run_options
from twoclocks.tasks.process import metered, open_ledger
from twoclocks.tasks.steps import FLOW_SETTINGS
from twoclocks.tasks.stopping import stoppable
from twoclocks.tasks.sweep import PrefectSteps, final_state


@flow(name="sweep", flow_run_name=sweep_name, **FLOW_SETTINGS)
@stoppable
@with_run_options
async def sweep(
    name: str,
    new_name: str = "",
    model: str = "",
    limit: int = -1,
    ledger: OptionalText = "",
    **options: Any,
) -> Ending:
    """Start or resume a sweep. Every unit ends with one result, or with a named deferral.

    Its task runs are plan, reconcile, preflight_probe, feasibility_check, one for each unit, and summarizer.

    Args:
        name: A sweep that was submitted or has run before.
        new_name: Run a copy under this name, which calls the model again. {date} becomes today's date.
        model: For the copy: this model in place of the last variant's.
        limit: For the copy: only this many cases. 0 takes them all, and -1 as many as the sweep was given.
        ledger: The ledger's address. Left empty, it is the control plane's.
    """
    store, here = await open_ledger(ledger), handed(LocalRun)
    here = here or LocalRun(
        await deployed_job(store, name, options_from(options), model, limit), PROCESS_START
    )
    job = replace(here.job, flow_run=flow_run.id, host=host_baseline(), process=this_process())
    pages = pages_of(job.plan.spec.name, here.store or store, default_ledger=not ledger)
    async with (
        metered(here.store or store, job.options, here) as caller,
        contextlib.aclosing(PrefectSteps(here.watcher, pages)) as steps,
    ):
        result = await run_sweep(job, caller, steps)
        return Ending(await final_state(result, job.plan.spec, job.options.shard, job.options.shards), result)
