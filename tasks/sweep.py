"""The steps of a sweep. Cases are too large to be parameters, so the steps share them through `LAUNCH`."""

from collections import Counter
from typing import Any

from prefect.artifacts import acreate_markdown_artifact, acreate_table_artifact
from prefect.client.schemas.objects import State
from prefect.logging import get_run_logger
from prefect.runtime import flow_run
from prefect.states import Completed

from twoclocks.blocks.endpoint import resolve
from twoclocks.clock import format_time
from twoclocks.errors import Deferral, Exit, Reason, Superseded
from twoclocks.ledger.parquet import Row, leave_pandas_out
from twoclocks.probe.host import host_baseline
from twoclocks.report import markdown
from twoclocks.report.wording import by_reason, headline, next_steps
from twoclocks.results.summary import exit_status, summarize
from twoclocks.sweep import dispatch as dispatching
from twoclocks.sweep import reconcile as reconciling
from twoclocks.sweep.feasibility import assess
from twoclocks.sweep.launch import LAUNCH
from twoclocks.sweep.plan import Unit, make_plan
from twoclocks.sweep.preflight import preflight
from twoclocks.sweep.rules import Phase
from twoclocks.sweep.run import SUPERSEDED, SweepRun
from twoclocks.sweep.spec import RunOptions, SweepSpec
from twoclocks.tasks import unit as unit_tasks
from twoclocks.tasks.runtime import CALLER, Backlog, artifact_key, deferred, failed, publish, step
from twoclocks.text import count, excerpt, printable

SHOWN_ONE_BY_ONE = 400
"""Past this many units that need no call, Prefect gets one task run for them all."""
_SHOWING_S = 0.03


async def with_blocks(spec: SweepSpec) -> SweepSpec:
    written = spec.endpoints()
    resolved = [await resolve(endpoint) for endpoint in written]
    return spec.with_endpoints(lambda endpoint: resolved[written.index(endpoint)])


@step
async def plan(options: RunOptions) -> None:
    """Check all input, then schedule every unit and claim the sweep."""
    launch = LAUNCH.get()
    made = launch.plan or make_plan(await with_blocks(launch.spec), launch.root, launch.cases)
    if not made.runs_user_code:
        leave_pandas_out()
    run = SweepRun(made, options, CALLER.get())
    await run.open()
    await run.claim(launch.command, flow_run=flow_run.id, host=host_baseline())
    launch.run = run


async def name_lost_leases() -> None:
    """Name what a dead run left open. Each lost unit then gets a task run of its own."""
    await reconcile()
    launch = LAUNCH.get()
    if launch.lost:
        launch.say(f"An earlier run lost its lease with {count(len(launch.lost), 'call')} in flight.")
    for record in launch.lost:
        await unit_tasks.show(record)


@step
async def reconcile() -> None:
    LAUNCH.get().lost = await reconciling.reconcile(unit_tasks.current_run())


@step
async def preflight_probe() -> State[Any] | None:
    launch = LAUNCH.get()
    launch.refusal = await preflight(unit_tasks.current_run())
    return deferred(launch.refusal) if launch.refusal else None


@step
async def feasibility_check() -> State[Any] | None:
    launch, run = LAUNCH.get(), unit_tasks.current_run()
    feasibility = assess(run)
    if not feasibility.fits and not run.plan.spec.runs_partly(run.options):
        launch.refusal = Deferral(Reason.INFEASIBLE, feasibility.explain())
        return deferred(launch.refusal)
    if feasibility.notable:
        launch.say(feasibility.explain())
    return None


async def dispatch() -> None:
    """One task run for each unit. A finished one is submitted too, and comes back `Cached`."""
    launch, run, backlog = LAUNCH.get(), unit_tasks.current_run(), Backlog()

    async def submit(units: list[Unit]) -> None:
        await backlog.wait(run.lease)
        await unit_tasks.submit(units)

    finished = [unit for unit in run.units if run.status(unit).phase is Phase.DONE]
    get_run_logger().info("%s already finished.", count(len(finished), "unit"))
    if launch.refusal:
        refused = await dispatching.defer_all(run, launch.refusal)
    else:
        refused = await dispatching.dispatch(run, submit)
    await run.end(run.lease.stopped.message if run.lease.stopped else "")
    await _show_refused(run, refused)
    if _may_show(run, finished) and run.options.cases_per_task == 1 and not run.lease.refusal():
        for unit in finished:
            await submit([unit])


def _may_show(run: SweepRun, units: list[Any]) -> bool:
    return len(units) <= min(SHOWN_ONE_BY_ONE, (run.lease.ends - run.clock.monotonic()) / _SHOWING_S)


async def _show_refused(run: SweepRun, refused: list[Row]) -> None:
    if needed := [record for record in refused if record["reason"] != Reason.DECIDED]:
        if _may_show(run, needed):
            for record in needed:
                await unit_tasks.show(record)
            return
        reasons = by_reason(Counter(record["reason"] for record in needed))
        message = f"{count(len(needed), 'unit')} were not dispatched: {reasons}. {needed[-1]['message']}"
        await unit_tasks.show_state(f"{count(len(needed), 'unit')} deferred", "Deferred", printable(message))
        table = [
            {
                "case": excerpt(record["case_id"]),
                "variant": record["variant"],
                "reason": str(record["reason"]),
                "not before": format_time(record["not_before"]) if record["not_before"] else "",
            }
            for record in needed[:1000]
        ]
        about = f"The first {len(table):,} of {len(needed):,} deferred units. `twoclocks show --all` lists them all."
        await publish(acreate_table_artifact(table, artifact_key("deferred", run.plan.spec.name), about))


@step
async def summarizer() -> None:
    """Reads the Parquet ledger alone."""
    launch = LAUNCH.get()
    run = unit_tasks.current_run()
    summary = summarize(run.log.files)
    if summary["revision"] != run.revision:
        raise Superseded(
            f"{summary['sweep']} was given another plan while this run worked, so this run has no result. "
            "Its answers are kept. To run both plans, give each its own --name."
        )
    launch.summary = summary
    launch.exit_status = Exit.UNFINISHED if run.superseded else exit_status(summary)
    if not launch.refusal and summary["deferrals"].keys() - {Reason.UNPAIRED} == {Reason.MISCONFIGURED}:
        launch.refusal = Deferral(Reason.MISCONFIGURED, summary["deferrals"][Reason.MISCONFIGURED]["message"])
    if launch.refusal:
        launch.exit_status = Exit.BAD_INPUT
    key = artifact_key("summary", summary["sweep"])
    await publish(
        acreate_markdown_artifact(markdown.render(summary), key, f"The summary of {summary['sweep']}")
    )


def final_state() -> State[Any]:
    """A shard is complete once its own units are."""
    launch = LAUNCH.get()
    assert launch.summary is not None
    steps = [f"{what}: {command}" for what, command in next_steps(launch.summary)]
    message = "\n".join([headline(launch.summary), *([launch.refusal.message] if launch.refusal else steps)])
    run = unit_tasks.current_run()
    if run.superseded:
        return failed("Deferred", SUPERSEDED)
    if launch.summary["complete"]:
        return Completed(message=message)
    if run.options.shards > 1 and not run.unfinished(held=True):
        return Completed(message=f"Shard {run.options.shard} is complete. Others have units left.")
    return failed("Deferred", message)
