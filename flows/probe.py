"""The probe flow."""

from typing import Any

from prefect import flow
from prefect.runtime import flow_run

from twoclocks.settings.forms import OptionalText
from twoclocks.sweep.options import RunOptions
from twoclocks.tasks import probe as tasks
from twoclocks.tasks.local import Ending
from twoclocks.tasks.process import metered, open_ledger
from twoclocks.tasks.steps import FLOW_SETTINGS, run_task
from twoclocks.tasks.stopping import stoppable


@flow(name="probe", **FLOW_SETTINGS)
@stoppable
async def probe(
    endpoint: str | dict[str, Any] | None = None,
    model: OptionalText = "",
    pairs: int | None = None,
    replay_url: OptionalText = "",
    box: OptionalText = "",
    label: OptionalText = "",
    ledger: OptionalText = "",
) -> Ending:
    """Measure this host and the path to a model, and name the layer that is at fault.

    Args:
        endpoint: A URL, a provider or a saved block. Left empty, it is what `probe --schedule` saved, if anything.
        model: The model to call.
        pairs: How many pairs of a live and a replay call. Left empty, 20; on a schedule with no known cap, 5.
        replay_url: A `twoclocks replay` server. Left empty, it is the control plane's, or else a local one.
        box: A name for this machine that outlives it. Left empty, it is the work pool's.
        label: A word for this run's charges in `twoclocks spend`.
        ledger: The ledger's address. Left empty, it is the control plane's.
    """
    given = {"endpoint": endpoint, "model": model, "pairs": pairs, "replay_url": replay_url}
    store = await open_ledger(ledger)
    probing = await tasks.started(given | {"box": box, "label": label}, store)
    if probing.late:
        return Ending(await tasks.missed(probing), flow_run.id)
    async with metered(store, RunOptions(label=probing.settings.label)) as caller:
        baseline, timed = await run_task("host_baseline", tasks.host_baseline), None
        if probing.settings.endpoint:
            timed = await run_task("noise_budget", lambda: tasks.noise_budget(probing, caller))
        diagnosis = await run_task("diagnosis", lambda: tasks.diagnosis(probing, baseline, timed))
        return Ending(tasks.final_state(diagnosis), flow_run.id)
