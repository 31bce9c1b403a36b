"""Several scorers in one sweep: each stands alone, and none is run or paid for twice."""

import csv
import json
import re
import time
from typing import ClassVar
from xml.etree import ElementTree

import pandas as pd
import pytest
from pydantic import ValidationError

from engine import answer, case_calls, failure, files, plan_of, records, sweep, with_log
from twoclocks import BadInput, CheckFailed, SweepResult, read_units
from twoclocks.ledger.store import open_store
from twoclocks.report.text import render
from twoclocks.results.audit import audit
from twoclocks.results.summary import exit_status, gated_status
from twoclocks.scoring.base import Score, Scorer
from twoclocks.sweep import resolve
from witness import Witness, arithmetic_cases

TWO = {"a": "a", "b": "a-b"}
SEEN = []
BROKEN = set()


class Even(Scorer):
    """Passes even answers. It notes each one, and fails on the cases in `BROKEN`."""

    type: str = "even"
    skips: int = 0
    slow: ClassVar[bool] = True
    may_have_parts: ClassVar[bool] = True

    async def score(self, case, output, ask):
        SEEN.append(case.id)
        if case.id in BROKEN:
            raise ValueError("broken")
        if int(case.id[1:]) < self.skips:
            return Score.not_applicable("skipped")
        parts = {"small": Score(int(output) < 6, "by size")} if case.id != "c7" else None
        return Score(int(output) % 2 == 0, "by parity", parts=parts)


class Lower(Scorer):
    """Prefers the lower answer, which is the right one where two differ."""

    type: str = "lower"
    needs_baseline: ClassVar[bool] = True

    def score_range(self):
        return 0, 1

    async def score(self, case, output, ask):
        raise AssertionError

    async def compare(self, case, transcript, baseline, ask):
        value = 0.5 + (int(baseline.output) - int(transcript.output)) / 2
        return Score(value >= 0.5, "compared", value=value)


@pytest.fixture(autouse=True)
def _forget():
    SEEN.clear()
    BROKEN.clear()


@pytest.fixture
def judge(start_witness):
    def start():
        endpoint = start_witness(Witness(answer=lambda model, prompt: "GRADE: PASS"))
        return endpoint, {"type": "judge", "model": "j", "endpoint": endpoint.url}

    return start


def passes(summary, variant="a"):
    return {name: (s["passed"], s["scored"]) for name, s in summary["variants"][variant]["scorers"].items()}


def errors_reopened():
    return with_log(lambda log: resolve.reopen(log, log.state.current(), time.time()))


def test_edits_of_the_scorers_run_only_what_is_new(witness, judge):
    (first, one), (second, other) = judge(), judge()
    edits = [
        {"scorer": "number"},
        {"scorers": {"right": "number", "even": Even(), "judged": one}},
        {"scorers": {"judged": one, "parity": Even(), "right": "number", "again": other, "same": one}},
        {"scorers": {"parity": Even(), "again": other}},
        {"scorers": {"exact": "exact", "right": "number", "judged": one, "even": Even()}},
    ]
    for settings in edits:
        summary = sweep(plan_of(witness.url, **settings))
        assert summary["complete"] and audit(files())["ok"]
        by_name = {"even": (6, 8), "parity": (6, 8), "even.small": (3, 7), "parity.small": (3, 7)}
        by_name |= dict.fromkeys(["number", "right", "exact"], (6, 8))
        assert passes(summary) == {name: by_name.get(name, (8, 8)) for name in summary["scorers"]}
        judges = summary["variants"]["a"]["judges"] or {"calls": 0}
        assert judges["calls"] == 8 * len(summary["scorers"].keys() & {"judged", "again"})
        assert [name for name in summary["scorers"] if "." not in name] == [
            *settings.get("scorers", ["number"])
        ]
    assert (case_calls(witness), case_calls(first), case_calls(second), len(SEEN)) == (8, 8, 8, 8)

    sweep(plan_of(witness.url, **edits[-1], name="other"), reuse="s")
    assert (case_calls(witness), case_calls(first)) == (8, 8)
    assert sweep(plan_of(witness.url, **edits[-1]), fresh=True)["complete"]
    assert (case_calls(witness), case_calls(first)) == (16, 16)


