"""The triage flow."""

from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State

from twoclocks.tasks import triage as tasks
from twoclocks.tasks.runtime import metered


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
    async with metered(ledger, label=label) as caller:
        climb = await tasks.started(name)
        while climb.rung and await climb.may_ask(caller.lease, max_attempts):
            await tasks.ask(climb.title)
        return await tasks.final_state()
