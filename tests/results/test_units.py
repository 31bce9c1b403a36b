from engine import failure, on_cases, plan_of, sweep
from twoclocks import read_units


def test_each_current_unit_has_a_row_in_the_plans_order_with_its_last_outcome(witness):
    sweep(plan_of(witness.url, 9, prompt="Before. {{ input }}"))
    witness.override = on_cases(lambda _, prompt: failure(429, "slow down") if "is 3 " in prompt else None)
    plan = plan_of(witness.url, 300)
    sweep(plan, max_attempts=1)
    units = read_units("s")
    assert list(units["key"]) == [unit.key for unit in plan.units]
    assert [case["id"] for case in units["case"]] == list(units["case_id"])
    scored = units[units["state"] == "terminal"]
    assert list(scored["passed"]) == [int(case[1:]) % 4 > 0 for case in scored["case_id"]]
    assert units.drop(scored.index)[["case_id", "state", "reason"]].values.tolist() == [
        ["c3", "deferred", "throttled"]
    ]
