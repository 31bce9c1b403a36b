"""One run's hold on a sweep: its log, its lines to the endpoints, and its share of the units."""

import json
import os
from collections import Counter
from collections.abc import Iterable
from typing import Any

from twoclocks.calls.caller import Caller
from twoclocks.calls.latency import Latency
from twoclocks.calls.line import Line
from twoclocks.calls.slots import Slots
from twoclocks.errors import BadInput, Deferral, Reason
from twoclocks.ledger.log import Log
from twoclocks.ledger.parquet import Row
from twoclocks.ledger.sweeps import State, existing_sweep, sweep_files
from twoclocks.sweep.answers import Answers
from twoclocks.sweep.book import Status, SweepBook, unit_record
from twoclocks.sweep.frontier import Frontier
from twoclocks.sweep.plan import Plan, Unit
from twoclocks.sweep.rules import Phase, Refusal
from twoclocks.sweep.schedule import fit_to_ledger, write_plan
from twoclocks.sweep.spec import RunOptions
from twoclocks.sweep.targets import ModelTarget

FUNCTION_CONCURRENCY = 8
SUPERSEDED = "A newer run has taken over this sweep."
_NEW = Status()


class SweepRun:
    answers: Answers
    frontier: Frontier | None = None

    def __init__(self, plan: Plan, options: RunOptions, caller: Caller, run_id: str | None = None) -> None:
        if options.shards > 1 and plan.spec.stop == "when_decided":
            raise BadInput(
                "`stop: when_decided` reads the cases in one order, so it cannot be split into shards."
            )
        self.id = run_id or os.urandom(6).hex()
        self.plan = plan
        self.options = options
        self.caller = caller
        self.lease = caller.lease
        self.clock = caller.lease.clock
        self.book = SweepBook()
        self.log = Log(
            sweep_files(caller.store, plan.spec.name), self.book, self.clock, self.lease.commit_took
        )
        self.units = [unit for unit in plan.units if unit.position % options.shards == options.shard]
        self.claimed = False
        self.revision = self._pass = 0
        self.lines: dict[str, Line] = {}
        """By variant, for those with a call left to make."""
        self.judge_line: Line | None = None
        self.function_slots = Slots(options.concurrency or FUNCTION_CONCURRENCY)
        self.function_latency = Latency()
        self._surveyed: set[str] = set()

    async def open(self) -> None:
        """Read the ledger, and check the key of every endpoint that is still needed. Schedules nothing."""
        await self.log.open()
        self._pass = (await fit_to_ledger(self.log, self.plan, self.options))["pass"]
        other = None
        if self.options.reuse:
            files = await self.log.io(existing_sweep, self.caller.store, self.options.reuse)
            other = await Log(files, SweepBook(), self.clock).open()
        self.answers = Answers(self.log, self.plan, other)
        await self.survey()

    async def survey(self) -> None:
        """Work out what is left to do. Until this run's claim, other writers can still change that."""
        self.answers.match(self._pass)
        if self.plan.spec.stop == "when_decided":
            self.frontier = Frontier(self.plan, self.status)
        for name in [name for name in self.calls_left(held=True) if name not in self._surveyed]:
            self._surveyed.add(name)
            target = self.plan.targets[name]
            latency = self.function_latency
            if isinstance(target, ModelTarget):
                self.lines[name] = await self.caller.line(target.endpoint)
                latency = self.lines[name].latency(target.model)
            latency.real.extend(seconds for seconds, _ in self.book.samples[name])
        if self.plan.judge and self.unfinished():
            self.judge_line = await self.caller.line(self.plan.judge.endpoint)

    async def claim(self, command: str, **detail: Any) -> None:
        """Schedule the plan, then take this shard from every earlier run."""
        options = self.options
        self.revision = await write_plan(self.log, self.plan, options, self.clock.wall(), command)
        self._pass = self.book.plan["pass"]
        detail |= {
            "shard": options.shard,
            "shards": options.shards,
            "label": options.label,
            "command": command,
        }
        claim = self.event(State.CLAIM, revision=self.revision, detail=json.dumps(detail))
        if await self.log.append(claim):
            self.lease.stop(Deferral(Reason.INTERRUPTED, SUPERSEDED))
        self.claimed = True

    async def end(self, message: str) -> None:
        await self.log.append(self.event(State.END, message=message))

    @property
    def superseded(self) -> bool:
        """Whether a newer run has claimed any of this one's units, as far as the log has been read."""
        return any(self.book.owner(unit.position) != self.id for unit in self.units)

    def status(self, unit: Unit) -> Status:
        return self.book.units.get(unit.key, _NEW)

    def unfinished(self, *, held: bool = False) -> list[Unit]:
        """This run's units that still need work. Those that a verdict has made needless do not."""
        closed = (Phase.DONE,) if held else (Phase.DONE, Phase.HELD)
        decided = self.frontier.decided if self.frontier else ()
        return [u for u in self.units if self.status(u).phase not in closed and u.variant not in decided]

    def calls_left(self, *, held: bool = False) -> Counter[str]:
        return Counter(unit.variant for unit in self.unfinished(held=held) if not self.answers.place(unit))

    def refusal(self, unit: Unit) -> Deferral | None:
        """Why the unit should not be started now, if it should not."""
        if self.frontier and unit.variant in self.frontier.decided:
            return Deferral(Reason.DECIDED, "The verdict was sure before this unit was needed.")
        target = self.plan.targets[unit.variant]
        if self.answers.place(unit):
            if self.judge_line and self.plan.judge:
                return self.judge_line.refusal(self.plan.judge.model)
            return self.lease.refusal()
        if isinstance(target, ModelTarget):
            return self.lines[unit.variant].refusal(target.model)
        return self.lease.refusal(self.lease.allowance_s(self.function_latency))

    def attempt_id(self, unit: Unit, attempt: int) -> str:
        return f"{self.id}-{unit.key[:16]}-{attempt}"

    def event(self, state: State, **columns: Any) -> Row:
        return {"state": state, "at": self.clock.wall(), "run": self.id, **columns}

    def record(self, state: State, unit: Unit, **columns: Any) -> Row:
        return unit_record(state, unit.key, self.status(unit), self.clock.wall(), self.id, **columns)

    def deferred(self, unit: Unit, why: Deferral, **columns: Any) -> Row:
        return self.record(
            State.DEFERRED, unit, reason=why.reason, message=why.message, not_before=why.not_before, **columns
        )

    async def commit(self, rows: Iterable[Row]) -> list[Row]:
        """Gives the records that the ledger accepted. A run that finds itself fenced starts nothing more."""
        if not (offered := list(rows)):
            return []
        refusals = await self.log.submit(offered)
        if Refusal.FENCED in refusals:
            self.lease.stop(Deferral(Reason.INTERRUPTED, SUPERSEDED))
        return [row for row, refusal in zip(offered, refusals, strict=True) if refusal is None]
