"""`twoclocks compare` and `twoclocks trend`."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import twoclocks as api
from engine import plan_of, sweep
from inprocess import twoclocks
from ledgers import Sweep
from manual import ROOT
from twoclocks.ledger.store import open_store
from twoclocks.sweep.plan import make_plan
from twoclocks.sweep.spec import SweepSpec

PRICES = {"prices": {"old": {"input": 1, "output": 1}, "new": {"input": 2, "output": 2}}}
RIGHT, SHORT = {"type": "exact"}, {"type": "contains", "value": "no", "negate": True}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(name, marks, later_s=0, **plan):
    """A format 1 sweep of one variant. `marks` are those of `Sweep.results`."""
    log = Sweep(open_store().address, len(marks), ("v",), name, **plan).results("v", marks)
    for case in (case for case, mark in enumerate(marks) if mark == "s"):
        log.defer(case, "v", "decided")
    for row in log.rows:
        row["at"] += later_s
    log.commit()


def compared(*words, status=0):
    return twoclocks("compare", *words, "--json", status=status).json


def test_variants_and_scorers_pair_by_name_on_the_cases_that_are_the_same(witness):
    witness.answer = lambda model, prompt: "no" if model == "new" and prompt[-1] in "02468" else "yes"
    cases = [{"id": n, "input": f"What is {n}", "expected": "yes"} for n in range(24)]
    edited = [cases[1] | {"input": "What is else"}, cases[2] | {"expected": "no"}, *cases[3:]]
    variants, scorers = {"bot": "old", "same": "old"}, {"right": RIGHT, "short": SHORT}
    sweep(
        plan_of(witness.url, cases, name="a", variants=variants | {"gone": "old"}, scorers=scorers, **PRICES)
    )
    variants = {"same": "old", "bot": {"model": "new", "system": "Be brief."}}
    scorers = {"added": {"type": "json"}, "short": SHORT, "right": RIGHT}
    edited = [case | {"tags": "new"} for case in edited]
    sweep(
        plan_of(
            witness.url, edited, name="b", variants=variants, scorers=scorers, seed=5, repeats=2, **PRICES
        )
    )

    reports = ["--html", "r.html", "--markdown", "r.md", "--junit", "r.xml", "--csv", "r.csv"]
    summary = compared("a", "b", "--gate", "right=not_worse", *reports, status=1)
    assert (summary["cases"], list(summary["scorers"])) == (21, ["short", "right"])
    same, bot = summary["comparisons"]
    assert (same["variant"], same["baseline"], same["verdict"]) == ("same", "a/same", "no_difference_found")
    for by_scorer in bot["scorers"].values():
        assert [by_scorer[field] for field in ("baseline", "losses", "verdict")] == ["a/bot", 10, "worse"]
    assert bot["p_adjusted"] == pytest.approx(2 * bot["p_value"])
    assert [check["status"] for check in summary["gate"]["checks"]] == ["passed", "failed"]
    before, after = summary["variants"]["a/bot"], summary["variants"]["b/bot"]
    assert 0 < before["dollars"] < after["dollars"] and after["latency_s"]["p50"] > 0
    said = [
        "Only in a: 1 case (0).",
        "The same id, but another question or expected value: 2 cases (1, 2).",
        "The scorer added is only in b.",
        "The variant gone is only in a.",
        "The variant bot differs in model (old to new), system (unset to Be brief.).",
        "The sweeps have 1 and 2 repeats, and each counts with its first 1 repeat.",
    ]
    assert [one["message"] for one in summary["compared"]["differences"]] == said
    for report in ("r.html", "r.md", "r.xml"):
        assert all(line in Path(report).read_text() for line in said)
    assert len(pd.read_csv("r.csv")) == 84

    result = api.compare_sweeps("a", "b")
    assert result.units().groupby("variant")["passed"].sum()["b/bot"] == 11
    assert result.transcripts("4")["4", "b/bot", 0].output == "no"
    result.check({"short": "50%"})
    with pytest.raises(api.CheckFailed, match="b/bot is worse than a/bot by more than"):
        result.check(no_worse_than="3%")


def test_missing_units_and_an_early_stop_never_help_a_sweep_through():
    written("base", "1" * 30 + "0" * 10)
    written("throttled", "d" * 10 + "1" * 30)
    summary = compared("base", "throttled", "--min-pass-rate", "80%", status=75)
    (comparison,) = summary["comparisons"]
    assert (comparison["wins"], comparison["verdict"], summary["gate"]["status"]) == (10, "undecided", "open")
    assert summary["command"] == "twoclocks sweep sums.yaml"

    written("all", "1" * 100)
    log = Sweep(open_store().address, 100, ("w", "v"), "stopped", stop="when_decided")
    log.results("w", "0" * 20).results("v", "1" * 20)
    for case in range(20, 100):
        for variant in "wv":
            log.defer(case, variant, "decided")
    log.commit()
    summary = compared("all", "stopped", "--no-worse-than", "3%", status=1)
    (comparison,) = summary["comparisons"]
    assert (summary["complete"], comparison["test"]) == (True, "anytime")
    assert (comparison["verdict"], comparison["no_worse"]) == ("undecided", None)
    written("none", "0" * 100)
    assert compared("none", "stopped")["comparisons"][0]["verdict"] == "better"


def test_a_format_1_sweep_gives_the_counts_of_its_own_summary(tmp_path):
    ledger = shutil.copytree(ROOT / "tests/fixtures/format1/ledger", tmp_path / "old")
    shutil.copytree(ledger / "sweeps/sums", ledger / "sweeps/copy")
    own, summary = api.read_summary("sums", ledger), api.compare_sweeps("sums", "copy", ledger).summary
    assert summary["compared"]["differences"] == []
    for name, variant in own["variants"].items():
        for field in ("passed", "scored", "bounds", "interval", "latency_s", "tokens"):
            assert summary["variants"][f"copy/{name}"][field] == variant[field]


def test_sweeps_with_nothing_in_common_are_refused():
    written("a", "11")
    written("b", "11", question="{0} times {0}?".format)
    assert "no cases in common. The same id" in compared("a", "b", status=2)["error"]
    assert "Name two sweeps" in compared("a", "a", status=2)["error"]


def test_a_trend_joins_only_whole_results_on_the_same_cases_by_the_same_scorer():
    nights = [("1100", {}), ("1110", {}), ("11d.", {}), ("1111", {}), ("11110", {}), ("11111", {})]
    nights.append(("11111", {"scorer": {"type": "exact", "ignore_case": False}}))
    for night, (marks, plan) in enumerate(nights):
        written(f"night-{9 - night}", marks, later_s=86400 * night, **plan)
    written("other", "0")
    (series,) = api.read_trend("night-*")["series"]
    assert [(point["mean"], point["joined"], point["marks"]) for point in series["points"]] == [
        (0.5, False, []),
        (0.75, True, []),
        (1, False, ["unfinished"]),
        (1, False, []),
        (0.8, False, ["cases changed"]),
        (1, True, []),
        (1, False, ["scorer changed"]),
    ]
    shown = twoclocks("trend", "night-[456]", "--html", "t.html").out
    assert "night-5: Only in night-5: 1 case (c4)." in shown
    assert Path("t.html").read_text().count("whisker joined") == 1
    assert twoclocks("trend", "other", "--json").json["series"][0]["points"][0]["mean"] == 0
    assert "matches 'day-*'" in twoclocks("trend", "day-*", status=2).err


def test_cases_that_either_sweep_clusters_are_one_observation(witness):
    witness.answer = lambda model, prompt: "yes" if model == "new" else "no"
    cases = [{"id": n, "input": f"What is {n}", "expected": "yes", "page": n % 3} for n in range(18)]
    source = {"file": "rows", "cluster": "page"}
    clustered = plan_of(witness.url, cases, name="a", variants={"v": "old"})
    spec = SweepSpec.model_validate(clustered.spec.model_dump(exclude_unset=True) | {"cases": source})
    sweep(make_plan(spec, Path.cwd(), clustered.cases))
    sweep(plan_of(witness.url, cases, name="b", variants={"v": "new"}))
    (comparison,) = compared("a", "b")["comparisons"]
    assert (comparison["difference"], comparison["p_value"]) == (1, pytest.approx(0.25))
