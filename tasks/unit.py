"""The task runs of a sweep's units, and the cache that makes a finished unit `Cached`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Self

from prefect import Task, task
from prefect.cache_policies import CachePolicy
from prefect.client.schemas.objects import State
from prefect.context import TaskRunContext
from prefect.filesystems import WritableFileSystem
from pydantic import PrivateAttr

from twoclocks.control.internals import cached_result
from twoclocks.errors import Deferral, Reason
from twoclocks.ledger.sweeps import DeferredRecord, ScoreDeferredRecord, ScoreRecord, unit_name
from twoclocks.sweep.attempt import Outcome
from twoclocks.sweep.state import SweepState
from twoclocks.tasks.steps import deferred, failed, run_task


@dataclass
class UnitKey(CachePolicy):
    """The cache policy that makes a unit's key its task run's cache key."""

    def compute_key(
        self, task_ctx: TaskRunContext, inputs: dict[str, Any], flow_parameters: dict[str, Any], **kwargs: Any
    ) -> str | None:
        return str(inputs["key"])


class LedgerResults(WritableFileSystem):
    """Prefect's result storage as a view of the ledger: a hit means that it holds the unit's every result.

    Prefect swallows a failed write to result storage, so its writes are ignored and the attempt commits itself.
    """

    _block_type_slug = "twoclocks-ledger-results"
    _sweep: SweepState = PrivateAttr()

    def of(self, sweep: SweepState) -> Self:
        self._sweep = sweep
        return self

    async def read_path(self, path: str) -> bytes | None:  # type: ignore[override]
        status = self._sweep.units.get(path)
        return cached_result(path, status.passed) if status and self._sweep.is_finished(status) else None

    async def write_path(self, path: str, content: bytes) -> None:
        pass

    def _resolve_path(self, path: str) -> None:
        """Keys are not paths."""


def unit_task(sweep: SweepState) -> Task[..., Any]:
    """The task that attempts one unit of this sweep, unless the ledger already holds its result."""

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
    async def unit(
        key: str, name: str, attempt: Callable[[], Awaitable[Outcome | None]]
    ) -> bool | State[Any]:
        if (outcome := await attempt()) is None:
            return False
        return failed_state(outcome) or (not isinstance(outcome, DeferredRecord) and bool(outcome.passed))

    # The constructor wants a block that is saved on the server, which this view has no need to be.
    unit.result_storage = LedgerResults().of(sweep)
    return unit


def failed_state(outcome: Outcome) -> State[Any] | None:
    """The state of a deferral or an error. A result, right or wrong, has none."""
    name = unit_name(outcome.case_id, outcome.variant, outcome.repeat)
    if isinstance(outcome, ScoreRecord | ScoreDeferredRecord):
        name += f" · {outcome.scorer}"
    if isinstance(outcome, DeferredRecord):
        return deferred(Deferral(Reason(outcome.reason), outcome.message, outcome.not_before), name)
    return failed("Error", f"{name}: {outcome.reason}: {outcome.message}") if outcome.reason else None


async def show_failed(title: str, state: Callable[[], State[Any] | None]) -> None:
    """A task run that does no work, and ends in this state. Prefect keeps the latest state, so it is made last."""

    async def nothing() -> None:
        pass

    await run_task("unit", nothing, lambda _: state(), title)
