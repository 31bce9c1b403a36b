"""Preflights under small caps, and requests that adapt to a refusal."""

import pytest

from engine import case_calls, failure, plan_of, records, sweep
from gateway import Gateway, output_limit, reasoning_model

THREE = {name: name for name in "abc"}


@pytest.fixture
def gateway(start_witness):
    return start_witness(Gateway())


def capped(gateway, **limits):
    return {"url": gateway.url, "limits": limits}


def preflights(gateway):
    return sum("single word" in request.body["messages"][0]["content"] for request in gateway.requests)


def test_three_requests_a_day_buy_three_answers(gateway):
    sweep(plan_of(capped(gateway, requests_per_day=3), variants=THREE), partial=True)
    assert sorted(request.body["model"] for request in gateway.requests) == ["a", "b", "c"]
    assert case_calls(gateway) == len(records("terminal")) == 3


@pytest.mark.parametrize(("limits", "made"), [({"requests_per_day": 50}, 2), ({"tokens_total": 2000}, 0)])
def test_all_runs_together_keep_to_the_share(gateway, limits, made):
    for name in ("one", "two"):
        sweep(plan_of(capped(gateway, **limits), 1, name=name, variants=THREE))
    assert (preflights(gateway), case_calls(gateway)) == (made, 6)


def test_a_cap_that_headers_state_counts_in_later_runs_too(gateway):
    gateway.headers = {"x-ratelimit-limit-requests-day": 20, "x-ratelimit-remaining-requests-day": 19}
    for name in ("one", "two"):
        sweep(plan_of(gateway.url, 1, name=name, variants=THREE))
    assert (preflights(gateway), case_calls(gateway)) == (1, 6)


@pytest.mark.parametrize(("bad", "calls"), [("abc", 1), ("c", 3)])
def test_the_first_case_finds_a_bad_key_or_model(gateway, bad, calls):
    gateway.refuses = lambda request: failure(401, "No.") if request.body["model"] in bad else None
    summary = sweep(plan_of(capped(gateway, requests_per_day=10), variants=THREE), partial=True)
    assert len(gateway.requests) == calls
    assert list(summary["deferrals"]) == ["misconfigured"]


@pytest.mark.parametrize("limits", [{}, {"requests_per_day": 10}])
def test_the_caps_name_adapts_once_and_no_key_changes(gateway, limits, caplog):
    gateway.refuses = reasoning_model
    plan = plan_of(capped(gateway, **limits), 4)
    sweep(plan, max_attempts=1)
    first, *later = (request.body for request in gateway.requests)
    assert first["max_tokens"] == 16
    assert {body["max_completion_tokens"] for body in later} == {16}
    assert caplog.text.count("sent as max_completion_tokens") == 1
    assert [row["reason"] for row in records("deferred") + records("preflight") if row["reason"]] == [
        "misconfigured"
    ]
    assert {row["call_key"] for row in records("terminal")} == {
        unit.call_key for unit in plan_of(gateway.url, 4).units
    }


def test_a_judge_adapts_and_so_do_the_cases_beside_it(gateway):
    gateway.refuses = reasoning_model
    gateway.answer = lambda model, prompt: "GRADE: PASS"
    sweep(plan_of(capped(gateway, requests_per_day=15), 3, scorer={"type": "judge", "model": "j"}))
    assert [row["passed"] for row in records("terminal")] == [True] * 3
    assert len(gateway.requests) == 6 + 2


def test_the_default_cap_is_lowered_and_a_users_is_not(gateway):
    gateway.refuses = output_limit
    sweep(plan_of(gateway.url, 2, params={}))
    assert [request.body["max_tokens"] for request in gateway.requests] == [1024, 1000, 1000, 1000]
    summary = sweep(plan_of(gateway.url, 2, name="own", params={"max_tokens": 1024}))
    assert len(gateway.requests) == 5
    assert "Lower max_tokens (--max-tokens)" in summary["deferrals"]["misconfigured"]["message"]


def test_only_our_own_plugin_is_left_out(gateway):
    gateway.refuses = lambda r: failure(400, "Unknown plugin id") if "compression" in str(r.body) else None
    endpoint = {"provider": "openrouter", "url": gateway.url, "api_key_env": None}
    sweep(plan_of(endpoint, 1, params={"plugins": [{"id": "web"}]}))
    assert gateway.requests[-1].body["plugins"] == [{"id": "web"}]
    summary = sweep(plan_of(endpoint, 1, name="own", params={"plugins": [{"id": "context-compression"}]}))
    assert (len(gateway.requests), list(summary["deferrals"])) == (4, ["misconfigured"])


@pytest.mark.parametrize(("settings", "calls"), [({}, 2), ({"cap_field": "max_tokens"}, 1)])
def test_adapting_ends_and_spares_a_name_that_the_user_chose(gateway, settings, calls):
    gateway.refuses = lambda request: failure(400, "Unknown field max_tokens or max_completion_tokens")
    summary = sweep(plan_of({"url": gateway.url, **settings}))
    assert (len(gateway.requests), list(summary["deferrals"])) == (calls, ["misconfigured"])


def test_a_refusal_that_means_cut_off_is_no_fault(gateway):
    cut = "Could not finish the message because max_tokens or model output limit was reached."
    gateway.refuses = lambda request: failure(400, cut)
    sweep(plan_of(gateway.url, 2))
    assert [row["truncated"] for row in records("terminal")] == [True, True]
