"""Which of an app's calls are bought again after a kill, an edit or a hang-up, and what the ledger keeps."""

import asyncio

import pytest

from engine import files, sweep, until
from fake_app import agent, app_plan
from twoclocks.results.audit import audit


def killed_after(model, calls):
    """Cuts the run off once the endpoint has answered this many calls and holds the next."""
    model.holds = lambda number: number > calls

    async def during(run):
        await until(lambda: model.paid.total() > calls)
        return True

    return during


def test_a_killed_agent_pays_again_only_for_its_call_in_flight(model):
    assert not sweep(app_plan(model.url, cases=1), during=killed_after(model, 2))["complete"]
    model.holds = None
    summary = sweep(app_plan(model.url, cases=1))
    assert (summary["complete"], model.stats()["served"], model.stats()["repeats"]) == (True, 5, 1)
    assert (summary["variants"]["app"]["calls"], summary["warnings"]) == (4, [])
    assert not any(audit(files())["offenders"].values())


def test_an_edited_app_buys_only_changed_requests_and_repeats_and_fresh_share_none(model):
    async def with_a_summary(client, question):
        return await agent(client, question) and await client.say(f"Sum up: {question}")

    twice = {"repeats": 2}
    sweep(app_plan(model.url, sweep_settings=twice))
    assert model.paid.total() == 32
    summary = sweep(app_plan(model.url, with_a_summary, sweep_settings=twice, version="2"))
    assert (model.paid.total(), summary["variants"]["app"]["passed"]) == (40, 6)
    sweep(app_plan(model.url, with_a_summary, sweep_settings=twice, version="2"), fresh=True)
    assert model.paid.total() == 80


def test_a_time_stamp_in_the_prompt_goes_on_live_and_is_shown(model):
    def stamped(stamp):
        return app_plan(
            model.url, lambda client, question: agent(client, question, f"It is {stamp}."), cases=1
        )

    sweep(stamped("10:01"), during=killed_after(model, 2))
    model.holds = None
    summary = sweep(stamped("10:07"))
    assert summary["complete"]
    assert summary["variants"]["app"]["diverged"] == 1
    assert "messages[0].content was 'It is 10:01.', and is 'It is 10:07.'" in summary["warnings"][0]


def test_identical_calls_are_separate_and_a_hung_up_one_goes_to_its_retry(model):
    async def program(client, question):
        await asyncio.gather(*(client.say(question) for _ in range(3)))
        model.holds = lambda number: True
        slow = asyncio.create_task(client.say(f"Slowly: {question}"))
        await until(lambda: model.paid.total() == 4)
        slow.cancel()
        await asyncio.sleep(0.2)
        model.holds = None
        return await client.say(f"Slowly: {question}")

    assert sweep(app_plan(model.url, program, cases=1))["complete"]
    assert sorted(model.paid.values()) == [1, 3]


@pytest.mark.parametrize("stream", [False, True])
def test_a_secret_in_a_request_or_reply_stays_out_of_the_ledger(model, monkeypatch, stream):
    monkeypatch.setenv("DB_TOKEN", secret := "d8f7a6b5c4e3d2f1a0b9")
    model.answer, got = lambda name, prompt: f"It is {secret}", []

    async def program(client, question):
        turns = [{"role": "user", "content": f"{question} {secret}"}]
        got.append(
            await client.post("/chat/completions", {"model": "m", "messages": turns, "stream": stream})
        )

    for version in "12":
        sweep(app_plan(model.url, program, cases=1, version=version))
    assert [secret in str(reply) for reply in got] == [True, True]
    assert secret not in str(list(files().rows()))


def test_a_reply_that_our_cap_cut_off_is_bought_again_once_that_is_lifted(model):
    model.output_tokens = 2000
    sweep(app_plan({"url": model.url, "limits": {"tokens_total": 10**6}}))
    lifted = app_plan({"url": model.url, "limits": {"tokens_total": "unlimited"}}, version="2")
    assert sweep(lifted)["variants"]["app"]["bounds"] == [0.75, 0.75]
