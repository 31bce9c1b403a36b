"""The engine keeps its promises under simulated faults, and the simulation notices when it does not."""

import functools
import itertools
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from simulation.scenario import MIDNIGHT, Scenario
from simulation.schedule import FAULTS, resolve_all, simulate
from twoclocks.calls.meter import Meter
from twoclocks.calls.reservation import Hold, Reservation
from twoclocks.calls.state import Use
from twoclocks.ledger.log import Log
from twoclocks.sweep import attempt, rules
from twoclocks.sweep.state import SweepState
from twoclocks.sweep.stored import StoredOutputs


def test_seeded_schedules_breach_nothing():
    counts = Counter()
    # Also a long outage under a small cap, a frozen run under a rate, and a baseline that is reopened.
    for seed in (*range(50), 2524, 4728, 8092):
        world = simulate(seed).world
        assert not world.breaches, f"repeat it with: PYTHONPATH=tests python -m simulation 1 {seed}"
        counts += world.counts
    assert {*FAULTS, "clock steps", "lost acknowledgements", "throttles of wrong answers"} <= counts.keys()


def test_a_seed_replays_exactly_in_another_process():
    seeds = range(1, 6)
    code = f"from simulation.schedule import simulate\nfor s in {seeds}: print(simulate(s).fingerprint())"
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTHONHASHSEED": "random"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split()
    assert printed == [simulate(seed).fingerprint() for seed in seeds]
    assert len(set(printed)) == len(seeds)


def at_each_step(scenario, story, stride=1):
    """Plays `story(schedule, strike)` once for each step of the run that it passes to `strike`."""
    for step in itertools.count(0, stride):
        struck = []

        def strike(runner, fault, step=step, struck=struck):
            action = functools.partial(runner.suffer, fault) if isinstance(fault, str) else fault
            runner.faults[step] = lambda: (struck.append(step), action())

        breaches = simulate(step, scenario, functools.partial(story, strike=strike)).world.breaches
        assert not breaches, f"at step {step}"
        if not struck:
            assert step > 10
            return


def killed(schedule, strike):
    strike(schedule.launch("one", concurrency=2), "kills")
    schedule.drain()
    schedule.launch("one")


def test_a_kill_at_every_await():
    at_each_step(Scenario(cases=2, on_lost="hold", judge=True, limits=(("tokens_per_day", 5000),)), killed)


def test_a_kill_at_every_await_of_a_conversation():
    at_each_step(Scenario(cases=1, agent=True, limits=(("requests_per_minute", 600),)), killed)


def overtaken_by_an_edit(schedule, strike):
    first = schedule.launch("one")
    schedule.edit["one"] = "expected"
    strike(first, lambda: schedule.launch("one"))


def moved_to_another_shard(schedule, strike):
    strike(schedule.launch("one"), "kills")
    schedule.edit["one"] = "order"
    for shard in (0, 1):
        schedule.drain()
        schedule.launch("one", shard=shard, shards=2)


def edited_and_put_back(schedule, strike):
    schedule.launch("one", lease=1)
    schedule.drain()
    schedule.edit["one"] = "expected"
    strike(schedule.launch("one"), "kills")
    schedule.drain()
    schedule.edit["one"] = "none"
    schedule.launch("one")


def edited_and_cut_short(schedule, strike):
    strike(schedule.launch("one"), "kills")
    schedule.drain()
    schedule.edit["one"] = "expected"
    schedule.launch("one", lease=1)


def overtaken(schedule, strike):
    strike(schedule.launch("one", concurrency=1), lambda: schedule.launch("one", concurrency=1))


def overtaken_while_grading(schedule, strike):
    schedule.launch("one")
    schedule.drain()
    schedule.edit["one"] = "expected"
    overtaken(schedule, strike)


def reopened_meanwhile(schedule, strike):
    schedule.provider.rejects = {"c0"}
    schedule.launch("one")
    schedule.drain()
    schedule.provider.rejects = set()
    runner = schedule.launch("one", lifted=True)
    strike(runner, lambda: (runner.freeze(1), schedule.control("one", resolve_all)))


