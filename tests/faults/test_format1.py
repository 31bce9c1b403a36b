"""Every version must open a ledger of format 1 whole, and resume it with no new call."""

import shutil
from collections import Counter
from pathlib import Path

import pytest

from engine import files
from twoclocks.calls.spend import read_spend
from twoclocks.ledger.store import open_store
from twoclocks.results.audit import audit
from twoclocks.results.summary import summarize

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format1"
STATES = {"plan": 2, "scheduled": 9, "claim": 2, "preflight": 2, "intent": 6, "answer": 4, "terminal": 5}
STATES |= {"deferred": 1, "end": 2}
SWEEP = {
    "complete": True,
    "revision": 2,
    "added": 1,
    "calls": 6,
    "redispatches": {"throttled": 1},
    "tokens": 530,
}
VARIANT = {"scheduled": 5, "terminal": 5, "passed": 3, "errors": 1, "pass_rate": 0.75, "bounds": [0.6, 0.8]}
SPEND = {"case": (6, 32), "judge": (4, 472), "preflight": (2, 26)}


@pytest.fixture
def ledger(own_home):
    shutil.copytree(FIXTURE / "ledger", open_store().address)


def check(summary):
    assert {name: summary[name] for name in SWEEP} == SWEEP
    assert {name: summary["variants"]["baseline"][name] for name in VARIANT} == VARIANT
    spend = read_spend(open_store(), 0)
    assert {row["purpose"]: (row["requests"], row["tokens"]) for row in spend["use"]} == SPEND
    assert [(row["limit"], row["left"]) for row in spend["limits"]] == [("tokens_total", 99_470)]
    assert audit(files("sums"))["ok"]


def test_it_opens_whole_with_its_checkpoints_and_without(ledger):
    log = files("sums")
    assert "_checkpoints" in log.listing().paths[0]
    assert Counter(row["state"] for row in log.rows()) == STATES
    outputs = {row["case_id"]: row["output"] for row in log.rows() if row["state"] == "terminal"}
    assert outputs == {"right": "2", "wrong": "9", "throttled": "5", "too-long": None, "added-é": "9"}
    check(summarize(log))
    for folder in list(Path(log.store.address).rglob("_checkpoints")):
        shutil.rmtree(folder)
    check(summarize(log))


def test_it_resumes_with_no_new_call(ledger, cli, witness):
    words = ["sweep", FIXTURE / "sweep.yaml", "--url", witness.url, "--endpoint-id", "adder", "--json"]
    check(cli(*words, status=3).json)
    assert not witness.served
