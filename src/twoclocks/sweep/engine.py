"""The engine: the steps of one run of a sweep, in order.

The Prefect flow, the drill, the simulation and the tests all run this sequence. Each brings its own `Caller`,
which holds the clock, the store and the transport, and its own `Steps`.
"""

import contextlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

from twoclocks.calls.caller import Caller
from twoclocks.errors import Deferral, Exit, Reason, Superseded
from twoclocks.ledger.sweeps import DeferredRecord, EndRecord
from twoclocks.results.saved import save_summary
from twoclocks.results.scorer_summaries import all_deferrals
from twoclocks.results.summary import exit_status, summarize
from twoclocks.sweep.attempt import attempt_units
from twoclocks.sweep.dispatch import dispatch
from twoclocks.sweep.feasibility import assess
from twoclocks.sweep.job import Job, RunResult
from twoclocks.sweep.plan import Unit
from twoclocks.sweep.preflight import preflight, try_first_cases
from twoclocks.sweep.reconcile import reconcile
from twoclocks.sweep.reuse import reuse_note
from twoclocks.sweep.run import SweepRun
from twoclocks.text import count

T = TypeVar("T")


class Steps:
    """How the engine's steps are run and shown. This one just runs them; the flow's makes each a task run."""

    async def run(self, name: str, step: Callable[[], Awaitable[T]]) -> T:
        return await step()

    async def attempt(self, run: SweepRun, units: list[Unit]) -> None:
        await attempt_units(run, units)

    async def claimed(self, run: SweepRun) -> None:
        """The plan is in the ledger, and the run has taken it over."""

    async def show_deferred(self, run: SweepRun, records: list[DeferredRecord]) -> None:
        """These units were deferred with no attempt in this run."""

    async def show_finished(self, run: SweepRun, units: list[Unit]) -> None:
        """These units had their results before this run began. Nothing may look at the run after this."""

    def say(self, text: str) -> None:
        """Tell the user something on the way."""


async def run_sweep(job: Job, caller: Caller, steps: Steps) -> RunResult:
    """Start or resume a sweep, and read its result back from the ledger."""
    run, refusal = await work_on(job, caller, steps)
    return await steps.run("summarizer", lambda: _summarize(run, refusal))


async def work_on(job: Job, caller: Caller, steps: Steps) -> tuple[SweepRun, Deferral | None]:
    """Every step that writes. Gives the run and, if it was refused before any case was sent, why."""
    run = await steps.run("plan", lambda: _claim(job, caller))
    async with contextlib.aclosing(run.apps):
        return run, await _work(run, caller, steps)


async def _work(run: SweepRun, caller: Caller, steps: Steps) -> Deferral | None:
    await steps.claimed(run)

    if lost := await steps.run("reconcile", lambda: reconcile(run)):
        steps.say(f"An earlier run lost its lease with {count(len(lost), 'unit')} in flight.")
        await steps.show_deferred(run, lost)
    for name, units in run.outdated_answers().items():
        steps.say(
            f"{name} runs again for {count(units, 'unit')} that it has answered: its code, what it reads or its "
            "cases have changed, or an earlier release stored those answers."
        )
    if note := reuse_note(run.options, run.stored, run.unfinished()):
        steps.say(note)
    for warning in run.apps.outside_the_limits():
        steps.say(warning)
    finished = [unit for unit in run.units if run.state.is_finished(run.status(unit))]

    preflights = await steps.run("preflight_probe", lambda: preflight(run))
    refusal = preflights.misconfigured
    refusal = refusal or await steps.run("feasibility_check", lambda: _check_feasibility(run, steps.say))
    refusal = refusal or await try_first_cases(run, preflights, lambda units: steps.attempt(run, units))
    if refusal:
        undispatched = await run.commit(
            [one for unit in run.unfinished() for one in run.deferrals(unit, refusal)]
        )
    else:
        undispatched = await dispatch(run, lambda units: steps.attempt(run, units))
        await run.commit(run.needless_scores())

    await caller.settle()  # First, so that only a run with no end can have left a reservation open.
    stopped = run.lease.stopped
    await run.commit([EndRecord(at=run.clock.wall(), run=run.id, message=stopped.message if stopped else "")])
    await steps.show_deferred(run, undispatched)
    await steps.show_finished(run, finished)
    return refusal


async def _claim(job: Job, caller: Caller) -> SweepRun:
    run = await SweepRun(job.plan, job.options, caller).open()
    run.together = job.together or run.together
    await run.claim(job.origin, job.flow_run, job.host, job.process)
    return run


async def _check_feasibility(run: SweepRun, say: Callable[[str], None]) -> Deferral | None:
    feasibility = assess(run)
    if feasibility.ruled_out and not run.plan.spec.runs_partly(run.options):
        return Deferral(Reason.INFEASIBLE, feasibility.explain())
    if feasibility.notable:
        at_most = f"\nThat is the most that it can take, since it has `stop: {run.plan.spec.stop}`."
        say(feasibility.explain() + (at_most if run.early_stop else ""))
    return None


async def _summarize(run: SweepRun, refusal: Deferral | None) -> RunResult:
    """The summary is read from the Parquet ledger alone."""
    superseded, shard_complete = run.superseded, not run.unfinished(held=True)
    run.release()
    summary = summarize(run.log.files)
    if summary["revision"] != run.revision:
        raise Superseded(
            f"{summary['sweep']} was given another plan while this run worked, so this run has no result. "
            "Its answers are kept. To run both plans, give each its own --name."
        )
    save_summary(run.log.files, summary)
    deferrals = dict(all_deferrals(summary))
    if not refusal and deferrals.keys() - {Reason.UNPAIRED, Reason.HELD} == {Reason.MISCONFIGURED}:
        refusal = Deferral(Reason.MISCONFIGURED, deferrals[Reason.MISCONFIGURED]["message"])
    status = Exit.BAD_INPUT if refusal else Exit.UNFINISHED if superseded else exit_status(summary)
    return RunResult(run.log.files, summary, status, refusal, superseded, shard_complete)