def test_quick_scorers_share_the_answers_commit_and_pandas_sees_the_leading_one(witness):
    plan = plan_of(witness.url, scorers={"right": "number", "digits": {"type": "regex", "pattern": r"(\d)"}})
    for shard in (0, 1):
        sweep(plan, shard=shard, shards=2)
    log = pd.read_parquet(f"{open_store().address}/sweeps/s")
    results, scores = log[log.state == "terminal"], log[log.state == "score"]
    assert (len(results), results.passed.sum()) == (8, 6)
    assert list(scores.commit) == list(results.commit)


@pytest.mark.parametrize("order", [("judged", "right", "other"), ("right", "other", "judged")])
def test_a_deferred_judge_leaves_the_others_standing(witness, judge, order):
    (down, judged), (up, other) = judge(), judge()
    down.override = lambda model, prompt: answer("Hard to say.") if "What is 3" in prompt else None
    scorers = {name: {"judged": judged, "other": other}.get(name, "number") for name in order}
    summary = sweep(plan_of(witness.url, scorers=scorers), max_attempts=1)
    assert passes(summary) == {"judged": (7, 7), "right": (6, 8), "other": (8, 8)}
    assert summary["variants"]["a"]["scorers"]["judged"]["bounds"] == [7 / 8, 1]
    assert (exit_status(summary), summary["unfinished"], audit(files())["ok"]) == (75, 1, True)
    assert "1 deferred (judge_unreadable)" in render(summary)
    with pytest.raises(CheckFailed, match="UNFINISHED"):
        SweepResult(summary, 75, "").check()

    down.override = None
    assert passes(sweep(plan_of(witness.url, scorers=scorers)))["judged"] == (8, 8)
    assert (case_calls(witness), case_calls(up), audit(files())["ok"]) == (8, 8, True)


@pytest.mark.parametrize("order", [("even", "right"), ("right", "even")])
def test_an_error_of_one_scorer_is_reopened_alone(witness, order):
    scorers = {name: Even() if name == "even" else "number" for name in order}
    BROKEN.add("c2")
    summary = sweep(plan_of(witness.url, scorers=scorers))
    assert (passes(summary)["right"], passes(summary)["even"], exit_status(summary)) == ((6, 8), (5, 7), 3)
    with pytest.raises(CheckFailed, match="ValueError: broken"):
        SweepResult(summary, 3, "").check({"right": 0.5})

    BROKEN.clear()
    assert errors_reopened() == 1
    assert exit_status(sweep(plan_of(witness.url, scorers=scorers))) == 0
    assert (case_calls(witness), len(SEEN), audit(files())["ok"]) == (8, 9, True)


def test_a_waiting_score_can_be_rejected(witness, judge):
    down, judged = judge()
    down.override = lambda model, prompt: answer("Hard to say.") if "What is 3" in prompt else None
    plan = plan_of(witness.url, scorers={"right": "number", "judged": judged})
    sweep(plan, max_attempts=1)

    def reject(log):
        return resolve.reject(log, resolve.chosen(log.state, {"c3"}, None), time.time(), deferred_too=True)

    assert with_log(reject) == 1
    summary = sweep(plan)
    assert (exit_status(summary), list(summary["scorers"]["judged"]["errors"])) == (3, ["rejected_by_user"])


@pytest.mark.parametrize("leads", [True, False])
def test_a_scorer_has_its_own_denominator(witness, leads):
    scorers = dict([("even", Even(skips=4)), ("right", "number")][:: 1 if leads else -1])
    summary = sweep(plan_of(witness.url, scorers=scorers, variants=TWO, repeats=2))
    even = summary["variants"]["a"]["scorers"]["even"]
    assert (even["scored"], even["not_applicable"], even["bounds"]) == (8, 8, [0.75, 0.75])
    assert {name: c["pairs"] for name, c in summary["comparisons"][0]["scorers"].items()} == {
        "even": 4,
        "even.small": 3,
        "right": 8,
    }
    assert (exit_status(summary), errors_reopened()) == (0, 0)


