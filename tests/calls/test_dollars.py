import asyncio
import csv
import sys
import time
from xml.etree import ElementTree

import pytest

import twoclocks
from engine import files, on_cases, plan_of, reply, sweep, work
from twoclocks.calls.caller import Caller
from twoclocks.calls.lease import Lease
from twoclocks.calls.spend import read_spend
from twoclocks.clock import Clock
from twoclocks.ledger.store import open_store
from twoclocks.ledger.sweeps import Origin
from twoclocks.providers.exchange import Reply, ReplyKind, Request, Usage
from twoclocks.providers.list_prices import listed_dollars
from twoclocks.providers.usage import read_usage
from twoclocks.report.files import write_reports
from twoclocks.report.text import render
from twoclocks.results.audit import audit
from twoclocks.results.summary import summarize
from twoclocks.sweep.engine import Steps, work_on
from twoclocks.sweep.estimate import estimate_cost
from twoclocks.sweep.feasibility import assess
from twoclocks.sweep.job import Job
from twoclocks.sweep.options import RunOptions

PRICE = {"input": 10, "cached": 1, "output": 100}
USAGE = {"prompt_tokens": 20, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 8}}
EACH = (12 * 10 + 8 * 1 + 10 * 100) / 1e6
FIGURES = ("calls", "input_tokens", "cached_tokens", "output_tokens", "dollars")
APP = """
import json, os, sys, urllib.request as http
for model in json.load(sys.stdin)["input"].split()[1:]:
    body = {"model": model, "max_tokens": 16, "messages": [{"role": "user", "content": "hi"}]}
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    http.urlopen(http.Request(url, json.dumps(body).encode(), headers)).read()
print("done")
"""


def says(text="1", **usage):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return reply(200, {"choices": [choice], "usage": usage})


def figures(of):
    return [of[name] for name in FIGURES]


def spend():
    return read_spend(open_store(), time.time())


@pytest.mark.parametrize(
    ("counts", "usage"),
    [
        (USAGE, Usage(20, 10, 30, 8)),
        (
            {"input_tokens": 20, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 8}},
            Usage(20, 5, 25, 8),
        ),
        ({"prompt_tokens": 7, "total_tokens": 7}, Usage(7, 0, 7)),
        (
            {
                "input_tokens": 2,
                "output_tokens": 5,
                "cache_read_input_tokens": 8,
                "cache_creation_input_tokens": 10,
            },
            Usage(20, 5, 25, 8, 10),
        ),
        ({"prompt_tokens": 9, "prompt_cache_hit_tokens": 99, "cost": 0}, Usage(9, 0, 9, 9, 0, 0.0)),
        (
            {
                "prompt_tokens": 9,
                "cost": 0.25,
                "is_byok": True,
                "cost_details": {"upstream_inference_cost": 5},
            },
            Usage(9, 0, 9, dollars=5.25),
        ),
        ({"prompt_tokens": 9, "cost": -1, "prompt_tokens_details": []}, Usage(9, 0, 9)),
    ],
)
def test_usage_in_each_shape(counts, usage):
    assert read_usage(counts) == usage


@pytest.mark.parametrize(
    ("url", "model", "dollars"),
    [
        ("https://api.openai.com/v1", "gpt-4o-mini", 0.5 * 0.15 + 0.5 * 0.075 + 0.60),
        ("https://api.openai.com/v1", "tts-1", None),
        ("https://api.openai.com/v1", "no-such-model", None),
        ("https://openrouter.ai/api/v1", "openai/gpt-4o-mini:free", 0),
        ("http://localhost:11434/v1", "gpt-4o-mini", None),
        ("https://api.openai.com.example.org/v1", "gpt-4o-mini", None),
    ],
)
def test_a_list_price_belongs_to_its_host(url, model, dollars):
    usage = Usage(10**6, 10**6, 2 * 10**6, cached=500_000)
    request = Request(model, "/chat/completions", {}, 1)
    assert listed_dollars(url, request, usage, time.time()) == pytest.approx(dollars)


