"""The triage flow."""

from prefect import flow

from twoclocks.blocks.endpoint import resolve
from twoclocks.calls.due import while_due
from twoclocks.settings.forms import OptionalText
from twoclocks.sweep.options import RunOptions
from twoclocks.tasks import triage as tasks
from twoclocks.tasks.local import Ending
from twoclocks.tasks.process import metered, open_ledger
from twoclocks.tasks.steps import FLOW_SETTINGS
from twoclocks.tasks.stopping import stoppable
from twoclocks.triage.run import TriageRun


@flow(name="triage", flow_run_name="{name}", **FLOW_SETTINGS)
@stoppable
async def triage(
    name: str, max_attempts: int = 5, label: OptionalText = "", ledger: OptionalText = ""
) -> Ending:
    """Explain a failed log, from the cheapest model up, accepting only an answer whose citations are true.

    Args:
        name: The triage to resume, as `twoclocks triage LOG --submit` printed it.
            That command stores the log's scrubbed lines; this form takes no log.
        max_attempts: How often one question may be sent, if it is throttled or times out.
        label: A word for this run's charges in `twoclocks spend`.
        ledger: The ledger's address. Left empty, it is the control plane's.
    """
    store = await open_ledger(ledger)
    async with metered(store, RunOptions(label=label or None)) as caller:
        run = await TriageRun.open(store, name)
        run.endpoint = await resolve(run.endpoint)
        waiting = None
        while run.question and not waiting:
            waiting = await while_due(lambda: tasks.ask(run, caller), caller.lease, max_attempts)
        return Ending(await tasks.final_state(run, waiting))