@pytest.mark.parametrize("leads", [True, False])
def test_a_candidate_is_compared_with_the_baselines_answer_once_that_is_in(witness, start_witness, leads):
    slow = start_witness(Witness(latency_s=0.05))
    slow.override = lambda model, prompt: failure(500, "down") if "What is 4 " in prompt else None
    variants = {"a": {"model": "a", "endpoint": slow.url}, "b": "a-b"}
    scorers = dict([("lower", Lower()), ("right", "number")][:: 1 if leads else -1])
    plan = plan_of(witness.url, scorers=scorers, variants=variants)
    summary = sweep(plan, max_attempts=1)
    waiting = summary["deferrals"] if leads else summary["scorers"]["lower"]["deferrals"]
    assert (waiting["unpaired"]["units"], summary["unfinished"], audit(files())["ok"]) == (1, 2, True)

    slow.override = None
    summary = sweep(plan)
    assert (passes(summary)["lower"], passes(summary, "b")["lower"]) == ((0, 0), (7, 8))
    lower = summary["comparisons"][0]["scorers"]["lower"]
    assert (lower["wins"], lower["losses"], lower["pairs"], summary["complete"]) == (1, 1, 8, True)
    assert case_calls(witness) == 8

    # Another baseline is another comparison.
    summary = sweep(plan_of(witness.url, scorers=scorers, variants={"a": "c-b", "b": "a-b"}))
    assert passes(summary, "b")["lower"] == (8, 8)


@pytest.mark.parametrize("leader", ["number", Lower()])
def test_an_early_stop_goes_by_the_leading_scorer(witness, leader):
    witness.answer = lambda model, prompt: str(sum(map(int, re.findall(r"\d+", prompt))) + (model == "a"))
    settings = {"cases": arithmetic_cases(90), "variants": TWO, "stop": "when_decided"}
    summary = sweep(plan_of(witness.url, **settings, scorers={"lead": leader}), concurrency=4)
    calls, ended = case_calls(witness), len(records("terminal"))
    assert summary["comparisons"][0]["verdict"] == "better" and calls < 150

    added = {"lead": leader, "even": Even(), "json": "json"}
    summary = sweep(plan_of(witness.url, **settings, scorers=added), concurrency=1)
    assert (summary["complete"], case_calls(witness), len(SEEN)) == (True, calls, ended)
    assert summary["comparisons"][0]["scorers"]["even.small"]["verdict"] == "no_difference_found"


def test_gates_in_the_file_and_in_python(witness):
    settings = {"scorers": {"right": "number", "even": Even()}, "variants": TWO}
    summary = sweep(plan_of(witness.url, **settings, gates={"right": "75%", "even.small": 0.5}))
    checks = [(c["scorer"], c["variant"], c["status"]) for c in summary["gate"]["checks"]]
    assert (checks, gated_status(summary)) == ([("right", "b", "passed"), ("even.small", "b", "failed")], 1)
    result = SweepResult(summary, 1, "")
    with pytest.raises(
        CheckFailed, match=r"even.small: b is below the minimum pass rate of 50%: 3 passed of 7"
    ):
        result.check()
    with pytest.raises(CheckFailed, match="minimum pass rate of 50%"):
        result.check({"even.small": "40%"})
    own = SweepResult({name: value for name, value in summary.items() if name != "gate"}, 0, "")
    own.check({"even.small": "40%"}, min_pass_rate=0.7)
    with pytest.raises(CheckFailed, match=r"even.absent: b has no unit with such a score"):
        result.check({"even.small": "40%", "even.absent": 1})
    with pytest.raises(BadInput, match="Choose from right, even"):
        result.check({"odd": 1})
    for gates, message in [
        ({"odd": 1}, "names the scorer 'odd'"),
        ({"right.part": 1}, "names the scorer 'right.part'"),
        ({"right": 85}, "like 0.8 or 80%"),
        ({"right": True}, "like 0.8 or 80%"),
        ({"right": [0.5, 0.6]}, "two rates"),
        ("85%", "Gates name each scorer"),
    ]:
        with pytest.raises(ValidationError, match=message):
            plan_of(witness.url, **settings, gates=gates)


