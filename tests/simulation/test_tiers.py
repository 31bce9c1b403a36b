"""The production engine against simulated tiers. `python -m simulation.tiers` plays more of them."""

from dataclasses import replace

import pytest

from limiters import Limit
from simulation.tier import Tier, bench
from simulation.tiers import QUICK, RATES, ROWS, SLOW, both, measure
from twoclocks.sweep.feasibility import assess


def busiest(served, unit, seconds):
    return max(sum(c.costs[unit] for c in served if 0 <= c.at - first.at < seconds) for first in served)


@pytest.mark.parametrize(
    "name, seed",
    [
        ("but the output cap counts", 1),
        ("OpenAI", 0),
        ("four models share", 1),
        ("Unstated: 8,000 tokens", 2),
        ("for each of two models", 0),
        ("two models share 30", 2),
        ("Unstated: 20 a second", 0),
        ("2 remembered", 0),
    ],
)
def test_a_tier_is_used_with_few_refusals(name, seed):
    (row,) = (row for row in ROWS if name in row.name)
    used, refused, unscored = measure(row, seed)
    assert used >= 0.85 and refused <= row.most_refused and not unscored


def test_slow_calls_use_a_declared_rate_and_stay_within_it():
    with bench(Tier(both("sliding", 30, 6000), declared=RATES, **SLOW)) as made:
        made.sweep()
        served = made.endpoint.served
        assert made.share_of_limit(served[10:]) >= 0.85 and not made.endpoint.refusals
        assert busiest(served, "tokens", 600) <= 60_000 and busiest(served, "requests", 60) <= 30


def test_a_prompt_of_two_thirds_of_a_declared_rate_is_sent():
    with bench(
        Tier(both("sliding", 30, 6000), declared=RATES, cases=3, **SLOW | {"prompts": (3900,)})
    ) as made:
        assert made.sweep().outcomes == {"scored": 3}


def test_one_models_limit_neither_slows_nor_refuses_another():
    with bench(
        Tier((Limit("sliding", 5),), models=2, only="m0", cases=30, **QUICK | {"concurrency": 2})
    ) as made:
        began = made.world.now
        assert made.sweep().outcomes == {"scored": 60} and made.endpoint.most_in_flight == 2
        assert max(call.at for call in made.endpoint.served if call.model == "m1") < began + 5
        assert made.sweep("other", models=["m1"], lease=10).outcomes == {"scored": 30}
        assert (
            "learnt rate of 5 a minute for m0" in made.sweep("same", models=["m0"], lease=90).refusal.message
        )


@pytest.mark.parametrize("noise, within_s", [({}, 1.5), ({"hard": 0.25}, 6), ({"busy": 0.1}, 6)])
def test_refusals_of_single_cases_are_no_limit(noise, within_s):
    with bench(Tier(**QUICK, **noise)) as made:
        assert made.sweep().outcomes == {"scored": 300}
        assert made.endpoint.served[-1].at - made.endpoint.served[0].at < within_s


def test_an_endpoint_that_refuses_everything_draws_few_calls():
    with bench(Tier(busy=1, **QUICK)) as made:
        assert made.sweep().outcomes == {"throttled": 300} and made.endpoint.refusals.total() <= 25


def test_a_spent_daily_quota_ends_the_run_and_sets_no_pace():
    with bench(Tier((Limit("bucket", 50, 86_400),), "groq", cases=80, **QUICK)) as made:
        began = made.world.now
        assert made.sweep().outcomes == {"scored": 49, "quota": 31} and made.world.now < began + 5


def test_a_tiny_daily_cap_is_not_spent_on_finding_a_rate():
    limit = Limit("sliding", 3, 1, shared=True)
    with bench(Tier((limit,), models=3, cases=6, declared=(("requests_per_day", 7),), **QUICK)) as made:
        assert made.sweep().outcomes["scored"] >= 3
        assert len(made.endpoint.served) + made.endpoint.refusals.total() <= 7


