"""The triage flow."""

from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State

from twoclocks.blocks.endpoint import resolve
from twoclocks.calls.due import while_due
from twoclocks.sweep.options import RunOptions
from twoclocks.tasks import triage as tasks
from twoclocks.tasks.process import metered, open_ledger
from twoclocks.triage.run import TriageRun


@flow(name="triage", flow_run_name="{name}", retries=0, persist_result=False)
async def triage(
    name: str, max_attempts: int = 5, label: str | None = None, ledger: str | None = None
) -> State[Any]:
    """Explain a failed log, from the cheapest model up, accepting only an answer whose citations are true.

    Args:
        name: A triage whose scrubbed lines `twoclocks triage` has stored in the ledger.
        max_attempts: How often this run may dispatch one question.
        label: A word for this run's charges in `twoclocks spend`.
        ledger: The ledger's address. Left empty, it is the control plane's.
    """
    store = await open_ledger(ledger)
    async with metered(store, RunOptions(label=label)) as caller:
        run = await TriageRun.open(store, name)
        run.endpoint = await resolve(run.endpoint)
        waiting = None
        while run.question and not waiting:
            waiting = await while_due(lambda: tasks.ask(run, caller), caller.lease, max_attempts)
        return await tasks.final_state(run, waiting)