def test_every_output_has_every_scorer(witness, bare_cli, tmp_path):
    BROKEN.add("c2")
    scorers = {"right": "number", "=even": Even(skips=1), "lower": Lower()}
    summary = sweep(plan_of(witness.url, scorers=scorers, variants=TWO, gates={"right": "90%"}))
    reports = [word for kind in ("csv", "junit", "html", "markdown") for word in (f"--{kind}", kind)]
    out = bare_cli("summary", "s", *reports, "--gate", "right=70%", "--gate", "lower=0.9", status=1).out
    assert "No difference found between b and a on right." in out
    assert "  =even.small: no difference found, +0.0 points" in out
    assert re.search(r"\nb +=even +5 of 6 +83.3% ", out)
    assert "Gate passed: right: b meets" in out and "Gate failed: lower: b is below" in out
    assert "| b | =even | 5 of 6 |" in (tmp_path / "markdown").read_text()

    suites = {suite.get("name"): suite for suite in ElementTree.parse(tmp_path / "junit").getroot()}
    assert [suites["s.b.=even"].get(n) for n in ("tests", "failures", "errors", "skipped")] == [
        "8",
        "1",
        "1",
        "1",
    ]
    rows = {(r["case_id"], r["variant"]): r for r in csv.DictReader((tmp_path / "csv").open())}
    assert (rows["c2", "b"]["'=even.reason"], rows["c1", "b"]["'=even.small.message"]) == (
        "scorer_error",
        "by size",
    )
    units = read_units("s").groupby("variant")
    for name, rate in summary["variants"]["b"]["scorers"].items():
        assert list(units[f"{name}.passed"].agg(["sum", "count"]).loc["b"]) == [
            rate["passed"],
            rate["scored"],
        ]
    page = (tmp_path / "html").read_text()
    cases = json.loads(re.search(r'id="data">(.*?)</script>', page, re.S)[1])["cases"]
    assert cases[1]["variants"][1][0]["scores"][0] == ["=even", "passed", None, "by parity"]

    assert "c2 · b · =even: error, scorer_error: ValueError: broken" in bare_cli("show", "s").out
    assert "  =even.small: passed: by size" in bare_cli("show", "s", "c1").out
    assert "Choose from right" in bare_cli("summary", "s", "--gate", "odd=1", status=2).err


def test_a_clean_sweep_prints_its_verdict_and_one_table(witness):
    prices = {model: {"input": 1, "output": 1} for model in TWO.values()}
    text = render(sweep(plan_of(witness.url, variants=TWO, prices=prices)))
    print(text)
    assert len(re.findall(r"(?m)^variant ", text)) == 1
    assert not re.search("bounds|errors|deferred|pending|1 run", text)


def test_prefect_grades_an_added_scorer_and_ends_a_run_by_the_files_gate(witness, cli):
    settings = {"cases": cli.cases(4), "endpoint": witness.url, "variants": {"a": "a"}}
    (cli.folder / "s.yaml").write_text(json.dumps(settings | {"scorers": {"right": "number"}}))
    assert "names the scorer 'same'" in cli("sweep", "s.yaml", "--gate", "same=1", status=2).err
    assert not witness.served
    cli("sweep", "s.yaml")
    settings |= {"scorers": {"right": "number", "same": "exact"}, "gates": {"same": "100%"}}
    (cli.folder / "s.yaml").write_text(json.dumps(settings))
    summary = cli("sweep", "s.yaml", "--json", status=1).json
    assert (passes(summary), case_calls(witness)) == ({"right": (3, 4), "same": (3, 4)}, 4)
    assert cli.flow_runs("s")[-1]["state_name"] == "GateFailed"
