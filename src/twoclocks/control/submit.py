"""Handing work to the workers: their ledger, the keys that they need, and their runs."""

import asyncio
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import WorkerFilter
from prefect.client.schemas.objects import State

from twoclocks.blocks.endpoint import save_key, with_blocks
from twoclocks.blocks.ledger import LEDGER_BLOCK, LedgerBlock, deployed_ledger, ledger_id
from twoclocks.blocks.plane import up_in_use
from twoclocks.calls.caller import calling
from twoclocks.calls.lease import Lease
from twoclocks.clock import Clock
from twoclocks.control.portable import portable
from twoclocks.errors import BadInput
from twoclocks.ledger.store import Store, open_store
from twoclocks.ledger.sweeps import existing_sweep
from twoclocks.providers.config import Endpoint
from twoclocks.sweep.options import RunOptions
from twoclocks.sweep.plan import make_plan
from twoclocks.sweep.schedule import stored_sweep
from twoclocks.sweep.spec import SweepSpec
from twoclocks.sweep.submitted import store_sweep
from twoclocks.tasks.deployed import POOL, deployment_of, start_run, start_shard
from twoclocks.tasks.lost import install_automation


async def workers_ledger(address: str | None) -> Store:
    """The ledger that deployed runs use. On a server that has none yet, it becomes the one at `address`."""
    block = await LedgerBlock.saved()
    if block is None:
        if not address:  # This machine's own folder would be saved for good, and no other could reach it.
            raise BadInput(
                "This Prefect server has no ledger block yet. Say where the workers keep their records, "
                "with --ledger s3://BUCKET/PREFIX."
            )
        store = open_store(address)
        await LedgerBlock.of(store).asave(LEDGER_BLOCK)
        return store
    store = await deployed_ledger()
    given = open_store(address) if address else store
    if given.address != store.address and ledger_id(given) != (ledger_id(store) or ""):
        raise BadInput(
            f"The workers use the ledger at {block.address}, not {given.address}. "
            "Leave out --ledger and TWOCLOCKS_LEDGER, or change the block named `ledger`."
        )
    return store


async def submit(
    store: Store,
    sweep: tuple[SweepSpec, Path] | str,
    options: RunOptions,
    *,
    share_keys: bool,
    say: Callable[[str], None],
) -> dict[str, Any]:
    """Queue a sweep's runs. `sweep` is a new or edited one with its folder, or the name of a stored one."""
    async with get_client() as client:
        deployment = await deployment_of(client, "sweep")
        await install_automation(client, watched=False)
        online = WorkerFilter.model_validate({"status": {"any_": ["ONLINE"]}})
        workers = await client.read_workers_for_work_pool(deployment.work_pool_name or POOL, online)
    if isinstance(sweep, str):
        spec, _ = stored_sweep(existing_sweep(store, sweep))
        _check_shards(spec, options)
    else:
        spec, root = sweep
        _check_shards(spec, options)
        if options.reuse:
            existing_sweep(store, options.reuse)
        plan = make_plan(await with_blocks(spec), root, ledger=store)
        spec = portable(plan.spec, root, deployment.pull_steps or [], plan.variants)
        spec = await _with_saved_keys(spec, say) if share_keys else await _with_keyless_blocks(spec)
        needed = [name for v in spec.variants.values() if v.http for name in v.http.variables]
        endpoints = (await with_blocks(spec)).endpoints()
        relayed = [one for one in endpoints if one.api_key and await _served_by_up()]
        needed += [name for one in endpoints if one not in relayed for name in one.variables]
        of_up = [name for one in relayed for name in one.variables]
        for names, where in ((needed, "on every worker"), (of_up, "where `twoclocks up` runs")):
            if names:
                say(
                    f"Set {', '.join(sorted(set(names)))} {where}: values for headers and URLs are never stored."
                )
        await store_sweep(store, dataclasses.replace(plan, spec=spec), options)
        async with calling(store, Lease(Clock())) as caller:
            caller.prices = spec.price_list
            await caller.declare(endpoints)
        options = dataclasses.replace(options, fresh=False, replace=False)  # Storing it has done both.
    runs = [await start_shard(spec.name, options, shard) for shard in range(options.shards)]
    return {"sweep": spec.name, "runs": [str(run.id) for run in runs], "workers": len(workers)}


def _check_shards(spec: SweepSpec, options: RunOptions) -> None:
    if options.shards > 1 and spec.stop != "at_end":
        raise BadInput(f"`stop: {spec.stop}` reads the cases in one order. Leave out --shards.")


async def _with_saved_keys(spec: SweepSpec, say: Callable[[str], None]) -> SweepSpec:
    written = spec.endpoints()
    try:
        for endpoint in written:
            endpoint.block or endpoint.key()
    except BadInput as error:
        raise BadInput(f"{error} If the workers have it, add --key-from-worker.") from None
    saved = await save_keys(written, say)
    return spec.with_endpoints(lambda endpoint: saved[written.index(endpoint)])


async def _with_keyless_blocks(spec: SweepSpec) -> SweepSpec:
    written = spec.endpoints()
    saved = [await save_key(endpoint, share=False) for endpoint in written]
    return spec.with_endpoints(lambda endpoint: saved[written.index(endpoint)])


async def save_keys(written: list[Endpoint], say: Callable[[str], None]) -> list[Endpoint]:
    """Save each endpoint's key for the workers, and say where. Gives the endpoints, naming those blocks."""
    saved = [await save_key(endpoint) for endpoint in written]
    for name in {new.block for old, new in zip(written, saved, strict=True) if not old.block and old.key()}:
        who = "and stays on the control plane" if await _served_by_up() else "where every worker can read it"
        say(f"The model key is saved in the endpoint block {name}, {who}.")
    return saved


async def _served_by_up() -> bool:
    return await asyncio.to_thread(up_in_use) is not None


async def run_and_wait(flow: str, parameters: dict[str, Any], say: Callable[[str], None]) -> State[Any]:
    """Queue a run of a deployed flow, and give the state in which a worker ends it."""
    run = await start_run(flow, parameters, name=parameters["name"])
    say(f"Submitted {run.name}. Waiting for `twoclocks worker` to run it; Ctrl-C leaves it queued.")
    async with get_client() as client:
        while not (run.state and run.state.is_final()):
            await asyncio.sleep(1)
            run = await client.read_flow_run(run.id)
    if run.state.name == "Failed":
        raise BadInput(f"The worker could not run it: {run.state.message}")
    return run.state
