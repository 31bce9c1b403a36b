"""Running the sweep flow in this process, for the command line and the Python API."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from twoclocks.control.session import Session
from twoclocks.errors import TwoclocksError
from twoclocks.sweep.launch import LAUNCH, Launch
from twoclocks.sweep.plan import make_plan
from twoclocks.sweep.spec import RunOptions, SweepSpec


def resolved(spec: SweepSpec) -> SweepSpec:
    """The sweep with its saved blocks filled in. Prefect is started only if it names one."""
    if not spec.names_a_block:
        return spec
    with Session() as session:
        session.import_prefect()
        from twoclocks.tasks.sweep import with_blocks

        return session.run(lambda: with_blocks(spec))


def check_input(launch: Launch) -> None:
    """Plan before Prefect is needed, so that bad input is refused at once. A saved block must wait for it."""
    if not launch.spec.names_a_block:
        launch.plan = make_plan(launch.spec, launch.root, launch.cases)


async def run_sweep_flow(
    launch: Launch,
    options: RunOptions,
    ledger: str | None,
    watch: Callable[[Launch], Coroutine[Any, Any, None]] | None = None,
) -> None:
    """Leaves the outcome in `launch`. `watch` runs beside the flow, and is cancelled when it ends."""
    from prefect.exceptions import FailedRun

    from twoclocks.flows.sweep import sweep

    parameters = options.model_dump(exclude_none=True)
    parameters |= {name: f"{parameters[name]:f}" for name in ("lease", "margin") if name in parameters}
    token = LAUNCH.set(launch)
    watcher = asyncio.create_task(watch(launch)) if watch else None
    try:
        await sweep(launch.spec.name, ledger=ledger, **parameters)
    except TwoclocksError:
        raise
    except Exception as error:
        # An unfinished run's state is raised too. With a summary in hand, the ledger has the whole outcome.
        if launch.summary is None:
            raise
        if not isinstance(error, FailedRun):
            launch.say(f"Prefect could not record the end of the run ({error!r}). The ledger is complete.")
    finally:
        LAUNCH.reset(token)
        if watcher:
            watcher.cancel()
            await asyncio.wait([watcher])