def stalled(schedule, strike, seconds, **options):
    runner = schedule.launch("one", **options)
    strike(runner, lambda: setattr(runner.store, "down_until", schedule.world.now + seconds))


def stalled_over_midnight(schedule, strike):
    stalled(schedule, strike, 2, concurrency=2)


def stalled_for_a_minute(schedule, strike):
    runner = schedule.launch("one")
    strike(runner, lambda: runner.freeze(61))
    schedule.world.run(0.5)
    runner.faults.clear()  # Later steps only poll for the next minute.


def clock_set_back(schedule, strike):
    runner = schedule.launch("one")
    strike(runner, lambda: setattr(runner, "skew_s", -3600))


def stalled_near_the_lease_end(schedule, strike):
    stalled(schedule, strike, 1, lease=6, margin=2)


@pytest.mark.parametrize(
    ("story", "scenario", "stride"),
    [
        (overtaken_by_an_edit, Scenario(on_lost="hold", store_s=0.1), 5),
        (moved_to_another_shard, Scenario(cases=4, on_lost="hold"), 15),
        (edited_and_put_back, Scenario(on_lost="hold"), 15),
        (edited_and_cut_short, Scenario(on_lost="undo"), 15),
        (overtaken, Scenario(cases=3, models=("weak", "strong"), stop="when_decided", store_s=0.1), 9),
        (overtaken_while_grading, Scenario(cases=6, judge=True), 12),
        (reopened_meanwhile, Scenario(), 2),
        (stalled_over_midnight, Scenario(cases=8, limits=(("requests_per_day", 4),), epoch=MIDNIGHT - 1), 9),
        (stalled_for_a_minute, Scenario(cases=8, limits=(("tokens_per_minute", 250),)), 9),
        (clock_set_back, Scenario(cases=2, limits=(("requests_per_minute", 120),)), 3),
        (stalled_near_the_lease_end, Scenario(latency_s=1.3), 4),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_hard_moment_at_any_step(story, scenario, stride):
    at_each_step(scenario, story, stride)


def without_intents(patch):
    async def skip(self, hold=None):
        self._intent = {"attempt_id": "unrecorded"}

    patch.setattr(attempt.Attempt, "_intend", skip)


def without_uniqueness(patch):
    refusal = rules.refusal

    def lenient(phase, attempts, move, *rest, **owner):
        return None if move is rules.Move.FINISH else refusal(phase, attempts, move, *rest, **owner)

    patch.setattr(rules, "refusal", lenient)


def without_the_fence(patch):
    patch.setattr(rules, "FENCED", set())


def without_reservations(patch):
    async def grant(meter, request, purpose, sweep, endpoint):
        return Hold(Reservation("none", request.model, purpose, sweep), 0, None, meter.today(), 0.0, [])

    patch.setattr(Meter, "hold", grant)


def without_recall(patch):
    async def forget(stored, call_key):
        return None

    patch.setattr(StoredOutputs, "reply", forget)


def without_settling_truly(patch):
    patch.setattr(SweepState, "used_under", lambda state, reservation: Use())


def without_reading_the_winner(patch):
    patch.setattr(Log, "_create", lambda log, path, data: log.files.store.create(path, data) or True)


@pytest.mark.parametrize(
    ("mutate", "invariants"),
    [
        (without_intents, {"intent first", "audit intent_first"}),
        (without_uniqueness, {"one result", "audit uniqueness"}),
        (without_the_fence, {"audit fencing"}),
        (without_reservations, {"reserved first", "charged", "caps"}),
        (without_recall, {"bought once"}),
        (without_settling_truly, {"charged"}),
        (without_reading_the_winner, {"durable"}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_checks_can_fail(monkeypatch, mutate, invariants):
    mutate(monkeypatch)
    unseen = set(invariants)
    for seed in range(1, 200):
        unseen -= {breach.partition(":")[0] for breach in simulate(seed).world.breaches}
        if not unseen:
            break
    assert not unseen