def test_figures_outlive_new_prices_rescoring_and_reuse_and_reach_every_report(witness, tmp_path):
    usages = {"a": USAGE, "stated": USAGE | {"cost": 0.5}, "silent": {}}
    witness.override = on_cases(lambda model, _: says(**usages[model]))
    variants = {model: model for model in usages} | {"app": lambda case: "1"}
    first = sweep(plan_of(witness.url, 4, variants=variants))
    assert {name: figures(v) for name, v in first["variants"].items()} == {
        "a": [4, 80, 32, 40, None],
        "stated": [4, 80, 32, 40, 2.0],
        "silent": [4, None, None, None, None],
        "app": [None] * 5,
    }
    assert "not metered" in render(first) and "No price is known for a." in render(first)

    priced = {"variants": variants, "prices": {"a": PRICE, "silent": PRICE}}
    for summary in (
        sweep(plan_of(witness.url, 4, **priced)),
        sweep(plan_of(witness.url, 4, **priced, scorer="contains")),
        sweep(plan_of(witness.url, 4, **priced, name="reused"), reuse="s"),
    ):
        assert [v["dollars"] for v in summary["variants"].values()] == [
            pytest.approx(4 * EACH),
            2,
            None,
            None,
        ]
        assert summary["prices"] == [
            {"model": "a", "source": "sweep"},
            {"model": "stated", "source": "provider"},
        ]
        assert all(
            v["latency_s"] == first["variants"][n]["latency_s"] for n, v in summary["variants"].items()
        )
    assert witness.stats()["refused"] == 12 and first["variants"]["a"]["latency_s"]["p95"] > 0

    paths = {kind: tmp_path / kind for kind in ("csv", "junit", "html", "markdown")}
    write_reports(files("reused"), summary, paths)
    assert all("$0.00451" in text for text in (render(summary), paths["html"].read_text()))
    assert "0.00451" in paths["markdown"].read_text()
    rows = {row["variant"]: row for row in csv.DictReader(paths["csv"].read_text().splitlines())}
    assert (rows["a"]["cached_tokens"], rows["stated"]["dollars"], rows["app"]["answer_calls"]) == (
        "8",
        "0.5",
        "",
    )
    suite = ElementTree.parse(paths["junit"]).find("testsuite[@name='reused.stated']")
    assert suite.find("properties/property[@name='dollars']").get("value") == "2.0"
    assert twoclocks.read_units("reused").groupby("variant")["dollars"].sum()["stated"] == 2


