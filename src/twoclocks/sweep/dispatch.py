"""Which unit starts next. Nothing is retried: a deferral that has come due is dispatched anew, in the open."""

import asyncio
import contextlib
import heapq
import math
from collections import Counter, deque
from collections.abc import Awaitable, Callable

from twoclocks.calls.health import due_in
from twoclocks.calls.slots import Slots
from twoclocks.errors import Deferral, Reason
from twoclocks.ledger.parquet import Row
from twoclocks.sweep.plan import Unit
from twoclocks.sweep.rules import Phase
from twoclocks.sweep.run import SweepRun
from twoclocks.sweep.targets import ModelTarget

Submit = Callable[[list[Unit]], Awaitable[object]]
"""Settles the units, as one task run."""

_SUSPECT = {Reason.TIMEOUT, Reason.SERVER_ERROR, Reason.MISCONFIGURED}
_ENDS_THE_RUN = {Reason.LEASE_ENDING, Reason.INTERRUPTED}
_POLL_S = 0.25


async def dispatch(run: SweepRun, submit: Submit) -> list[Row]:
    """Work until every unit is settled or refused. Gives the deferrals of those that were never dispatched."""
    by_endpoint: dict[Slots, list[Unit]] = {}
    for unit in run.unfinished():
        line = run.lines.get(unit.variant)
        by_endpoint.setdefault(line.slots if line else run.function_slots, []).append(unit)
    if run.frontier:
        # Units in no lane get no follow-up, and may have been settled or held since the frontier last moved.
        run.frontier.given_up.update(u.key for u in run.units if run.status(u).phase is Phase.HELD)
        run.frontier.advance()
    lanes = [_Lane(run, slots, units, submit) for slots, units in by_endpoint.items()]
    refused = [row for rows in await asyncio.gather(*(lane.work() for lane in lanes)) for row in rows]
    for lane in lanes:
        if lane.failure:
            raise lane.failure
    if run.frontier:
        needless = [
            run.deferred(unit, why)
            for unit in run.units
            if unit.variant in run.frontier.decided
            and run.status(unit).phase in (Phase.PENDING, Phase.WAITING)
            and run.status(unit).reason != Reason.DECIDED
            and (why := run.refusal(unit))
        ]
        refused += await run.commit(needless)
    return refused


async def defer_all(run: SweepRun, why: Deferral) -> list[Row]:
    """Refuse the whole run up front."""
    return await run.commit(run.deferred(unit, why) for unit in run.unfinished())


class _Lane:
    """The units of one endpoint. Lanes do not wait for each other."""

    def __init__(self, run: SweepRun, slots: Slots, units: list[Unit], submit: Submit) -> None:
        self.run = run
        self.slots = slots
        self.submit = submit
        if not run.frontier:
            # A few cases that always fail must not make every run take the endpoint for dead.
            units.sort(key=lambda unit: run.status(unit).failed_with in _SUSPECT)
        self.fresh = deque(units)
        self.due: list[tuple[float, str, Unit]] = []
        self.dispatches: Counter[str] = Counter()
        self.active: set[asyncio.Task[None]] = set()
        self.refused: list[Row] = []
        self.changed = asyncio.Event()
        self.failure: Exception | None = None

    async def work(self) -> list[Row]:
        try:
            while True:
                while len(self.active) < self._width() and (batch := self._next()):
                    self.active.add(asyncio.create_task(self._settle(batch)))
                if not (self.active or self.fresh or self.due):
                    break
                self.changed.clear()
                wait_s = self.due[0][0] - self.run.clock.monotonic() if self.due else _POLL_S
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(wait_s if 0 < wait_s < _POLL_S else _POLL_S):
                        await self.changed.wait()
        finally:
            for task in self.active:
                task.cancel()
        return [] if self.failure else await self.run.commit(self.refused)

    def _width(self) -> int:
        """More task runs than slots, so that Prefect's own work overlaps the calls."""
        return math.ceil(2 * self.slots.size / self.run.options.cases_per_task) + 1

    def _next(self) -> list[Unit]:
        run = self.run
        while self.due:
            at, _, unit = self.due[0]
            if why := self._refusal(unit):
                self._give_up(heapq.heappop(self.due)[2], None if why.reason in _ENDS_THE_RUN else why)
            elif at <= run.clock.monotonic() and not (self._is_suspect(unit) and self._may_start_fresh()):
                return [heapq.heappop(self.due)[2]]
            else:
                break
        batch: list[Unit] = []
        while self.fresh and len(batch) < run.options.cases_per_task:
            if why := self._refusal(self.fresh[0]):
                self._give_up(self.fresh.popleft(), why)
            elif self._may_start_fresh():
                batch.append(self.fresh.popleft())
            else:
                break
        return batch

    def _refusal(self, unit: Unit) -> Deferral | None:
        run = self.run
        if (why := run.refusal(unit)) or not run.frontier or run.answers.place(unit):
            return why
        judge = run.judge_line.refusal(run.plan.judge.model) if run.judge_line and run.plan.judge else None
        return run.frontier.unpaired(unit, run.refusal, judge)

    def _is_suspect(self, unit: Unit) -> bool:
        target, line = self.run.plan.targets[unit.variant], self.run.lines.get(unit.variant)
        return line is not None and isinstance(target, ModelTarget) and line.health[target.model].suspect

    def _may_start_fresh(self) -> bool:
        """While a verdict may come at any case, calls stay close behind the last settled one."""
        frontier = self.run.frontier
        return bool(self.fresh) and (
            not frontier or self.fresh[0].position <= frontier.position + self.slots.most
        )

    def _give_up(self, unit: Unit, why: Deferral | None) -> None:
        if why:
            self.refused.append(self.run.deferred(unit, why))
        if frontier := self.run.frontier:
            frontier.given_up.add(unit.key)
            frontier.advance()

    async def _settle(self, batch: list[Unit]) -> None:
        try:
            await self.submit(batch)
            for unit in batch:
                self._follow_up(unit)
        except Exception as error:
            self.failure = self.failure or error
            self.run.lease.stop(Deferral(Reason.INTERRUPTED, f"The run failed: {error}"))
        finally:
            self.active.discard(asyncio.current_task())
            self.changed.set()

    def _follow_up(self, unit: Unit) -> None:
        run, status = self.run, self.run.status(unit)
        if status.phase is Phase.WAITING:
            self.dispatches[unit.key] += 1
            tries = self.dispatches[unit.key]
            wait_s = due_in(status.reason, status.not_before, tries, run.lease)
            if wait_s is not None and tries < run.options.max_attempts:
                heapq.heappush(self.due, (run.clock.monotonic() + wait_s, unit.key, unit))
                return
        self._give_up(unit, None)
