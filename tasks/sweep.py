"""The engine's steps as Prefect task runs, with their states and artifacts."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from prefect.artifacts import acreate_markdown_artifact, acreate_table_artifact
from prefect.client.schemas.objects import State
from prefect.logging import get_run_logger
from prefect.states import Completed

from twoclocks.control.internals import queued_events
from twoclocks.durations import format_time
from twoclocks.errors import Reason
from twoclocks.ledger.sweeps import DeferredRecord, unit_name
from twoclocks.report import markdown
from twoclocks.report.wording import by_reason, failures, headline, next_steps
from twoclocks.sweep.attempt import Attempt, Outcome, attempt_units
from twoclocks.sweep.engine import Steps
from twoclocks.sweep.job import RunResult
from twoclocks.sweep.plan import Unit
from twoclocks.sweep.run import SUPERSEDED, SweepRun
from twoclocks.tasks.artifacts import artifact_key, publish
from twoclocks.tasks.local import Watcher
from twoclocks.tasks.lost import end_superseded
from twoclocks.tasks.steps import failed, run_task
from twoclocks.tasks.unit import failed_state, show_failed, unit_task
from twoclocks.text import count, excerpt

SHOWN_ONE_BY_ONE = 400
"""Past this many units that need no call, Prefect gets one task run for them all."""
_SHOWING_S = 0.03
_EVENT_BACKLOG = 300
_EVENT_PATIENCE_S = 10.0

T = TypeVar("T")


class PrefectSteps(Steps):
    """Runs each step, and each unit's attempt, as a task run of the current flow run."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._following: asyncio.Task[None] | None = None
        self._events_stuck = False

    async def run(self, name: str, step: Callable[[], Awaitable[T]]) -> T:
        return await run_task(name, step)

    def say(self, text: str) -> None:
        self._watcher.say(text)

    async def claimed(self, run: SweepRun) -> None:
        self._unit_task = unit_task(run.state)
        self._following = asyncio.create_task(self._watcher.follow(run))
        await end_superseded(run)

    async def aclose(self) -> None:
        if self._following:
            self._following.cancel()
            await asyncio.wait([self._following])

    async def attempt(self, run: SweepRun, units: list[Unit]) -> None:
        """One unit is a task run with its cache key. In a group, only a deferral or an error gets its own."""
        await self._wait_for_events(run)
        first = units[0]
        name = unit_name(first.case.id, first.variant, first.repeat)
        if len(units) == 1:
            await self._unit_task(first.key, name, lambda: Attempt(run, first).make())
            return
        title = f"{name} and {len(units) - 1} more"
        for outcome in await run_task("units", lambda: attempt_units(run, units), title=title):
            await _show(outcome)

    async def _wait_for_events(self, run: SweepRun) -> None:
        """Prefect queues its events in memory without bound. Waiting for them bounds that, unless they are stuck."""
        give_up = run.clock.monotonic() + _EVENT_PATIENCE_S
        while queued_events() > _EVENT_BACKLOG:
            if self._events_stuck or run.lease.refusal():
                return
            await asyncio.sleep(0.02)
            self._events_stuck = self._events_stuck or run.clock.monotonic() > give_up
        self._events_stuck = False

    async def show_deferred(self, run: SweepRun, records: list[DeferredRecord]) -> None:
        needed = [record for record in records if record.reason != Reason.DECIDED]
        if _may_show(run, len(needed)) or all(record.attempt for record in needed):
            for record in needed:
                await _show(record)
            return
        units, reasons = count(len(needed), "unit"), by_reason(Counter(record.reason for record in needed))
        message = f"{units} were not dispatched: {reasons}. {needed[-1].message}"
        await show_failed(f"{units} deferred", lambda: failed("Deferred", message))
        table = [
            {
                "case": excerpt(record.case_id),
                "variant": record.variant,
                "reason": str(record.reason),
                "not before": format_time(record.not_before) if record.not_before else "",
            }
            for record in needed[:1000]
        ]
        about = f"The first {len(table):,} of {len(needed):,} deferred units. `twoclocks show --all` lists them all."
        await publish(acreate_table_artifact(table, artifact_key("deferred", run.plan.spec.name), about))

    async def show_finished(self, run: SweepRun, units: list[Unit]) -> None:
        """Each is submitted like any other, and comes back `Cached`."""
        get_run_logger().info("%s already finished.", count(len(units), "unit"))
        if _may_show(run, len(units)) and run.options.cases_per_task == 1 and not run.lease.refusal():
            for unit in units:
                await self.attempt(run, [unit])


def _may_show(run: SweepRun, units: int) -> bool:
    return units <= min(SHOWN_ONE_BY_ONE, (run.lease.ends - run.clock.monotonic()) / _SHOWING_S)


async def _show(outcome: Outcome) -> None:
    if outcome.reason:
        await show_failed(
            unit_name(outcome.case_id, outcome.variant, outcome.repeat), lambda: failed_state(outcome)
        )


async def final_state(result: RunResult, shard: int, shards: int) -> State[Any]:
    """Publish the summary, and give the flow run's state. A shard is complete once its own units are."""
    summary = result.summary
    key, about = artifact_key("summary", summary["sweep"]), f"The summary of {summary['sweep']}"
    await publish(acreate_markdown_artifact(markdown.render(summary), key, about))
    advice = [f"{what}: {command}" for what, command in next_steps(summary)]
    message = "\n".join([headline(summary), *([result.refusal.message] if result.refusal else advice)])
    if result.superseded:
        return failed("Deferred", SUPERSEDED)
    if summary["complete"] and "gate" in summary and summary["gate"]["status"] == "failed":
        return failed("GateFailed", "\n".join(failures(summary)))
    if summary["complete"]:
        return Completed(message=message)
    if shards > 1 and result.shard_complete:
        return Completed(message=f"Shard {shard} is complete. Others have units left.")
    return failed("Deferred", message)
