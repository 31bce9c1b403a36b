"""Where the gateway sends an app's calls, which it refuses, and apps that go round it."""

import contextlib
import functools
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from dialects import AgentWitness
from engine import failure, plan_of, sweep
from fake_app import Refused, app_plan, forgiving
from twoclocks import client_settings
from twoclocks.calls.spend import read_spend
from twoclocks.errors import BadInput
from twoclocks.gateway.server import MAX_REQUEST_BYTES
from twoclocks.ledger.store import open_store

KEY = "sk-real-7f3a9c1e5b2d4f6a8c0e"


@pytest.mark.parametrize("stream", [False, True])
def test_every_dialect_is_passed_on_and_metered_as_the_endpoint_counts(model, monkeypatch, stream):
    monkeypatch.setenv("REAL_KEY", KEY)
    got = []

    async def program(client, question):
        assert KEY not in client.environment.values()
        turns = [{"role": "user", "content": question}]
        base = {"model": "own", "temperature": 1, "stream": stream}
        got.append(await client.post("/chat/completions", base | {"messages": turns}))
        await client.post("/responses", base | {"input": question, "max_output_tokens": 9})
        await client.post("/messages", base | {"messages": turns, "max_tokens": 9})
        await client.post("/embeddings", {"model": "embedder", "input": question})

    endpoint, params = {"url": model.url, "api_key_env": "REAL_KEY"}, {"temperature": 0, "max_tokens": 50}
    summary = sweep(app_plan(endpoint, program, cases=1, model="ours", params=params))
    assert summary["tokens"] == model.tokens == read_spend(open_store(), 0)["tokens"]
    chat, responses, messages, embeddings = model.bodies
    assert {(body["model"], body["temperature"]) for body in (chat, responses, messages)} == {("ours", 0)}
    assert chat["max_tokens"] == responses["max_output_tokens"] == messages["max_tokens"] == 50
    assert embeddings == {"model": "embedder", "input": "What is 0 + 0?"}
    assert (
        "usage" in got[0]
    ) is not stream  # The event that the app did not ask for would break `choices[0]`.


def test_a_wrong_key_holds_one_unit(model):
    model.refuse = lambda body: failure(401, "Incorrect API key")
    summary = sweep(app_plan(model.url, forgiving, cases=6, on_lost="hold"))
    assert summary["variants"]["app"]["deferrals"] == {"misconfigured": 5, "held": 1}


def test_the_app_is_given_a_refusal_of_its_own_request(model):
    async def falls_back(client, question):
        with contextlib.suppress(Refused):
            return await client.say(question, response_format={"type": "json_schema"})
        return await client.say(question)

    model.refuse = lambda body: (
        "response_format" in body and failure(400, "Unknown parameter: response_format")
    )
    assert sweep(app_plan(model.url, falls_back))["variants"]["app"]["passed"] == 3
    ours = app_plan(model.url, forgiving, sweep_settings={"name": "t"}, params={"response_format": {}})
    assert list(sweep(ours)["deferrals"]) == ["misconfigured"]


def test_no_token_a_stale_token_and_a_huge_request_are_refused(model):
    tokens, statuses = [], []

    async def program(client, question):
        body = {"model": "own", "messages": [{"role": "user", "content": question}]}
        for more, key in [({}, " "), *(({}, t) for t in tokens), ({"x": "x" * MAX_REQUEST_BYTES}, None)]:
            with pytest.raises(Refused) as refusal:
                await client.post("/chat/completions", body | more, key)
            statuses.append(refusal.value.args[0])
        tokens.append(client.environment["OPENAI_API_KEY"])
        return await client.say(question)

    assert sweep(app_plan(model.url, program, cases=2), concurrency=1)["complete"]
    assert (statuses, len(model.bodies)) == ([401, 413, 401, 401, 413], 2)


def test_an_app_that_sends_a_key_of_its_own_is_not_graded(model):
    async def program(client, question):
        client.environment = {**client.environment, "OPENAI_API_KEY": "ollama"}
        return await forgiving(client, question)

    assert "OPENAI_API_KEY" in sweep(app_plan(model.url, program))["deferrals"]["misconfigured"]["message"]


