"""No gate is dropped, and none passes only because it could not fail."""

import re
from pathlib import Path

import pandas as pd
import pytest

import twoclocks as api
from engine import plan_of, sweep
from inprocess import twoclocks
from twoclocks.ledger.store import open_store

PAIRWISE = {"type": "judge", "model": "judge", "pairwise": True}
COLUMNS = {"old": {"column": "old"}, "new": {"column": "new"}}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(answers):
    return [
        {"id": n, "input": f"Case {n}", "expected": "fair", "old": "fair", "new": new}
        for n, new in enumerate(answers)
    ]


def judge(model, prompt):
    ranks = [["poor", "fair", "great"].index(word) for word in re.findall(r"\n(poor|fair|great)", prompt)]
    return f"WINNER: {1 if ranks[-2] >= ranks[-1] else 2}" if "WINNER" in prompt else "GRADE: PASS"


def checks(*words, status):
    found = twoclocks(*words, "--json", status=status).json["gate"]["checks"]
    return {(c["scorer"], c.get("limit")): c["status"] for c in found}


def test_every_rate_and_margin_that_is_asked_for_holds(witness):
    settings = {"variants": COLUMNS, "gates": {"exact": "95%"}, "no_worse_than": "1%"}
    summary = sweep(plan_of(witness.url, rows(["fair"] * 11 + ["poor"]), **settings))
    flags = ["--min-pass-rate", "99%", "--gate", "exact=50%", "--no-worse-than", "45%", "--junit", "r.xml"]
    found = {limit: status for (_, limit), status in checks("summary", "s", *flags, status=1).items()}
    assert found == {0.99: "failed", 0.95: "failed", 0.5: "passed", 0.01: "failed", 0.45: "passed"}
    assert "min_pass_rate: new, 99%" in Path("r.xml").read_text()
    with pytest.raises(api.CheckFailed, match="of 99%"):
        api.SweepResult(summary, 1, open_store().address).check({"exact": "50%"}, min_pass_rate="99%")
    twice = ["--min-pass-rate", "99%", "--min-pass-rate", "50%"]
    assert "two rates" in twoclocks("summary", "s", *twice, status=2).err


def test_wins_and_losses_get_the_sign_test_and_the_interval_of_the_win_rate(witness):
    witness.answer = judge
    scorers = {"brief": {"type": "length", "max": 80}, "pair": PAIRWISE}
    for name, answers, repeats, p_value, status in (
        ("lost", ["poor"] * 12, 1, 2 / 2**12, "failed"),
        ("won", ["great"] * 9 + ["poor", "fair", "fair"], 2, 22 / 2**10, "passed"),
    ):
        settings = {"name": name, "variants": COLUMNS, "scorers": scorers, "repeats": repeats}
        summary = sweep(plan_of(witness.url, rows(answers), **settings))
        pair = summary["comparisons"][0]["scorers"]["pair"]
        assert pair["p_value"] == pytest.approx(p_value)
        own = summary["variants"]["new"]["scorers"]["pair"]["mean_interval"]
        assert [end + 0.5 for end in pair["interval"]] == pytest.approx(own)
        flags = ["--fail-if-worse"] if name == "lost" else ["--gate", "pair=not_worse"]
        assert checks("summary", name, *flags, status=int(status == "failed"))["pair", None] == status
    assert [series["variant"] for series in api.read_trend("won")["series"]] == ["old", "new", "new"]


def test_a_pairwise_sweep_stops_where_one_of_passes_would(witness):
    witness.answer = judge
    plan = plan_of(witness.url, rows(["poor"] * 14), variants=COLUMNS, scorer=PAIRWISE, stop="when_decided")
    summary = sweep(plan, concurrency=1)
    (pair,) = summary["comparisons"]
    assert (summary["complete"], pair["verdict"], pair["decided_after"]) == (True, "worse", 8)
    assert -0.5 <= pair["interval"][0] < pair["interval"][1] < 0


