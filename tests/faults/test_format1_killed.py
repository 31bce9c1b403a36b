"""A ledger of format 1 with killed sweeps, two keys of one endpoint, a probe, a triage and a receipt."""

import asyncio
import shutil
from collections import Counter
from pathlib import Path

import pytest

from engine import files, plan_of, work
from twoclocks.calls.spend import read_spend
from twoclocks.ledger.folder import FolderStore
from twoclocks.ledger.store import open_store
from twoclocks.results.audit import audit
from twoclocks.results.summary import summarize
from witness import arithmetic

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format1" / "killed"
# As the release that wrote them printed: scored, passed, uncommitted and pending units, calls, tokens.
SWEEPS = {"killed": (3, 2, 2, 1, 5, 41), "judged": (4, 4, 2, 0, 6, 548), "coded": (6, 6, 0, 0, 6, 0)}


@pytest.fixture(autouse=True)
def ledger(own_home):
    shutil.copytree(FIXTURE / "ledger", open_store().address)


def asked(witness, model):
    return sum(
        calls for (name, prompt), calls in witness.served.items() if name == model and "What is" in prompt
    )


@pytest.mark.parametrize("name", SWEEPS)
def test_a_sweep_has_the_counts_that_it_had(name):
    summary = summarize(files(name))
    [variant] = summary["variants"].values()
    counts = [variant[field] for field in ("scored", "passed", "intent_without_commit", "pending")]
    assert (*counts, summary["calls"], summary["tokens"]) == SWEEPS[name]
    assert summary["judge_calls"] == (4 if name == "judged" else 0)


def test_the_spend_of_two_keys_adds_up_under_the_lower_cap():
    spend = read_spend(open_store(), 0)
    assert (spend["requests"], spend["tokens"], spend["estimated"]) == (22, 1556, 897)
    assert [(row["ceiling"], row["used"]) for row in spend["limits"]] == [(50_000, 1556)]


def test_a_resume_buys_no_answer_or_grade_again(cli, witness):
    witness.answer = lambda model, prompt: "GRADE: PASS" if model == "judge" else arithmetic(model, prompt)
    endpoint = ["--url", witness.url, "--endpoint-id", "adder", "--json"]
    killed = cli("sweep", FIXTURE / "killed.yaml", *endpoint).json
    assert (killed["variants"]["small"]["passed"], asked(witness, "small")) == (4, 3)
    judged = cli("sweep", FIXTURE / "judged.yaml", *endpoint).json
    assert (judged["variants"]["small"]["passed"], asked(witness, "small"), asked(witness, "judge")) == (
        6,
        4,
        2,
    )
    assert read_spend(open_store(), 0)["tokens"] == 1556 + witness.tokens
    assert audit(files("killed"))["ok"] and audit(files("judged"))["ok"]


def test_a_function_that_must_run_again_says_so_once(cli):
    assert "app runs again for 6 units" in cli("sweep", FIXTURE / "coded.yaml").err
    assert "runs again" not in cli("sweep", FIXTURE / "coded.yaml").err


def test_the_probe_triage_and_receipt_open(cli, witness):
    [probe] = cli("probe", "--history", "--json").json["boxes"]["laptop"]
    assert (probe["diagnosis"], probe["noise"]["live"]["p90_ms"]) == ("healthy", 1.1)
    [receipt] = cli("patch", "--receipts", "--json").json["receipts"]
    assert (receipt["outcome"], receipt["paths"]) == ("passed", ["src/a.txt"])
    words = ["--url", witness.url, "--endpoint-id", "adder", "--model", "reader"]
    assert "KeyError: total" in cli("triage", FIXTURE / "build.log", *words, status=None).out
    assert not witness.served


class Killed(Exception):
    pass


class DiesAtAWrite(FolderStore):
    """No write to a spend log gets through after the first `writes`."""

    writes = 0

    def create(self, path, data):
        self.writes -= path.startswith("spend/")
        if self.writes < 0:
            raise Killed
        return super().create(path, data)


@pytest.mark.parametrize("writes", range(5))
def test_a_kill_at_any_write_of_the_merge_loses_no_spend_and_counts_none_twice(witness, writes):
    plan = plan_of({"url": witness.url, "id": "adder"}, 2)
    dying = DiesAtAWrite(Path(open_store().address))
    dying.writes = writes
    with pytest.raises(Killed):
        asyncio.run(work(plan, dying))
    assert read_spend(open_store(), 0)["tokens"] == 1556
    asyncio.run(work(plan))
    spend = read_spend(open_store(), 0)
    assert Counter(row["ceiling"] for row in spend["limits"]) == {50_000: 1}
    assert spend["tokens"] == 1556 + witness.tokens
