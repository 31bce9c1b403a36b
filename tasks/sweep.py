"""The engine's steps as Prefect task runs, with their states and artifacts."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from prefect.artifacts import acreate_markdown_artifact
from prefect.client.schemas.objects import State
from prefect.logging import get_run_logger
from prefect.states import Completed

from twoclocks.control.internals import queued_events
from twoclocks.errors import Reason
from twoclocks.ledger.sweeps import DeferredRecord, unit_name
from twoclocks.report import markdown
from twoclocks.report.ranking import race_finding
from twoclocks.report.wording import by_reason, failures, headline, next_steps, shown_comparisons, verdict
from twoclocks.results.summary_types import Summary
from twoclocks.sweep.attempt import Attempt, Outcome, attempt_units
from twoclocks.sweep.engine import Steps
from twoclocks.sweep.job import RunResult
from twoclocks.sweep.plan import Unit
from twoclocks.sweep.run import SUPERSEDED, SweepRun
from twoclocks.sweep.spec import SweepSpec
from twoclocks.tasks.artifacts import artifact_key, publish
from twoclocks.tasks.links import Pages
from twoclocks.tasks.local import Watcher
from twoclocks.tasks.lost import end_superseded
from twoclocks.tasks.pulse import PULSE
from twoclocks.tasks.steps import failed, run_task
from twoclocks.tasks.sweep_artifacts import ProgressArtifact, publish_deferred, publish_wrong
from twoclocks.tasks.unit import (
    failed_state,
    models_named,
    result_state,
    show_failed,
    throttled_state,
    unit_task,
)
from twoclocks.text import count, printable

SHOWN_ONE_BY_ONE = 400
"""Past this many units that need no call, Prefect gets one task run for them all."""
_SHOWING_S = 0.03
_EVENT_BACKLOG = 300
_EVENT_PATIENCE_S = 10.0
_LINES_SHOWN = 10

T = TypeVar("T")
StateOf = Callable[[Outcome, Pages | None], State[Any] | None]


class PrefectSteps(Steps):
    """Runs each step, and each unit's attempt, as a task run of the current flow run."""

    def __init__(self, watcher: Watcher, pages: Pages | None) -> None:
        self._watcher = watcher
        self._pages = pages
        self._following: list[asyncio.Task[None]] = []
        self._throttled: dict[str, DeferredRecord] = {}
        """By key, the units whose latest attempt was throttled."""
        self._events_stuck = False

    async def run(self, name: str, step: Callable[[], Awaitable[T]]) -> T:
        return await run_task(name, step)

    def say(self, text: str) -> None:
        self._watcher.say(text)

    async def claimed(self, run: SweepRun) -> None:
        self._unit_task = unit_task(run.state)
        self._progress = ProgressArtifact(run, self._pages)
        self._following = [*map(asyncio.create_task, [self._watcher.follow(run), self._progress.follow()])]
        await end_superseded(run)

    async def aclose(self) -> None:
        for task in self._following:
            task.cancel()
            await asyncio.wait([task])

    async def attempt(self, run: SweepRun, units: list[Unit]) -> None:
        """One unit is a task run with its cache key. In a group, only a deferral or an error gets its own."""
        await self._wait_for_events(run)
        first = units[0]
        name = unit_name(first.case.id, first.variant, first.repeat)
        for unit in units:
            self._throttled.pop(unit.key, None)
        if len(units) == 1:
            await self._unit_task(first.key, name, lambda: self._attempt_one(run, first))
            return
        title = f"{name} and {len(units) - 1} more"
        for outcome in await run_task("units", lambda: attempt_units(run, units), title=title):
            await self._show(outcome, self._state_of)

    async def _attempt_one(self, run: SweepRun, unit: Unit) -> State[Any]:
        outcome = await Attempt(run, unit).make()
        return (outcome and self._state_of(outcome, self._pages)) or result_state(run, unit, self._pages)

    def _state_of(self, outcome: Outcome, pages: Pages | None) -> State[Any] | None:
        if isinstance(outcome, DeferredRecord) and outcome.reason == Reason.THROTTLED:
            self._throttled[outcome.key] = outcome
            return throttled_state(outcome, pages)
        return failed_state(outcome, pages)

    async def _show(self, outcome: Outcome, state_of: StateOf = failed_state) -> None:
        if outcome.reason:
            name = unit_name(outcome.case_id, outcome.variant, outcome.repeat)
            await show_failed(name, lambda: state_of(outcome, self._pages))

    async def _wait_for_events(self, run: SweepRun) -> None:
        """Prefect queues its events in memory without bound. Waiting for them bounds that, unless they are stuck."""
        give_up, pulse = run.clock.monotonic() + _EVENT_PATIENCE_S, PULSE.get()
        while queued_events() > _EVENT_BACKLOG:
            if self._events_stuck or run.lease.refusal() or (pulse and pulse.gone):
                return
            if pulse:
                pulse.doubt()
            await asyncio.sleep(0.02)
            self._events_stuck = self._events_stuck or run.clock.monotonic() > give_up
        self._events_stuck = False

    async def show_deferred(self, run: SweepRun, records: list[DeferredRecord]) -> None:
        needed = [record for record in records if record.reason != Reason.DECIDED]
        for record in records:
            self._throttled.pop(record.key, None)
        if _may_show(run, len(needed)) or all(record.attempt for record in needed):
            for record in needed:
                await self._show(record)
            return
        units, reasons = count(len(needed), "unit"), by_reason(Counter(record.reason for record in needed))
        message = f"{units} were not dispatched: {reasons}. {needed[-1].message}"
        await show_failed(f"{units} deferred", lambda: failed("Deferred", message))

    async def show_finished(self, run: SweepRun, units: list[Unit]) -> None:
        """The run's work is over. Each of these units is submitted like any other, and comes back `Cached`."""
        await self.show_deferred(run, list(self._throttled.values()))
        await asyncio.gather(self._progress.update(), publish_deferred(run), publish_wrong(run, self._pages))
        get_run_logger().info("%s already finished.", count(len(units), "unit"))
        if _may_show(run, len(units)) and run.options.cases_per_task == 1 and not run.lease.refusal():
            for unit in units:
                await self.attempt(run, [unit])
        await self.aclose()