def test_where_the_calls_go(model, start_witness, monkeypatch):
    other, judge = start_witness(AgentWitness()), {"scorer": {"type": "judge", "model": "j"}}
    assert app_plan(model.url).routes["app"].openai.url == model.url
    assert app_plan(model.url, sweep_settings=judge).routes == {}
    assert app_plan(model.url, sweep_settings=judge, model="m").routes["app"].openai.url == model.url
    with pytest.raises(BadInput, match="`max_calls` would hold nothing"):
        app_plan(None, max_calls=3)
    monkeypatch.setenv("OPENAI_BASE_URL", other.url)
    assert sweep(app_plan(None))["tokens"] == other.tokens > 0
    monkeypatch.delenv("OPENAI_BASE_URL")
    with pytest.raises(BadInput, match="would now be left alone"):
        sweep(app_plan(None))


def test_an_app_that_goes_round_the_gateway_is_not_metered_and_cannot_run_under_a_cap(model):
    async def direct(client, question):
        return "1"

    assert sweep(app_plan(model.url, direct, cases=30))["variants"]["app"]["calls"] is None
    assert (
        "nothing of that model"
        in sweep(app_plan(model.url, direct, 2, {"name": "u"}, model="m"))["warnings"][0]
    )
    capped = app_plan({"url": model.url, "limits": {"tokens_total": 1000}}, direct, 30, {"name": "t"})
    summary = sweep(capped, concurrency=1)
    assert summary["variants"]["app"]["deferrals"] == {"misconfigured": 20}


def test_an_app_that_is_refused_its_list_of_models_is_not_graded(model):
    async def looks_first(client, question):
        headers = {"authorization": f"Bearer {client.environment['OPENAI_API_KEY']}"}
        async with client.session.get(
            f"{client.environment['OPENAI_BASE_URL']}/models", headers=headers
        ) as reply:
            return await client.say(question) if reply.ok else "Sorry"

    assert "GET /models" in sweep(app_plan(model.url, looks_first))["deferrals"]["misconfigured"]["message"]


def test_one_case_on_a_path_that_is_not_taken_stops_no_other(model):
    async def program(client, question):
        answer = await client.say(question)
        return await client.post("/moderations", {}) if "What is 2" in question else answer

    variant = sweep(app_plan(model.url, program, cases=6), concurrency=1)["variants"]["app"]
    assert (variant["scored"], variant["deferrals"]) == (5, {"misconfigured": 1})


def test_the_limits_of_a_judges_endpoint_never_seem_to_hold_for_an_app_elsewhere(model, monkeypatch):
    endpoint, judged = (
        {"url": model.url, "limits": {"tokens_total": 9000}},
        {"scorer": {"type": "judge", "model": "j"}},
    )
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    assert app_plan(endpoint, sweep_settings=judged).routes["app"].openai.limits.tokens_total == 9000
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/other")
    with pytest.raises(BadInput, match="would not hold for them"):
        app_plan(endpoint, sweep_settings=judged)


def ask_in_this_process(settings, question):
    body = {"model": "own", "messages": [{"role": "user", "content": question}]}
    headers = {"authorization": f"Bearer {settings['api_key']}"}
    reply = httpx.post(f"{settings['base_url']}/chat/completions", json=body, headers=headers)
    return reply.json()["choices"][0]["message"]["content"] if reply.is_success else "Sorry"


def test_an_apps_cache_does_not_pass_one_models_answers_for_anothers(model):
    ask = functools.cache(lambda question: ask_in_this_process(client_settings(), question))
    app = {"function": lambda case: ask(case["input"])}
    variants = {name: app | {"model": name} for name in ("small", "large")}
    found = sweep(plan_of(model.url, 2, variants=variants), concurrency=1)["variants"]
    assert (found["small"]["scored"], found["large"]["scored"], found["large"]["errors"]) == (2, 0, 2)


def test_a_callables_kept_client_or_stray_thread_is_not_graded(model):
    kept = functools.cache(client_settings)

    def on_a_thread(case):
        with contextlib.suppress(RuntimeError), ThreadPoolExecutor() as pool:
            return ask_in_this_process(pool.submit(client_settings).result(), case["input"])
        return "Sorry"

    variants = {"kept": lambda case: ask_in_this_process(kept(), case["input"]), "threads": on_a_thread}
    found = sweep(plan_of(model.url, 2, variants=variants), concurrency=1)["variants"]
    assert [(variant["scored"], variant["deferred"]) for variant in found.values()] == [(1, 1), (0, 2)]
