"""One schedule: runs of the production engine under faults, then calm runs until each sweep is finished."""

import asyncio
import contextlib
import copy
import dataclasses
import functools
import hashlib
import math
import os
import random

import pytest

from simulation import checks
from simulation.machine import Process, World
from simulation.provider import Provider
from simulation.scenario import EDITS, planned, scenario_of
from simulation.storage import Disk, FaultyStore, as_row, cheap_codec
from twoclocks.calls.caller import Caller
from twoclocks.calls.lease import Lease
from twoclocks.cases.template import Template
from twoclocks.errors import BadInput, Deferral, LedgerUnwritable, Reason, Superseded
from twoclocks.ledger import log
from twoclocks.ledger.sweeps import Origin, sweep_files
from twoclocks.sweep import make_model, resolve
from twoclocks.sweep.apps import Apps
from twoclocks.sweep.engine import Steps, run_sweep, work_on
from twoclocks.sweep.job import Job
from twoclocks.sweep.options import RunOptions
from twoclocks.sweep.reconcile import mark_lost
from twoclocks.sweep.rules import Phase
from twoclocks.sweep.state import SweepState

MOST_CALM_RUNS = 60
FAULTS = {
    "kills": 6,
    "zombies": 4,
    "stops": 2,
    "short outages": 2,
    "long outages": 0.3,
    "full disks": 1,
}
_template = functools.cache(Template)


class SlowSteps(Steps):
    """A task run takes Prefect a moment to start."""

    async def show_finished(self, run, units):
        stuck = any(run.status(u).phase is Phase.HELD or resolve.errors(run.state, u.key) for u in run.units)
        self.finished = not (run.unfinished() or stuck)

    async def attempt(self, run, units):
        await asyncio.sleep(asyncio.get_running_loop().world.random.uniform(0, 0.01))
        await super().attempt(run, units)


class Runner(Process):
    """A process that runs the production engine. Its summarizer reads Parquet, so the cheap codec leaves that out."""

    def __init__(self, schedule, name, plan, options):
        super().__init__(schedule.world, schedule.scenario.store_s)
        self.provider, self.folder = schedule.provider, f"sweeps/{name}"
        self.store = FaultyStore(self.world, schedule.disk, schedule.flaky)
        self.lease = Lease(self.clock, self.time() + (options.lease or math.inf), options.margin)
        self.options, self.parquet = options, schedule.scenario.parquet
        self.finished = self.lost_ledger = False
        self.start(self._main(plan))

    async def _main(self, plan):
        concurrency, steps = self.options.concurrency, SlowSteps()
        caller = Caller(
            self.store, self.provider, self.lease, label=self.name, concurrency=concurrency, run=self.name
        )
        job = Job(plan, self.options, Origin(command="twoclocks sweep", ledger=None, submitted=False))
        try:
            try:
                await (run_sweep if self.parquet else work_on)(job, caller, steps)
            finally:
                await caller.settle()
        except LedgerUnwritable:
            self.lost_ledger = True
        except Superseded:
            pass
        else:
            self.finished = steps.finished

    def suffer(self, fault):
        world, rng = self.world, self.world.random
        world.counts[fault] += 1
        match fault:
            case "kills":
                self.kill()
            case "zombies":
                self.freeze(rng.choice([0.3, 2, 10, 100]))
            case "stops":
                self.lease.stop(Deferral(Reason.INTERRUPTED, "The run was stopped by SIGTERM."))
            case "short outages":
                self.store.down_until = world.now + rng.uniform(0.2, 8)
            case "long outages":
                self.store.down_until = world.now + 2 * log.OUTAGE_S
            case "full disks":
                self.store.disk.full_until = world.now + rng.choice([0.05, 1])
            case "clock steps":
                self.skew_s += rng.choice([-3600, -20, -2, 2, 20, 3600])


