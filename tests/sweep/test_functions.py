"""A function may change the world, so an unknown outcome is held."""

import asyncio

import pytest

from engine import plan_of, records, sweep, until, with_log
from twoclocks.sweep import resolve


class World:
    def __init__(self):
        self.log = []
        self.hang = True

    def plan(self, scorer="exact", **variant):
        async def act(case):
            self.log.append(f"act {sorted(case)}")
            await asyncio.sleep(60 if self.hang else 0)
            return "0"

        function = {"ref": act, "version": "1"}
        return plan_of(None, 1, variants={"f": {"function": function, **variant}}, params={}, scorer=scorer)

    async def undo(self, case):
        self.log.append("undo")

    def lose_the_lease(self, **variant):
        async def kill(run):
            await until(lambda: self.log)
            return True

        assert sweep(self.plan(**variant), during=kill)["variants"]["f"]["intent_without_commit"] == 1
        self.hang = False


ACT = "act ['id', 'input']"


@pytest.fixture
def world():
    return World()


def test_a_lost_lease_holds_the_unit_until_it_is_released(world):
    world.lose_the_lease()
    for scorer in ("exact", "exact", "number"):
        assert sweep(world.plan(scorer))["variants"]["f"]["deferrals"] == {"held": 1}
    assert world.log == [ACT]
    assert with_log(lambda log: resolve.replay(log, log.state.current(), 0.0)) == 1
    assert sweep(world.plan("number"))["variants"]["f"]["passed"] == 1
    assert world.log == [ACT, ACT]


def test_a_timeout_holds_the_unit_and_rejecting_it_keeps_it_in_the_denominator(world):
    assert sweep(world.plan(timeout=0.05))["variants"]["f"]["deferrals"] == {"held": 1}
    assert with_log(lambda log: resolve.reject(log, log.state.current(), 0.0, deferred_too=False)) == 1
    variant = sweep(world.plan(timeout=0.05))["variants"]["f"]
    assert (variant["error_reasons"], variant["bounds"], world.log) == (
        {"rejected_by_user": 1},
        [0, 1],
        [ACT],
    )


def test_on_lost_replay_runs_it_again(world):
    world.lose_the_lease(on_lost="replay")
    assert sweep(world.plan(on_lost="replay"))["complete"]
    assert world.log == [ACT, ACT]


def test_a_compensating_function_runs_first(world):
    on_lost = {"ref": world.undo, "version": "1"}
    world.lose_the_lease(on_lost=on_lost)
    assert sweep(world.plan(on_lost=on_lost))["complete"]
    assert world.log == [ACT, "undo", ACT]


def test_a_function_that_raises_is_that_units_error():
    plan = plan_of(None, 2, variants={"f": lambda case: 1 // int(case["id"][1:]) * 2}, params={})
    variant = sweep(plan)["variants"]["f"]
    assert (variant["passed"], variant["error_reasons"]) == (1, {"function_error": 1})


def test_thinking_in_a_functions_text_is_kept_and_not_graded():
    function = {"ref": lambda case: "<think>5</think>0", "version": "1"}
    assert (
        sweep(plan_of(None, 1, variants={"f": {"function": function}}, params={}))["variants"]["f"]["passed"]
        == 1
    )
    assert [(row["output"], row["thinking"]) for row in records("terminal")] == [("0", "5")]
