"""Running the sweep flow in this process, for the command line and the Python API."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from twoclocks.cases.case import Case
from twoclocks.control.session import Session
from twoclocks.ledger.store import Store
from twoclocks.sweep.job import RunResult
from twoclocks.sweep.plan import Plan, make_plan
from twoclocks.sweep.spec import SweepSpec
from twoclocks.tasks.local import LocalRun


def planning(
    spec: SweepSpec, root: Path, cases: Sequence[Case] | None = None, ledger: Store | None = None
) -> Callable[[], Awaitable[Plan]]:
    """Make the plan now, so that bad input is refused before Prefect is needed, unless the sweep names a saved block.

    Await what this gives inside a `Session`.
    """
    made = None if spec.names_a_block else make_plan(spec, root, cases, ledger)

    async def plan() -> Plan:
        from twoclocks.blocks.endpoint import with_blocks

        return made or make_plan(await with_blocks(spec), root, cases, ledger)

    return plan


def plan_alone(spec: SweepSpec, root: Path, ledger: Store) -> Plan:
    """The plan, for a command that runs no flow. Prefect is started only if the sweep names a saved block."""
    if not spec.names_a_block:
        return make_plan(spec, root, ledger=ledger)
    with Session() as session:
        return session.run(planning(spec, root, ledger=ledger))


async def run_sweep_flow(local: LocalRun, ledger: str | None) -> RunResult:
    """An unfinished sweep is a result too, although its flow run fails."""
    from twoclocks.flows.sweep import sweep
    from twoclocks.tasks.steps import run_here

    parameters = {"name": local.job.plan.spec.name, "ledger": ledger, **local.job.options.as_parameters()}
    result: RunResult = (await run_here(sweep, parameters, local.watcher.say, local)).result
    return result
