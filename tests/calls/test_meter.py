import asyncio
import time
from datetime import UTC, datetime

import pytest

from engine import answer, case_calls, failure, on_cases, plan_of, sweep, until, work
from twoclocks.calls.messages import AboutAccount
from twoclocks.calls.spend import read_spend
from twoclocks.calls.state import day_of, next_day
from twoclocks.clock import Clock
from twoclocks.errors import BadInput
from twoclocks.gateway.relay import Allowed, Relay
from twoclocks.ledger import log
from twoclocks.ledger.store import open_store
from twoclocks.sweep.feasibility import assess


def limited(witness, **limits):
    return {"url": witness.url, "limits": limits}


def spend():
    return read_spend(open_store(), time.time())


def test_six_concurrent_calls_of_300_under_a_cap_of_1000(witness):
    witness.override = on_cases(lambda *_: answer("1", tokens=300))
    plan = plan_of(limited(witness, tokens_per_day=1000), 6, params={"max_tokens": 291})
    for _ in range(2):
        variant = sweep(plan, concurrency=6)["variants"]["a"]
        assert (variant["terminal"], variant["deferrals"], witness.stats()["refused"]) == (
            3,
            {"budget": 3},
            3,
        )


def test_a_cap_holds_for_other_sweeps_until_it_is_lifted(witness):
    sweep(plan_of(limited(witness, requests_per_day=12), name="first"))
    summary = sweep(plan_of(witness.url))
    assert (witness.stats()["served"], summary["variants"]["a"]["deferrals"]) == (12, {"budget": 4})
    assert summary["not_before"] == next_day(time.time(), "UTC")
    assert sweep(plan_of(limited(witness, requests_per_day="unlimited")))["complete"]


def test_a_cap_outlives_its_key_and_a_missing_key_is_named(witness, monkeypatch):
    endpoint = limited(witness, requests_per_day=9) | {"api_key_env": "MY_KEY"}
    with pytest.raises(BadInput, match="MY_KEY"):
        sweep(plan_of(endpoint))
    monkeypatch.setenv("MY_KEY", "first-key")
    assert sweep(plan_of(endpoint, name="first"))["complete"]
    monkeypatch.setenv("MY_KEY", "second-key")
    assert list(sweep(plan_of(endpoint | {"limits": {}}, name="rotated"))["deferrals"]) == ["budget"]
    assert sweep(plan_of(endpoint | {"account": "team"}, name="other"))["complete"]
    assert [(row["account"], row["used"]) for row in spend()["limits"]] == [("default", 9), ("team", 8)]


def test_a_models_own_limit_leaves_the_others_free(witness):
    endpoint = {"url": witness.url, "model_limits": {"a": {"requests_per_day": 4}}}
    variants = sweep(plan_of(endpoint, variants={"a": "a", "b": "b"}))["variants"]
    assert (variants["a"]["terminal"], variants["b"]["terminal"]) == (4, 8)


def test_sweeps_that_share_a_pool_never_pass_it_and_use_most_of_it(witness, monkeypatch):
    monkeypatch.setattr(log, "COMMITS_PER_CHECKPOINT", 8)

    async def together():
        plans = [plan_of(limited(witness, tokens_total=1500), 100, name=f"s{n}") for n in range(4)]
        await asyncio.gather(*map(work, plans))

    asyncio.run(together())
    assert 1200 <= witness.tokens <= 1500
    (limit,) = spend()["limits"]
    assert (limit["used"], limit["left"]) == (witness.tokens, 1500 - witness.tokens)


def test_a_refusal_releases_its_tokens_and_a_reply_without_usage_keeps_them(witness):
    replies = {"is 0 ": failure(429, "slow down"), "is 1 ": (200, {}, b"")}
    witness.override = lambda model, prompt: next((r for text, r in replies.items() if text in prompt), None)
    sweep(plan_of(witness.url, 3), max_attempts=1, label="trial")
    cases, _ = spend()["use"]
    assert (cases["label"], cases["model"], cases["purpose"], cases["requests"]) == ("trial", "a", "case", 3)
    assert (cases["tokens"] - cases["estimated"], cases["estimated"] > 16) == (8, True)


def test_a_dead_runs_calls_stay_charged_as_estimated(witness):
    witness.holds = lambda number: number <= 2

    async def kill(run):
        await until(lambda: case_calls(witness) == 2)
        return True

    sweep(plan_of(witness.url, 2), during=kill)
    assert sweep(plan_of(witness.url, 2))["redispatches"] == {"lease_lost": 2}
    used = spend()
    assert used["requests"] == witness.stats()["served"]
    assert used["tokens"] - used["estimated"] < witness.tokens <= used["tokens"]


def test_an_output_cap_that_can_never_fit_is_a_fault_of_configuration(witness):
    summary = sweep(plan_of(limited(witness, tokens_per_day=100), params={"max_tokens": 500}))
    assert "Lower max_tokens" in summary["deferrals"]["misconfigured"]["message"]
    assert witness.stats()["served"] == 0


def test_a_declared_rate_spaces_the_calls_of_every_sweep(witness):
    async def together():
        await asyncio.gather(
            *(work(plan_of(limited(witness, requests_per_minute=1200), 10, name=n)) for n in "st")
        )

    asyncio.run(together())
    sweep(plan_of(witness.url, 5, name="u"))
    assert len(witness.times) == 28
    assert witness.times[-1] - witness.times[0] >= 26 * 0.05


def test_the_day_follows_the_providers_zone():
    moment = datetime(2026, 3, 8, 7, tzinfo=UTC).timestamp()
    assert (day_of(moment, "UTC"), day_of(moment, "America/Los_Angeles")) == ("2026-03-08", "2026-03-07")
    # The clocks go forward that night, so the next day has 23 hours.
    midnight = next_day(moment, "America/Los_Angeles")
    assert (midnight - moment, next_day(midnight, "America/Los_Angeles") - midnight) == (3600, 23 * 3600)


def test_the_feasibility_check_names_the_clock_that_binds(witness):
    def check(name, limits, **options):
        found = []

        async def look(run):
            found.append(assess(run))
            return True

        sweep(plan_of(limited(witness, **limits) | {"id": name}, 640, name=name), during=look, **options)
        return found[0]

    by_budget = check("daily", {"requests_per_day": 50}, lease="10m")
    assert (by_budget.fits, by_budget.binds, by_budget.days, by_budget.paths[0].calls_today) == (
        True,
        "budget",
        14,
        49,
    )
    by_lease = check("paced", {"requests_per_minute": 20}, lease="10m")
    assert (by_lease.fits, by_lease.binds, by_lease.leases) == (False, "lease", 4)
    assert "640 under requests_per_minute 20: 33.9 min" in by_lease.explain()


def test_a_lowered_cap_holds_though_its_sweep_is_finished_and_a_workers_run_starts_again(witness):
    def plan(cap):
        return plan_of({"url": witness.url, "limits": {"requests_per_day": cap}}, 1)

    async def start_under_up():
        endpoint = plan(1000).spec.endpoint
        relay = Relay(open_store(), Allowed([endpoint], sweep="s"), Clock())
        await relay.account(AboutAccount(endpoint=endpoint))
        await relay.aclose()

    for cap in (1000, 5):
        assert sweep(plan(cap))["complete"]
    asyncio.run(start_under_up())
    assert [limit["ceiling"] for limit in read_spend(open_store(), 0)["limits"]] == [5]
