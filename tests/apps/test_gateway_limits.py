"""An app's calls under quotas, throttles, caps and limits on loops."""

import asyncio
import contextlib

import pytest

from engine import failure, records, sweep
from fake_app import app_plan, forgiving
from twoclocks.calls.caller import calling
from twoclocks.calls.lease import Lease
from twoclocks.clock import Clock
from twoclocks.ledger.store import open_store
from twoclocks.sweep.feasibility import assess
from twoclocks.sweep.options import RunOptions
from twoclocks.sweep.run import SweepRun
from witness import too_many


@pytest.mark.parametrize(("on_lost", "reason"), [("replay", "quota"), ("hold", "held")])
def test_an_answer_after_a_spent_quota_is_never_graded_and_no_other_unit_starts(model, on_lost, reason):
    model.refuse = lambda body: too_many("requests per day", 3600) if model.paid.total() >= 6 else None
    plan = app_plan(model.url, forgiving, cases=5, on_lost=on_lost)
    variant = sweep(plan, concurrency=1)["variants"]["app"]
    assert (variant["scored"], variant["deferred"], len(records("intent"))) == (1, 4, 2)
    assert variant["deferrals"].get(reason) == (4 if on_lost == "replay" else 1)


def test_a_cap_holds_and_a_raised_one_goes_on_from_there(model):
    def capped(tokens):
        return app_plan({"url": model.url, "limits": {"tokens_total": tokens}}, forgiving, cases=8)

    summary = sweep(capped(4000))
    assert 1000 < model.tokens <= 4000
    assert summary["deferrals"].keys() == {"budget"}
    assert {body["max_tokens"] for body in model.bodies} == {1024}
    summary = sweep(capped("unlimited"))
    assert (summary["variants"]["app"]["passed"], model.paid.total()) == (6, 32)


def test_a_call_cut_off_by_our_cap_leaves_its_unit_in_doubt(model):
    model.output_tokens = 2000
    variant = sweep(app_plan({"url": model.url, "limits": {"tokens_total": 10**6}}))["variants"]["app"]
    assert (variant["cut_before_answer"], variant["bounds"]) == (4, [0, 1])


@pytest.mark.parametrize(
    ("more", "named"),
    [
        ({"previous_response_id": "r1"}, "previous_response_id"),
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"messages": [{"role": "user", "content": [{"type": "file", "file": {"file_id": "f"}}]}]}, "`file`"),
    ],
)
def test_what_has_no_bound_is_refused_by_name_under_a_cap(model, more, named):
    endpoint = {"url": model.url, "limits": {"tokens_total": 10**6}}
    summary = sweep(app_plan(endpoint, lambda client, question: client.say(question, **more)))
    assert named in summary["deferrals"]["misconfigured"]["message"]
    assert model.bodies == []


def test_a_throttle_is_a_slow_call_that_is_on_record_and_not_the_apps_time(model):
    model.refuse = lambda body: too_many("per minute", 1) if len(model.bodies) == 2 else None
    summary = sweep(app_plan(model.url, forgiving, cases=1))
    assert [reply["reason"] for reply in records("reply")] == [None, "throttled", None, None, None]
    assert (summary["complete"], len(records("intent"))) == (True, 1)


def test_a_call_is_sent_at_most_max_attempts_times(model):
    model.refuse = lambda body: failure(429, "per minute", retry_after_ms="1")
    summary = sweep(app_plan(model.url, forgiving, cases=1), max_attempts=2)
    assert (len(model.bodies), list(summary["deferrals"])) == (2, ["throttled"])


def test_an_app_that_gives_up_on_a_throttled_call_is_not_graded_for_it(model):
    async def impatient(client, question):
        with contextlib.suppress(TimeoutError):
            return await client.say(question, timeout=0.5 if len(model.bodies) < 2 else None)
        return "Sorry"

    model.refuse = lambda body: too_many("per minute", 1) if len(model.bodies) == 1 else None
    sweep(app_plan(model.url, impatient, cases=1))
    assert ([r["output"] for r in records("terminal")], model.paid.total()) == (["1"], 1)


@pytest.mark.parametrize("limit", [{"max_calls": 3}, {"max_tokens_total": 200}])
def test_an_agent_that_loops_is_wrong_even_where_silence_would_pass(model, limit):
    model.steps = 100
    silence_passes = {"scorer": {"type": "regex", "pattern": "^"}}
    summary = sweep(app_plan(model.url, forgiving, 2, silence_passes, **limit))
    variant = summary["variants"]["app"]
    assert (variant["scored"], variant["passed"], variant["errors"], model.paid.total()) == (2, 0, 0, 6)
    assert next(iter(limit)) in summary["warnings"][0]


def test_the_plan_counts_an_apps_calls_by_its_earlier_answers(model):
    def plan(limit):
        endpoint = {"url": model.url, "limits": {"requests_per_day": 100}}
        return app_plan(endpoint, cases=60, sweep_settings={"limit": limit})

    async def feasibility():
        async with calling(open_store(), Lease(Clock())) as caller:
            return assess(await SweepRun(plan(60), RunOptions(), caller).open())

    assert "unknown until" in asyncio.run(feasibility()).explain()
    sweep(plan(5))
    found = asyncio.run(feasibility())
    assert (found.paths[0].calls, found.paths[0].calls_today, found.days) == (220, 80, 3)


def test_a_loop_is_wrong_in_each_named_part_too(model):
    async def loops_on_one(client, question):
        while "What is 0" in question:
            await client.say(question)
        return await client.say(question)

    def in_parts(case, output):
        return {"passed": True, "parts": {"polite": True}}

    summary = sweep(app_plan(model.url, loops_on_one, 2, {"scorer": in_parts}, max_calls=3))
    assert [one["pass_rate"] for one in summary["variants"]["app"]["scorers"].values()] == [0.5, 0.5]
