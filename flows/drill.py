"""The drill flow."""

from prefect import flow

from twoclocks.drill.orders import DrillSettings
from twoclocks.drill.run import Drill
from twoclocks.settings.forms import OptionalText
from twoclocks.settings.validation import validated
from twoclocks.sweep.options import RunOptions
from twoclocks.tasks import drill as tasks
from twoclocks.tasks.local import Ending, handed
from twoclocks.tasks.process import metered, open_ledger
from twoclocks.tasks.steps import FLOW_SETTINGS, run_task
from twoclocks.tasks.stopping import stoppable


@flow(name="drill", flow_run_name="drill of {name}", **FLOW_SETTINGS)
@stoppable
async def drill(
    name: str,
    runs: int = 20,
    kill_seed: int = 1,
    limit: int = 0,
    live: bool = False,
    ledger: OptionalText = "",
) -> Ending:
    """Run a copy of a sweep cleanly, then kill and resume it again and again, and check each ledger.

    Args:
        name: The sweep to drill, which was submitted or has run before. Its own records are left as they are.
        runs: How many times to kill and resume the copy.
        kill_seed: Chooses where the first kill falls. To repeat a kill, give its seed and one run.
        limit: Only this many cases. 0 takes them all.
        live: Call the endpoint in every run, rather than replay the clean run's answers. It spends your allowance.
        ledger: The ledger's address. Left empty, it is the control plane's.
    """
    settings = validated(
        DrillSettings, {"runs": runs, "kill_seed": kill_seed, "live": live}, "The drill's settings"
    )
    store = await open_ledger(ledger)
    async with metered(store, RunOptions()) as caller:
        current = handed(Drill) or await tasks.submitted(store, name, limit, settings)
        async with tasks.started(current, caller, ledger) as driller:
            waiting = await run_task("clean_run", driller.run_clean)
            for seed in range(kill_seed, kill_seed + runs):
                waiting = waiting or await tasks.killed_run(driller, seed)
        result = driller.result(waiting)
        return Ending(await tasks.final_state(current, result), result)