def test_a_cap_with_no_price_is_refused_before_any_call(witness, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    endpoint = {"url": witness.url, "limits": {"dollars_per_day": "$1"}}
    for other in ("b", {"command": [sys.executable, "-Sc", APP], "model": "b"}):
        summary = sweep(plan_of(endpoint, variants={"a": "a", "b": other}, prices={"a": PRICE}))
        assert "No price is known for b" in summary["deferrals"]["misconfigured"]["message"]
    assert not witness.served


def test_sweeps_that_share_a_cap_never_pass_it_and_the_account_remembers_it(witness):
    witness.override = lambda *_: says(**USAGE)
    endpoint = {"url": witness.url, "limits": {"dollars_total": 0.05}}

    async def together():
        plans = [plan_of(endpoint, 30, name=f"s{n}", prices={"a": PRICE}) for n in range(3)]
        await asyncio.gather(*map(work, plans))

    asyncio.run(together())
    assert list(sweep(plan_of(witness.url, 30))["deferrals"]) == ["budget"]
    paid, [cap] = witness.stats()["refused"] * EACH, spend()["limits"]
    assert 0.045 < paid <= cap["ceiling"] == 0.05
    assert cap["used"] == spend()["dollars"] == pytest.approx(paid)
    assert all(audit(files(f"s{n}"))["ok"] for n in range(3))


def test_the_audit_names_a_cap_that_a_provider_overran(witness):
    witness.override = on_cases(lambda *_: says(**USAGE, cost=3))
    sweep(plan_of({"url": witness.url, "limits": {"dollars_per_day": 1}}, prices={"a": PRICE}), concurrency=1)
    [offender] = audit(files())["offenders"]["dollar_caps"]
    assert "past dollars_per_day $1.00" in offender["problem"] and witness.stats()["refused"] == 1


def test_a_corrected_price_grades_a_dollars_check_again_with_no_call(witness):
    witness.override = on_cases(lambda *_: says(**USAGE))
    for output_price, passed in ((100, 0), (1, 2)):
        settings = {
            "prices": {"a": PRICE | {"output": output_price}},
            "scorer": {"type": "dollars", "max": 0.001},
        }
        assert sweep(plan_of(witness.url, 2, **settings))["variants"]["a"]["passed"] == passed
    assert witness.stats()["refused"] == 2


def test_an_apps_calls_are_its_own_and_the_cap_holds_for_a_model_that_it_chose(
    witness, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    witness.override = lambda *_: says("GRADE: PASS", **USAGE)
    cases = [{"input": f"call {models}", "expected": "x"} for models in ("a unnamed", "")]
    endpoint = {"url": witness.url, "limits": {"dollars_per_day": 10}}
    app = {"command": [sys.executable, "-Sc", APP], "endpoint": endpoint, "on_lost": "replay"}
    settings = {"variants": {"app": app}, "scorer": {"type": "judge", "model": "j"}}
    prices = {"a": PRICE, "j": PRICE}
    refused = sweep(plan_of(endpoint, cases, **settings, prices=prices))
    assert "No price is known for unnamed" in refused["deferrals"]["misconfigured"]["message"]

    summary = sweep(plan_of(endpoint, cases, **settings, prices=prices | {"unnamed": PRICE}))
    variant = summary["variants"]["app"]
    assert figures(variant) == figures(variant["judges"]) == [2, 40, 16, 20, pytest.approx(2 * EACH)]
    assert (summary["calls"], summary["call_outcomes"], summary["judge_calls"]) == (2, {"answered": 2}, 2)
    assert "only 1 of 2 answers made a metered call" in render(summary)


def test_plan_estimates_what_is_left_and_says_when_a_cap_is_spent(witness):
    witness.override = lambda *_: says(**USAGE)
    run = asyncio.run(
        work(plan_of({"url": witness.url, "limits": {"dollars_per_day": 0.01}}, 20, prices={"a": PRICE}))
    )
    so_far = summarize(files())["variants"]
    estimate = estimate_cost(run, so_far)
    assert estimate.dollars == pytest.approx((20 - so_far["a"]["answers"]) * (20 * 10 + 10 * 100) / 1e6)
    assert "as in this sweep's cases, at the sweep's price" in estimate.parts[0].rests_on
    explained = assess(run).explain()
    assert "No call can be made until" in explained and " 0 ms" not in explained


def test_a_list_price_holds_a_cap_and_is_kept_with_the_answer():
    class Provider:
        calls = 0

        async def send(self, endpoint, request, timeout_s):
            self.calls += 1
            return Reply(ReplyKind.ANSWER, "1", usage=Usage(20, 10, 30), status=200)

    async def run(plan, provider):
        job = Job(plan, RunOptions(), Origin(command="", ledger=None, submitted=False))
        await work_on(job, Caller(open_store(), provider, Lease(Clock())), Steps())

    endpoint = {"url": "https://api.openai.com/v1", "limits": {"dollars_total": 0.0001}}
    asyncio.run(run(plan_of(endpoint, 20, variants={"a": "gpt-4o-mini"}), provider := Provider()))
    summary, each = summarize(files()), (20 * 0.15 + 10 * 0.60) / 1e6
    assert 8 <= provider.calls <= 0.0001 / each
    assert summary["variants"]["a"]["dollars"] == spend()["dollars"] == pytest.approx(provider.calls * each)
    assert summary["prices"] == [{"model": "gpt-4o-mini", "source": "table"}]
