"""What each kind of reply does to a sweep."""

import asyncio
import functools
import socket
import time
import tracemalloc

import pytest

from engine import answer, case_calls, failure, files, on_cases, plan_of, records, reply, sweep, until
from twoclocks.errors import Deferral, LedgerUnwritable, Reason
from twoclocks.ledger.store import open_store
from twoclocks.results.audit import audit
from twoclocks.results.summary import exit_status
from witness import Witness, arithmetic


def test_an_error_under_http_200_is_deferred_never_scored(witness):
    witness.override = on_cases(lambda *_: reply(200, {"error": {"code": 429, "message": "slow down"}}))
    variant = sweep(plan_of(witness.url, 2), max_attempts=1)["variants"]["a"]
    assert (variant["deferrals"], variant["pass_rate"]) == ({"throttled": 2}, None)


def test_a_long_wait_defers_the_rest_with_the_time_to_come_back(witness):
    witness.override = on_cases(lambda *_: failure(429, "slow down", retry_after="43200"))
    summary = sweep(plan_of(witness.url, 100), concurrency=2)
    assert (exit_status(summary), summary["variants"]["a"]["deferred"]) == (75, 100)
    assert witness.stats()["refused"] in (1, 2), "only the calls that were already on their way"
    assert summary["not_before"] == pytest.approx(time.time() + 43200, abs=120)


def test_a_spent_quota_defers_the_rest_and_no_answer_is_bought_twice(witness):
    witness.quota_calls = 60
    assert sweep(plan_of(witness.url, 100))["variants"]["a"]["deferrals"] == {"quota": 41}
    witness.quota_calls = 0
    assert sweep(plan_of(witness.url, 100))["variants"]["a"]["passed"] == 75
    assert case_calls(witness) == 100


def test_throttles_that_follow_the_outcome_do_not_bias_the_rate(witness):
    witness.refuse_hard_once = True
    summary = sweep(plan_of(witness.url, 40), max_attempts=1)
    assert (exit_status(summary), summary["variants"]["a"]["bounds"]) == (75, [0.75, 1.0])
    witness.reset()
    summary = sweep(plan_of(witness.url, 40, name="again"))
    assert (summary["variants"]["a"]["pass_rate"], summary["redispatches"]) == (0.75, {"throttled": 10})


def test_an_empty_truncated_reply_is_charged_and_stays_in_the_denominator(witness):
    witness.override = on_cases(lambda *_: answer(None, "length", tokens=64))
    variant = sweep(plan_of(witness.url, 1))["variants"]["a"]
    assert (variant["truncated"], variant["scored"], variant["passed"], variant["tokens"]) == (1, 1, 0, 64)


def test_a_prompt_too_long_is_an_error_that_widens_the_bounds(witness):
    too_long = failure(400, "This model's maximum context length is 10 tokens.")
    witness.override = lambda model, prompt: too_long if "is 0 " in prompt else None
    summary = sweep(plan_of(witness.url, 5))
    variant = summary["variants"]["a"]
    assert (variant["passed"], variant["scored"], variant["errors"], variant["bounds"]) == (
        3,
        4,
        1,
        [0.6, 0.8],
    )
    assert exit_status(summary) == 3


def test_odd_characters_are_stored_and_thinking_is_never_graded(witness):
    outputs = {"1": "\ud83e\x00\u2028", "2": "<think>maybe 6</think>8", "3": "<think>perhaps 8"}
    witness.answer = lambda model, prompt: outputs.get(prompt, "ready")
    sweep(plan_of(witness.url, [{"id": n, "input": n, "expected": "8"} for n in outputs], scorer="number"))
    stored = {row["case_id"]: (row["output"], row["thinking"], row["passed"]) for row in records("terminal")}
    assert stored == {
        "1": ("\\ud83e\x00\u2028", None, False),
        "2": ("8", "maybe 6", True),
        "3": ("", "perhaps 8", False),
    }


def test_a_dead_endpoint_stops_after_a_few_calls_and_does_not_hold_up_another(witness, start_witness):
    dead = start_witness(Witness(override=lambda *_: failure(500, "down")))
    variants = {"up": "a", "down": {"model": "a", "endpoint": dead.url}}
    summary = sweep(plan_of(witness.url, 100, variants=variants))
    assert (summary["variants"]["up"]["scored"], summary["variants"]["down"]["deferrals"]) == (
        100,
        {"server_error": 4, "not_sent": 96},
    )
    assert dead.stats()["refused"] == 5


def test_cases_that_always_fail_do_not_keep_the_others_from_their_turn(witness):
    plan = plan_of(witness.url, 20)
    poison = {unit.case.fields["input"] for unit in plan.units[:3]}
    witness.override = lambda model, prompt: failure(400, "no") if prompt in poison else None
    assert sweep(plan, concurrency=1)["variants"]["a"]["scored"] == 0
    assert sweep(plan, concurrency=1)["variants"]["a"]["scored"] == 17


def test_a_slow_case_has_its_own_deadline(witness):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        endpoint = {"url": f"http://127.0.0.1:{silent.getsockname()[1]}/v1", "timeout": 1}
        variant = sweep(plan_of(endpoint, 3), max_attempts=1)["variants"]["a"]
    assert variant["deferrals"] == {"timeout": 1, "not_sent": 2}
    assert variant["tokens"] > 16, "a call that may have run keeps its reservation"


def test_a_scorer_that_raises_costs_only_its_own_case(witness):
    def scorer(case, output):
        return 1 / (case.id != "c1") > 0

    variant = sweep(plan_of(witness.url, 4, scorer=scorer))["variants"]["a"]
    assert (variant["passed"], variant["error_reasons"]) == (3, {"scorer_error": 1})