@pytest.mark.parametrize("concurrency", [None, 4])
def test_a_tenth_of_the_cases_past_the_timeout_leave_the_rest_scored(concurrency):
    with bench(Tier(cases=200, latency_s=60, tail=0.86, longest_s=1e6, concurrency=concurrency)) as made:
        outcomes = made.sweep().outcomes
        assert outcomes["scored"] >= 170 and set(outcomes) == {"scored", "timeout"}


def test_units_that_were_never_sent_say_so():
    with bench(Tier(cases=100, latency_s=500, tail=0, longest_s=1e6)) as made:
        outcomes = made.sweep().outcomes
        assert outcomes["timeout"] == len(made.endpoint.tries) - 1 == 100 - outcomes["not_sent"] < 30


@pytest.mark.parametrize("declared", [(), (("requests_per_minute", 10),)])
def test_a_quick_preflight_does_not_vouch_for_slow_cases(declared):
    with bench(Tier(cases=12, latency_s=60, tail=0, declared=declared)) as made:
        first = made.sweep(lease=100)
        assert "may fit, but no case has been timed" in first.said[0] and "1 tiny call" in first.said[0]
        assert first.outcomes["scored"] >= 3 and not made.endpoint.cut
        made.tier = replace(made.tier, cases=100)
        other = made.sweep("other", lease=100)
        assert "cases of earlier sweeps" in other.refusal.message
        (path,) = assess(other.sweep).as_json()["paths"]
        assert (
            path["typical_s"] == pytest.approx(60, abs=1)
            and path["rests_on"][0]["tokens"] == "earlier sweeps"
        )


@pytest.mark.parametrize("step_s", [70, -600])
def test_a_step_of_the_wall_clock_passes_no_rate_and_stops_no_calls(step_s):
    tier = Tier(both("sliding", 30, 6000), declared=RATES, cases=25, prompts=(300,), hard=0.1, latency_s=0.5)
    with bench(tier) as made:
        began, run = made.world.now, made.start()
        made.world.run(30)
        made.skew_s = run.skew_s = step_s
        made.finish()
        made.skew_s += step_s
        assert run.outcomes == made.sweep("next").outcomes == {"scored": 25}
        assert busiest(made.endpoint.served, "tokens", 60) <= 6000 and made.world.now < began + 330
        assert made.endpoint.refusals.total() == sum(tries > 1 for tries in made.endpoint.tries.values()) < 10


@pytest.mark.parametrize("concurrency", [None, 64])
def test_a_crowded_server_gets_fewer_calls_until_every_case_fits(concurrency):
    with bench(Tier(cases=80, prompts=(800,), context=1500, concurrency=concurrency)) as made:
        assert made.sweep(max_attempts=2).outcomes == {"scored": 80}


def test_a_large_prompt_does_not_wait_behind_its_own_preflight():
    with bench(Tier(declared=RATES, cases=1, prompts=(4500,), tail=0)) as made:
        assert made.sweep(lease=30).outcomes == {"scored": 1}


def test_a_small_trial_does_not_get_a_sweep_refused_that_fits():
    with bench(Tier(cases=4, latency_s=8, tail=0)) as made:
        made.sweep("trial")
        made.tier = replace(made.tier, cases=130)
        assert made.sweep(lease=62).outcomes == {"scored": 130}


def test_the_estimate_counts_the_calls_in_flight_that_a_cap_allows():
    tier = Tier(cases=60, latency_s=4, tail=0, max_tokens=8192, declared=(("tokens_per_day", 200_000),))
    with bench(tier) as made:
        [path] = assess(made.sweep(lease=12, partial=True).sweep).paths
        assert path.concurrency == made.endpoint.most_in_flight == 5


def test_calls_that_outlast_the_lease_are_the_reason_that_the_rest_wait():
    with bench(Tier(cases=60, latency_s=25, tail=0)) as made:
        made.sweep(lease=15)
        assert "Use --lease" in made.sweep(lease=15).refusal.message