class Schedule:
    def __init__(self, seed, scenario):
        self.scenario = scenario
        self.world = World(seed, scenario.epoch)
        self.disk = Disk()
        self.provider = Provider(
            self.world, self.disk, scenario.latency_s, scenario.trouble, scenario.limiter
        )
        self.flaky = scenario.flaky
        self.edit = dict.fromkeys(scenario.sweeps, "none")
        self.truth = {}
        self.acknowledged = []
        self.runners = []

    def launch(self, name, *, lifted=False, **options):
        plan, truth = planned(self.scenario, name, self.edit[name], lifted=lifted)
        self.truth |= truth
        own = {unit: copy.copy(unit) for unit in plan.units}
        for unit in own.values():
            unit.baseline = own.get(unit.baseline)
        plan = dataclasses.replace(plan, units=list(own.values()))
        self.runners.append(Runner(self, name, plan, RunOptions(**options)))
        return self.runners[-1]

    def storm(self):
        world, rng, scenario = self.world, self.world.random, self.scenario
        faults = FAULTS | {"clock steps": 6 * scenario.skewed}
        for _ in range(rng.randint(2, 4)):
            name = rng.choice(scenario.sweeps)
            if scenario.edits and world.chance(0.6):
                self.edit[name] = rng.choice(EDITS)
            shards = 2 if scenario.stop == "at_end" and world.chance(0.25) else 1
            for shard in rng.sample(range(shards), rng.randint(1, shards)):
                runner = self.launch(
                    name,
                    shard=shard,
                    shards=shards,
                    concurrency=rng.choice([1, 2, 3, None]),
                    cases_per_task=rng.choice([1, 1, 3]),
                    max_attempts=rng.choice([1, 2, 5]),
                    lease=rng.uniform(2, 6) if world.chance(0.2) else None,
                )
                world.counts["known lease ends"] += bool(runner.options.lease)
                if scenario.skewed:
                    runner.skew_s = rng.choice([-3600, -20, 0, 2, 20, 3600])
                for fault in rng.choices(list(faults), list(faults.values()), k=rng.choice([1, 1, 2])):
                    step = rng.randrange(rng.choice([120, 120, 400]))
                    runner.faults[step] = functools.partial(runner.suffer, fault)
            overlap_s = rng.uniform(0, 4 * scenario.latency_s + 20 * scenario.store_s)
            world.run(
                overlap_s if world.chance(0.3) else math.inf,
                until=lambda runner=runner: runner.dead or runner.wakes > world.now,
            )
            if world.chance(0.3):
                self.control(name, rng.choice([resolve_all, functools.partial(_declare_lost, runner.name)]))

    def control(self, name, action):
        """What a person or the control plane does to a sweep, from a process of its own."""

        async def main():
            opened = await log.Log(sweep_files(self.disk, name), SweepState(), process.clock).open()
            if opened.state.plan:
                await action(opened, process.clock.wall())

        process = Process(self.world, self.scenario.store_s)
        process.start(main())

    def drain(self):
        self.world.run()
        for process in self.world.processes:
            if not process.dead:
                self.world.breach("no hang", f"{process.name} waits for something that cannot come")
                process.kill()

    def calm(self):
        """Each run comes on a new day, after the user has released what was held and reopened each error."""
        self.flaky = self.provider.trouble = 0
        for name in self.scenario.sweeps:
            for _ in range(MOST_CALM_RUNS):
                self.world.run(86_400)
                if self.scenario.on_lost or self.scenario.agent or self.world.counts["rejected cases"]:
                    self.control(name, resolve_all)
                    self.drain()
                runner = self.launch(name, lifted=True)
                self.drain()
                if runner.finished:
                    break
            else:
                self.world.breach("finishes", f"{name} is unfinished after {MOST_CALM_RUNS} calm runs")

    def fingerprint(self):
        calls = [(call.process.name, call.asked, call.case, call.at) for call in self.provider.seen]
        return hashlib.sha256(repr([calls, self.disk.logs("")]).encode()).hexdigest()


async def resolve_all(opened, at):
    await resolve.replay(opened, opened.state.current(), at)
    with contextlib.suppress(BadInput):  # A run changed the plan meanwhile.
        await resolve.reopen(opened, opened.state.current(), at)


async def _declare_lost(run, opened, at):
    await mark_lost(opened, run, at)


@contextlib.contextmanager
def _simulated(schedule, seed):
    append = log.Log._append

    async def noting(self, records):
        if acknowledged := await append(self, records):
            schedule.acknowledged += [(self.files.folder, as_row(self.files.layout, r)) for r in records]
        return acknowledged

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "urandom", random.Random(seed).randbytes)
        patch.setattr(log, "COMMITS_PER_CHECKPOINT", 5)
        patch.setattr(log.Log, "_append", noting)
        patch.setattr(make_model, "Template", _template)
        # The agent asks through the engine itself, so it is metered with no route to a gateway.
        patch.setattr(Apps, "check_still_metered", lambda apps: None)
        for replacement in () if schedule.scenario.parquet else cheap_codec():
            patch.setattr(*replacement)
        try:
            yield
        finally:
            schedule.world.close()


def simulate(seed, scenario=None, storm=Schedule.storm):
    """Gives the schedule, played and judged. `storm` starts the runs that meet faults."""
    schedule = Schedule(seed, scenario or scenario_of(seed))
    with _simulated(schedule, seed):
        storm(schedule)
        schedule.drain()
        checks.summaries(schedule, finished=False)
        schedule.calm()
        checks.everything(schedule)
    return schedule
