"""The tasks of a triage. Each question to a model is a task run of its own."""

from typing import Any

from prefect.client.schemas.objects import State
from prefect.states import Completed

from twoclocks.calls.caller import Caller
from twoclocks.errors import Deferral, Reason
from twoclocks.tasks.artifacts import artifact_key, publish_text
from twoclocks.tasks.steps import deferred, failed, run_task
from twoclocks.text import printable
from twoclocks.triage import show
from twoclocks.triage.records import StepRecord
from twoclocks.triage.run import TriageRun


async def ask(run: TriageRun, caller: Caller) -> StepRecord | Deferral:
    """Ask the next question once. A rejected answer is a result, so its task run completes."""
    title = run.title

    def ends_as(outcome: StepRecord | Deferral) -> State[Any]:
        if isinstance(outcome, Deferral):
            return deferred(outcome, title)
        return Completed(message=printable(f"{outcome.label}: {outcome.reason}; {outcome.move}"))

    return await run_task("ask", lambda: run.ask(caller), ends_as, title)


async def final_state(run: TriageRun, waiting: Deferral | None) -> State[Any]:
    result = run.result()
    await publish_text(show.describe(result), artifact_key("triage", run.name), "Its answer and steps")
    if waiting and run.question:
        return (
            failed("Misconfigured", str(waiting))
            if waiting.reason is Reason.MISCONFIGURED
            else deferred(waiting)
        )
    headline = show.headline(result)
    return Completed(message=headline) if result["outcome"] == "accepted" else failed("Rejected", headline)