def test_when_the_judges_quota_ends_the_resume_calls_only_the_judge(witness, start_witness):
    judge = start_witness(Witness(quota_calls=1 + 2, answer=lambda *_: "It is right.\nGRADE: PASS"))
    plan = plan_of(witness.url, 6, scorer={"type": "judge", "model": "j", "endpoint": judge.url})
    variant = sweep(plan)["variants"]["a"]
    assert (variant["scored"], variant["deferrals"]) == (2, {"quota": 4})
    judge.quota_calls, calls = 0, witness.stats()["served"]
    assert sweep(plan)["variants"]["a"]["passed"] == 6
    assert witness.stats()["served"] == calls == 6 + 1
    assert audit(files())["ok"]


def test_a_judge_that_is_cut_off_is_called_once_a_run_and_its_cap_is_named(witness, start_witness):
    judge = start_witness(Witness(override=on_cases(lambda *_: answer("Let me think", finish="length"))))
    scorer = {"type": "judge", "model": "j", "endpoint": judge.url, "params": {"max_tokens": 12}}
    for runs in (1, 2):
        summary = sweep(plan_of(witness.url, 3, scorer=scorer))
        assert sorted(judge.refused.values()) == [runs] * 3
        assert "max_tokens of 12" in summary["deferrals"]["judge_unreadable"]["message"]
    assert case_calls(witness) == 3


def test_a_known_lease_end_cuts_off_no_call(witness):
    """The first call is the slowest by far, so that no stall of this machine makes the last one a surprise."""
    slow_until = functools.cache(lambda: time.monotonic() + 1)
    witness.latency_s, witness.holds = 0.1, lambda number: number == 1 and time.monotonic() < slow_until()
    variant = sweep(plan_of(witness.url, 400), lease=5, margin=0.5, concurrency=4, partial=True)["variants"][
        "a"
    ]
    assert variant["deferrals"] == {"lease_ending": 400 - variant["terminal"]}
    assert case_calls(witness) == variant["terminal"]


def test_a_stop_lets_calls_in_flight_land(witness):
    witness.latency_s = 0.2

    async def stop(run):
        await until(lambda: case_calls(witness) >= 4)
        run.lease.stop(Deferral(Reason.INTERRUPTED, "stopped"))

    variant = sweep(plan_of(witness.url, 50), during=stop, concurrency=4)["variants"]["a"]
    assert (variant["terminal"], variant["deferred"]) == (case_calls(witness), 50 - case_calls(witness))


def test_no_call_is_made_once_the_ledger_cannot_be_written(witness, monkeypatch):
    store = open_store()
    create = store.create

    def filling(path, data):
        if case_calls(witness) >= 5:
            raise LedgerUnwritable("full")
        return create(path, data)

    monkeypatch.setattr(store, "create", filling)
    with pytest.raises(LedgerUnwritable):
        sweep(plan_of(witness.url, 50), store, concurrency=1)
    assert case_calls(witness) == 5


def test_a_sure_verdict_ends_the_sweep_and_is_not_resumed(witness):
    witness.answer = lambda model, prompt: prompt if model == "good" else "no"
    cases = [{"input": f"w{n}", "expected": f"w{n}"} for n in range(80)]
    plan = plan_of(witness.url, cases, variants={"bad": "bad", "good": "good"}, stop="when_decided")
    summary = sweep(plan, concurrency=4)
    calls = witness.stats()["served"]
    assert (exit_status(summary), summary["comparisons"][0]["verdict"], calls < 50) == (0, "better", True)
    assert list(summary["deferrals"]) == ["decided"]
    assert sweep(plan)["complete"] and witness.stats()["served"] == calls
    assert (
        sweep(plan_of(witness.url, cases, variants={"bad": "bad", "good": "good"}))["variants"]["bad"][
            "scored"
        ]
        == 80
    )


def test_long_replies_are_not_kept_in_memory(witness):
    witness.answer = lambda model, prompt: prompt.ljust(100_000, "x")
    sweep(plan_of(witness.url, 1, name="imports"))
    plan = plan_of(witness.url, 100)
    tracemalloc.start()
    try:
        assert sweep(plan, concurrency=4)["complete"]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100 * 100_000 / 2


def test_stored_answers_that_decide_a_sweep_are_scored_before_any_is_bought(witness):
    witness.answer = lambda model, prompt: arithmetic(model, prompt) if model == "good" else "0.5"
    settings = {"variants": {"bad": "bad", "good": "good"}, "stop": "when_decided"}
    first, calls = sweep(plan_of(witness.url, 200, **settings), concurrency=2), case_calls(witness)
    second = sweep(plan_of(witness.url, 200, scorer="number", **settings))
    assert first["comparisons"][0]["decided_after"] == second["comparisons"][0]["decided_after"]
    assert case_calls(witness) == calls < 100


def test_a_quick_model_does_not_spend_a_shared_cap_on_cases_with_no_pair(start_witness):
    class OneIsSlow(Witness):
        async def _chat(self, request):
            await asyncio.sleep(0.2 if request["model"] == "slow" else 0)
            return await super()._chat(request)

    endpoint = {"url": start_witness(OneIsSlow()).url, "limits": {"requests_per_day": 120}}
    summary = sweep(plan_of(endpoint, 300, variants={"quick": "quick", "slow": "slow"}), concurrency=8)
    assert summary["variants"]["slow"]["scored"] >= 50
