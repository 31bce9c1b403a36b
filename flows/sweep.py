"""The sweep flow."""

from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State

from twoclocks import PROCESS_START
from twoclocks.settings.validation import validated
from twoclocks.sweep.launch import LAUNCH
from twoclocks.sweep.spec import RunOptions
from twoclocks.tasks import sweep as tasks
from twoclocks.tasks.deployed import deployed_launch, sweep_name
from twoclocks.tasks.lost import end_superseded
from twoclocks.tasks.runtime import metered


@flow(name="sweep", flow_run_name=sweep_name, retries=0, persist_result=False)
async def sweep(
    name: str,
    new_name: str = "",
    model: str = "",
    limit: int | None = None,
    lease: str = "",
    partial: bool = False,
    concurrency: int = 0,
    max_attempts: int = 5,
    cases_per_task: int = 1,
    label: str = "",
    reuse: str = "",
    fresh: bool = False,
    replace: bool = False,
    margin: str = "",
    shard: int = 0,
    shards: int = 1,
    ledger: str | None = None,
) -> State[Any]:
    """Start or resume a sweep. Every unit ends with one result, or with a named deferral.

    Args:
        name: A sweep that was submitted or has run before.
        new_name: Run a copy under this name, which calls the model again. {date} becomes today's date.
        model: For the copy: this model in place of the last variant's.
        limit: For the copy: only this many cases. 0 takes them all, and None as many as the sweep has.
        lease: The longest that this run may take, such as 20m. A worker's own lease applies too.
        partial: Run what fits the lease, rather than refuse a sweep that does not.
        concurrency: Calls in flight at each endpoint. With 0, it finds its own.
        max_attempts: How often this run may dispatch one unit.
        cases_per_task: Units in one task run, for endpoints that are faster than Prefect.
        label: A word for this run's charges in `twoclocks spend`.
        reuse: Another sweep, whose answers to identical requests are taken rather than bought.
        fresh: Call again, rather than keep the answers. Asked for again while unfinished, it resumes.
        replace: Take the name from a sweep of other cases.
        margin: Time kept free at the end of the lease. Left empty, it follows the time of a commit.
        shard: Which share of the cases this run takes, from 0.
        shards: How many shares there are.
        ledger: The ledger's address. Left empty, it is the control plane's.
    """
    # The UI's form shows a plain box only for a parameter that cannot be None, so empty stands for that.
    optional = {"lease": lease, "margin": margin, "concurrency": concurrency, "label": label, "reuse": reuse}
    given: dict[str, Any] = {field: value or None for field, value in optional.items()}
    given |= {"partial": partial, "max_attempts": max_attempts, "cases_per_task": cases_per_task}
    given |= {"fresh": fresh, "replace": replace}
    options = validated(RunOptions, given | {"shard": shard, "shards": shards}, "The run's settings")
    launch = LAUNCH.get(None)
    async with metered(
        ledger,
        lease_s=options.lease,
        margin_s=options.margin,
        started=launch.started if launch else PROCESS_START,
        label=options.label,
        concurrency=options.concurrency,
    ) as caller:
        launch = launch or deployed_launch(caller.store, name, model=model, limit=limit, replace=replace)
        token = LAUNCH.set(launch)
        try:
            await tasks.plan(options)
            await end_superseded(launch)
            await tasks.name_lost_leases()
            await tasks.preflight_probe()
            if not launch.refusal:
                await tasks.feasibility_check()
            await tasks.dispatch()
            await tasks.summarizer()
            return tasks.final_state()
        finally:
            LAUNCH.reset(token)
