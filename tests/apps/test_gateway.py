"""An app's calls through the gateway: real HTTP on both sides, and the real engine and ledger between."""

import asyncio
import contextlib
import functools
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import aiohttp
import httpx
import pytest

from dialects import AgentWitness
from engine import failure, files, plan_of, records, sweep, until
from twoclocks import client_settings
from twoclocks.calls.caller import calling
from twoclocks.calls.lease import Lease
from twoclocks.calls.spend import read_spend
from twoclocks.clock import Clock
from twoclocks.errors import BadInput
from twoclocks.gateway.server import MAX_REQUEST_BYTES
from twoclocks.ledger.store import open_store
from twoclocks.results.audit import audit
from twoclocks.sweep.feasibility import assess
from twoclocks.sweep.options import RunOptions
from twoclocks.sweep.run import SweepRun
from twoclocks.transcript import Transcript
from twoclocks.variants.base import App
from witness import too_many

KEY = "sk-real-7f3a9c1e5b2d4f6a8c0e"
TOOLS = [{"type": "function", "function": {"name": "look"}}]


class Refused(Exception):
    pass


class Client:
    """What an SDK does with the variables that it is given."""

    def __init__(self, session, environment):
        self.session, self.environment = session, environment

    async def post(self, path, body, key=None, timeout=None, **headers):
        url, key = self.environment["OPENAI_BASE_URL"] + path, key or self.environment["OPENAI_API_KEY"]
        headers |= {"authorization": f"Bearer {key}"}
        async with asyncio.timeout(timeout), self.session.post(url, json=body, headers=headers) as response:
            text = await response.text()
            if response.status != 200:
                raise Refused(response.status, text)
            return text if body.get("stream") else json.loads(text)

    async def say(self, prompt, timeout=None, **more):
        body = {"model": "own", "messages": [{"role": "user", "content": prompt}], **more}
        return (await self.post("/chat/completions", body, timeout=timeout))["choices"][0]["message"][
            "content"
        ]


async def agent(client, question, system="Be brief."):
    """Four calls, each of which holds the random ids of the replies before it."""
    turns = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    while True:
        reply = await client.post("/chat/completions", {"model": "own", "messages": turns, "tools": TOOLS})
        turns.append(message := reply["choices"][0]["message"])
        if not message.get("tool_calls"):
            return message["content"]
        turns.append({"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "seen"})


async def forgiving(client, question):
    try:
        return await agent(client, question)
    except Refused:
        return "Sorry, try again later."


class Program(App):
    """Runs a coroutine in place of the sweep's command, which saves starting a process for each unit."""

    def __init__(self, program, settings):
        self.program, self.timeout_s, self.on_lost = program, settings.timeout, settings.on_lost

    def asked(self, case):
        raise AssertionError("the plan has its keys from the command")

    async def answer(self, case, repeat, calls):
        with calls.admit(access := calls.new_access()):
            async with aiohttp.ClientSession() as session:
                client = Client(session, access.environment if access else {})
                return Transcript(str(await self.program(client, case.fields["input"])))

    async def undo(self, case):
        raise AssertionError("it is run again or held")


def app_plan(endpoint, program=agent, cases=4, sweep_settings=None, **variant):
    variants = {"app": {"command": ["true"], "on_lost": "replay", **variant}}
    settings = {"variants": variants, "params": {}, "scorer": "number", **(sweep_settings or {})}
    plan = plan_of(endpoint, cases, **settings)
    return replace(plan, variants=plan.variants | {"app": Program(program, plan.spec.variants["app"])})


@pytest.fixture
def model(start_witness, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"):
        monkeypatch.delenv(name, raising=False)
    return start_witness(AgentWitness())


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


@pytest.mark.parametrize(("on_lost", "reason"), [("replay", "quota"), ("hold", "held")])
def test_an_answer_after_a_spent_quota_is_never_graded_and_no_other_unit_starts(model, on_lost, reason):
    model.refuse = lambda body: too_many("requests per day", 3600) if model.paid.total() >= 6 else None
    plan = app_plan(model.url, forgiving, cases=5, on_lost=on_lost)
    variant = sweep(plan, concurrency=1)["variants"]["app"]
    assert (variant["scored"], variant["deferred"], len(records("intent"))) == (1, 4, 2)
    assert variant["deferrals"].get(reason) == (4 if on_lost == "replay" else 1)


def test_a_wrong_key_holds_one_unit(model):
    model.refuse = lambda body: failure(401, "Incorrect API key")
    summary = sweep(app_plan(model.url, forgiving, cases=6, on_lost="hold"))
    assert summary["variants"]["app"]["deferrals"] == {"misconfigured": 5, "held": 1}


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


@pytest.mark.parametrize("limit", [{"max_calls": 3}, {"max_tokens_total": 200}])
def test_an_agent_that_loops_is_wrong_even_where_silence_would_pass(model, limit):
    model.steps = 100
    silence_passes = {"scorer": {"type": "regex", "pattern": "^"}}
    summary = sweep(app_plan(model.url, forgiving, 2, silence_passes, **limit))
    variant = summary["variants"]["app"]
    assert (variant["scored"], variant["passed"], variant["errors"], model.paid.total()) == (2, 0, 0, 6)
    assert next(iter(limit)) in summary["warnings"][0]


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


def test_a_reply_that_our_cap_cut_off_is_bought_again_once_that_is_lifted(model):
    model.output_tokens = 2000
    sweep(app_plan({"url": model.url, "limits": {"tokens_total": 10**6}}))
    lifted = app_plan({"url": model.url, "limits": {"tokens_total": "unlimited"}}, version="2")
    assert sweep(lifted)["variants"]["app"]["bounds"] == [0.75, 0.75]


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