def test_a_later_scorer_that_could_not_fail_passes_only_if_the_candidate_does_not_trail(witness):
    cases = [row | {"old": "fair" if row["id"] < 3 else "poor"} for row in rows(["poor"] * 8)]
    scorers = {"brief": {"type": "length", "max": 80}, "right": "exact", "valid": "json"}
    sweep(plan_of(witness.url, cases, variants=COLUMNS, scorers=scorers))
    found = checks("summary", "s", "--fail-if-worse", status=1)
    assert list(found.values()) == ["passed", "failed", "passed"]


def test_two_sweeps_are_graded_at_one_price_and_by_one_scorer(witness):
    for name, price, most in (("a", 1000, 80), ("b", 1, 90)):
        scorers = {
            "cheap": {"type": "dollars", "max": "$0.001"},
            "cheap_too": {"type": "dollars", "max": 0.002},
            "brief": {"type": "length", "max": most},
            "free": {"type": "checks", "every_row": [{"type": "length", "max": 80}]},
            "paid": {"type": "checks", "every_row": [{"type": "dollars", "max": 9}]},
        }
        prices = {"a": {"input": price, "output": price}}
        summary = sweep(plan_of(witness.url, name=name, scorers=scorers, prices=prices))
        assert summary["variants"]["a"]["passed"] == 8 * (name == "b")
    flags = ["--fail-if-worse", "--gate", "brief=50%", "--csv", "r.csv"]
    summary = twoclocks("compare", "a", "b", "--json", *flags, status=1).json
    failed = [(c["scorer"], c["gate"]) for c in summary["gate"]["checks"] if c["status"] != "passed"]
    assert failed == [("brief", "fail_if_worse"), ("paid", "fail_if_worse")]
    units = pd.read_csv("r.csv")
    assert units[["passed", "cheap_too.passed"]].all(axis=None)
    assert units["message"].str.endswith("within $0.001").all()
    assert "paid differs in the prices" in str(summary["compared"]["differences"])
    marks = {one["scorer"]: one["points"][1]["marks"] for one in api.read_trend("?")["series"]}
    assert (marks["cheap"], marks["free"]) == (["scorer changed", "prices changed"], ["prices changed"])


def test_a_sweep_that_reuses_everything_makes_no_call_and_keeps_its_judges_calls(witness):
    witness.answer = judge
    scorers = {"right": {"type": "judge", "model": "judge"}, "pair": PAIRWISE}
    settings = {"variants": {"a": "a", "b": "b"}, "scorers": scorers}
    sweep(plan_of(witness.url, 2, **settings))
    calls = sum(witness.served.values())
    again = sweep(plan_of(witness.url, 2, name="again", **settings), reuse="s")
    assert (again["complete"], again["preflight_calls"], sum(witness.served.values())) == (True, 0, calls)
    twoclocks("summary", "again", "--csv", "r.csv")
    assert list(pd.read_csv("r.csv")["judge_calls"]) == [1] * 4


def test_spend_keeps_the_dollars_that_are_known(witness):
    first = sweep(plan_of(witness.url, 1))
    sweep(plan_of(witness.url, 2, name="priced", prices={"a": {"input": 1, "output": 1}}))
    spend = twoclocks("spend", "--json").json
    assert spend["unpriced"] == first["tokens"] > 0
    assert spend["dollars"] == pytest.approx((spend["tokens"] - first["tokens"]) / 1e6)
    assert "unpriced tokens" in twoclocks("spend").out


def test_errors_say_what_would_mend_them(witness):
    cases = [row | {"checks": [{"type": "unconverted", "what": "code"}]} for row in rows(["fair"])]
    summary = sweep(plan_of(witness.url, cases, variants=COLUMNS, scorer="checks"))
    assert summary["resolve_command"] is None
    assert "in the case file" in summary["errors"]["scorer_error"]["message"]
    scorer = {"type": "python", "function": not_a_number}
    summary = sweep(plan_of(witness.url, cases, variants=COLUMNS, scorer=scorer))
    assert "gave NaN, which is no score" in summary["errors"]["scorer_error"]["message"]
    assert summary["resolve_command"]


def not_a_number(case, output):
    return float("nan")