def _may_show(run: SweepRun, units: int) -> bool:
    return units <= min(SHOWN_ONE_BY_ONE, (run.lease.ends - run.clock.monotonic()) / _SHOWING_S)


def _findings(summary: Summary) -> list[str]:
    """The verdicts, and the counts of the first variants."""
    lines = [*race_finding(summary)[:1], *map(verdict, shown_comparisons(summary))][:_LINES_SHOWN]
    if not summary["score_range"]:
        variants = list(summary["variants"].items())[:_LINES_SHOWN]
        lines.append(
            "; ".join(f"{name} passed {v['passed']:,} of {v['scored']:,} scored" for name, v in variants)
        )
    return [f"{line.removesuffix('.')}." for line in lines]


async def final_state(result: RunResult, spec: SweepSpec, shard: int, shards: int) -> State[Any]:
    """Publish the summary, and give the flow run's state. A shard is complete once its own units are."""
    summary = result.summary
    key, about = artifact_key("summary", summary["sweep"]), f"The summary of {summary['sweep']}"
    await publish(acreate_markdown_artifact(markdown.render(summary), key, about))
    advice = [f"{what}: {command}" for what, command in next_steps(summary)]
    found = [*_findings(summary), models_named(spec)]
    details = [result.refusal.message] if result.refusal else [*found, *advice]
    message = printable("\n".join([headline(summary), *details]))
    if result.superseded:
        return failed("Deferred", SUPERSEDED)
    if summary["complete"] and "gate" in summary and summary["gate"]["status"] == "failed":
        return failed("GateFailed", "\n".join([*failures(summary), *found]))
    if summary["complete"]:
        return Completed(message=message)
    if shards > 1 and result.shard_complete:
        return Completed(message=f"Shard {shard} is complete. Others have units left.")
    return failed("Deferred", message)
