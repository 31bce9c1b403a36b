"""The task that settles one unit, and the cache that makes a finished unit `Cached`."""

import asyncio
import contextlib
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE, CachePolicy
from prefect.client.schemas.objects import State
from prefect.context import TaskRunContext
from prefect.filesystems import WritableFileSystem
from prefect.states import Failed

from twoclocks.control.internals import cached_result
from twoclocks.errors import Deferral, LedgerError, Reason
from twoclocks.ledger import sweeps as records
from twoclocks.ledger.parquet import Row
from twoclocks.ledger.sweeps import unit_name
from twoclocks.sweep.launch import LAUNCH
from twoclocks.sweep.plan import Unit
from twoclocks.sweep.rules import Phase
from twoclocks.sweep.run import SweepRun
from twoclocks.sweep.settle import settle, settle_all
from twoclocks.tasks.runtime import deferred, failed


@dataclass
class _Batch:
    """Prefect walks and copies what a task takes and gives, so a task run's units and records are kept here."""

    units: list[Unit]
    records: list[Row]


_MAKE_WAY_S = 0.1
_BATCH: ContextVar[_Batch] = ContextVar("batch")


def current_run() -> SweepRun:
    run = LAUNCH.get().run
    assert run is not None, "the plan task comes first"
    return run


@dataclass
class UnitKey(CachePolicy):
    def compute_key(
        self, task_ctx: TaskRunContext, inputs: dict[str, Any], flow_parameters: dict[str, Any], **kwargs: Any
    ) -> str | None:
        return str(inputs["key"])


class LedgerResults(WritableFileSystem):
    """Prefect's result storage as a view of the ledger: a hit means that it holds the terminal record.

    Prefect swallows a failed write to result storage, so its writes are ignored and the task commits itself.
    """

    _block_type_slug = "twoclocks-ledger-results"

    async def read_path(self, path: str) -> bytes | None:  # type: ignore[override]
        status = current_run().book.units.get(path)
        if status is None or status.phase is not Phase.DONE:
            return None
        return cached_result(path, status.passed)

    async def write_path(self, path: str, content: bytes) -> None:
        pass

    def _resolve_path(self, path: str) -> None:
        """Keys are not paths."""


def state_of(record: Row) -> State[Any] | None:
    """None for a result, right or wrong."""
    name = unit_name(record["case_id"], record["variant"], record["repeat"])
    if record["state"] == records.State.DEFERRED:
        return deferred(Deferral(Reason(record["reason"]), record["message"], record.get("not_before")), name)
    return (
        failed("Error", f"{name}: {record['reason']}: {record['message']}") if record.get("reason") else None
    )


async def _make_way(run: SweepRun) -> None:
    """Ending a task run keeps the event loop busy, so first let the calls that wait for a commit leave."""
    with contextlib.suppress(TimeoutError, LedgerError):  # Whoever wrote the record is told of a failure.
        async with asyncio.timeout(_MAKE_WAY_S):
            for line in list(run.caller.lines.values()):
                await line.meter.log.flush()
            await run.log.flush()


@task(
    name="unit",
    task_run_name="{name}",
    retries=0,
    cache_policy=UnitKey(),
    persist_result=True,
    result_serializer="json",
    cache_result_in_memory=False,
    refresh_cache=False,
)
async def settle_unit(key: str, name: str) -> bool | State[Any]:
    run = current_run()
    record = await settle(run, _BATCH.get().units[0])
    await _make_way(run)
    return state_of(record) or bool(record["passed"])


# The constructor wants a block that is saved on the server, which this view has no need to be.
settle_unit.result_storage = LedgerResults()


@task(name="units", task_run_name="{name}", retries=0, cache_policy=NO_CACHE, persist_result=False)
async def settle_group(name: str) -> None:
    batch = _BATCH.get()
    batch.records = await settle_all(current_run(), batch.units)


@task(name="unit", task_run_name="{name}", retries=0, cache_policy=NO_CACHE, persist_result=False)
async def show_state(name: str, state_name: str | None, message: str | None) -> State[Any]:
    """A task run that does no work, and ends failed.

    Call it from the flow, since inside a task it would roll that task back. The state is made here, since
    Prefect keeps whichever has the latest time.
    """
    return Failed(name=state_name, message=message)


async def show(record: Row) -> None:
    """Give a deferral or an error its own task run."""
    if state := state_of(record):
        name = unit_name(record["case_id"], record["variant"], record["repeat"])
        await show_state(name, state.name, state.message)


async def submit(units: list[Unit]) -> None:
    _BATCH.set(batch := _Batch(units, []))
    name = unit_name(units[0].case.id, units[0].variant, units[0].repeat)
    if len(units) == 1:
        await settle_unit(units[0].key, name)
        return
    await settle_group(f"{name} and {len(units) - 1} more")
    for record in batch.records:
        await show(record)
