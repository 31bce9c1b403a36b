import json

import numpy as np
import pytest

from ledgers import Sweep
from twoclocks.errors import BadInput, LedgerDamaged
from twoclocks.ledger.store import open_store
from twoclocks.ledger.sweeps import sweep_files
from twoclocks.results.sequential import StoppingRule
from twoclocks.results.summary import exit_status, summarize


def summary_of(sweep):
    summary = summarize(sweep.commit())
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary
    for v in summary["variants"].values():
        assert v["scheduled"] == v["terminal"] + v["deferred"] + v["intent_without_commit"] + v["pending"]
    return summary


def marked(folder, base, cand=None, **plan):
    sweep = Sweep(folder, len(base), ["base", "cand"] if cand else ["base"], **plan)
    return sweep.results("base", base).results("cand", cand or "")


def test_twelve_of_twelve(tmp_path):
    summary = summary_of(marked(tmp_path, "1" * 12))
    assert summary["variants"]["base"]["interval"] == [pytest.approx(0.758, abs=6e-4), 1]
    assert (exit_status(summary), summary["comparisons"], summary["tokens"]) == (0, [], 120)


def test_eight_wins_and_no_loss_in_forty_pairs(tmp_path):
    (found,) = summary_of(marked(tmp_path, "0" * 8 + "1" * 32, "1" * 40))["comparisons"]
    assert (found["pairs"], found["wins"], found["losses"], found["verdict"]) == (40, 8, 0, "better")
    assert (found["difference"], found["p_value"]) == pytest.approx((0.2, 0.0078125))


@pytest.mark.parametrize("missing", "dei.")
def test_losing_only_the_cases_that_would_fail_gives_no_verdict(tmp_path, missing):
    summary = summary_of(marked(tmp_path, "0" * 10 + "1" * 30, "1" * 30 + missing * 10))
    assert (summary["variants"]["cand"]["pass_rate"], summary["variants"]["cand"]["bounds"]) == (1, [0.75, 1])
    assert summary["comparisons"][0]["p_value"] < 0.01
    assert summary["comparisons"][0]["verdict"] == "undecided"
    assert exit_status(summary) == (3 if missing == "e" else 75)


def test_an_error_stays_in_the_bounds(tmp_path):
    summary = summary_of(marked(tmp_path, "1110e"))
    base = summary["variants"]["base"]
    assert (base["pass_rate"], base["bounds"], base["error_reasons"]) == (
        0.75,
        [0.6, 0.8],
        {"case_rejected": 1},
    )
    assert summary["errors"]["case_rejected"]["message"] == "too long"
    assert (exit_status(summary), summary["resolve_command"]) == (3, "twoclocks resolve sums --errors")


@pytest.mark.parametrize("stop", ["at_end", "when_decided"])
def test_a_sweep_with_no_result_has_no_rate_and_no_verdict(tmp_path, stop):
    summary = summary_of(Sweep(tmp_path, 3, ["z", "a"], stop=stop))
    assert list(summary["variants"]) == ["z", "a"]
    assert [summary["variants"]["z"][key] for key in ("pass_rate", "interval", "bounds")] == [
        None,
        None,
        [0, 1],
    ]
    assert [summary["comparisons"][0][key] for key in ("baseline", "verdict")] == ["z", "undecided"]


def test_a_unit_stands_as_its_last_record_says(tmp_path):
    sweep = marked(tmp_path, "ddii.1")
    sweep.result(0, "base", True)
    sweep.add("answer", output="4", **sweep.unit(2, "base"))
    base = summary_of(sweep)["variants"]["base"]
    assert [base[key] for key in ("terminal", "deferred", "intent_without_commit", "pending")] == [2, 1, 2, 1]
    assert base["deferrals"] == {"throttled": 1}


def test_only_a_second_call_is_a_redispatch(tmp_path):
    sweep = marked(tmp_path, "ddi.")
    sweep.claim()
    sweep.defer(2, "base", "lease_lost", attempt=1)
    for case in (0, 3):
        sweep.defer(case, "base", "infeasible")
    sweep.add("end")
    sweep.claim()
    summary = summary_of(sweep.results("base", "1.11"))
    assert summary["redispatches"] == {"throttled": 1, "lease_lost": 1}
    assert (summary["runs"], summary["lost_leases"], summary["calls"]) == (3, 1, 6)


def test_shards_that_run_side_by_side_have_not_lost_their_leases(tmp_path):
    sweep = Sweep(tmp_path, 2)
    sweep.add("end")
    for shard in (0, 1, 2, 1):
        sweep.claim(shard=shard, shards=3)
    assert summary_of(sweep)["lost_runs"] == ["run3"]


def test_it_says_when_and_how_to_come_back(tmp_path):
    sweep = Sweep(tmp_path, 3, ["base"])
    assert summary_of(sweep)["command"] == "twoclocks sweep sums.yaml"
    sweep.claim(command="twoclocks sweep new.yaml --ledger '/my ledger' --lease 5m")
    sweep.defer(1, "base", "quota", message="old", not_before=2e9)
    sweep.defer(0, "base", "quota", message="new", not_before=2e9 + 5)
    sweep.defer(2, "base", "held")
    summary = summary_of(sweep)
    assert [summary["deferrals"]["quota"][key] for key in ("units", "message", "not_before")] == [
        2,
        "new",
        2e9,
    ]
    assert summary["not_before"] == 2e9 and summary["command"].startswith("twoclocks sweep new.yaml")
    assert summary["resolve_command"] == "twoclocks resolve sums --ledger '/my ledger'"


def test_a_revision_keeps_unchanged_units_and_names_the_change(tmp_path):
    sweep = marked(tmp_path, "1101", "0000")
    sweep.plan(3, ["base", "next"])
    summary = summary_of(sweep)
    assert (summary["revision"], summary["added"], summary["dropped"]) == (2, 3, 5)
    assert {name: (v["passed"], v["pending"]) for name, v in summary["variants"].items()} == {
        "base": (2, 0),
        "next": (0, 3),
    }


@pytest.mark.parametrize(
    ("plan", "verdict"),
    [
        ({"default_cap": ["base"]}, "undecided"),
        ({"params": {"max_tokens": 256}}, "undecided"),
        ({"params": {"max_tokens": 1}}, "better"),
    ],
)
def test_in_format_1_a_cut_off_reply_is_in_doubt_unless_the_cap_asked_for_a_label(tmp_path, plan, verdict):
    summary = summary_of(marked(tmp_path, "t" * 10 + "1" * 10, "1" * 20, **plan))
    assert summary["comparisons"][0]["verdict"] == verdict
    assert (summary["variants"]["base"]["truncated"], summary["variants"]["base"]["pass_rate"]) == (10, 0.5)
    assert "of 20" in summary["warnings"][0] and "max_tokens" in summary["warnings"][0]


def test_in_format_1_cases_with_the_same_columns_are_one_observation(tmp_path):
    summary = summary_of(marked(tmp_path, "0001" * 10, "1110" * 10, question=lambda case: f"q{case % 4}"))
    (found,) = summary["comparisons"]
    assert (summary["distinct_cases"], found["wins"], found["verdict"]) == (4, 3, "no_difference_found")


@pytest.mark.parametrize(
    ("scorer", "scores", "verdict", "warning"),
    [
        ({}, (0.94, 0.14), "worse", ""),
        ({"threshold": 1}, (0.94, 0.14), "no_difference_found", ""),
        ({}, (0.9, 4), "undecided", "30 scores outside 0 to 1"),
    ],
)
def test_in_format_1_the_stored_scorer_says_whether_scores_decide(tmp_path, scorer, scores, verdict, warning):
    sweep = Sweep(tmp_path, 30, scorer={"type": "python", **scorer})
    for case in range(30):
        for variant, score in zip(("base", "cand"), scores, strict=True):
            sweep.result(case, variant, score >= 1, score=score, message=f"the function returned {score:g}")
    summary = summary_of(sweep)
    assert summary["comparisons"][0]["verdict"] == verdict
    assert "".join(summary["warnings"]).partition(" cannot")[0] == warning


def test_in_format_1_a_functions_own_passed_decides(tmp_path):
    sweep = Sweep(tmp_path, 30, scorer={"type": "python"})
    for case in range(30):
        sweep.result(case, "base", True, score=0.1, message="the function returned True")
        sweep.result(case, "cand", False, score=7.0, message="7 edits away")
    summary = summary_of(sweep)
    assert (summary["comparisons"][0]["verdict"], summary["warnings"]) == ("worse", [])
    assert (summary["variants"]["cand"]["bounds"], summary["variants"]["cand"]["mean_score"]) == (
        [0, 0],
        pytest.approx(7),
    )


def test_scores_tags_and_a_change_of_served_model(tmp_path):
    sweep = Sweep(tmp_path, 3, ["base"], tags=lambda case: ["all", "all", "late"][: case + 1])
    sweep.result(0, "base", True, score=1.0, served_model="m-1")
    sweep.result(1, "base", False, score=0.5, served_model="m-2")
    summary = summary_of(sweep)
    base = summary["variants"]["base"]
    assert base["mean_score"] == 0.75
    assert {tag: (r["scheduled"], r["scored"], r["pass_rate"]) for tag, r in base["tags"].items()} == {
        "all": (3, 2, 0.5),
        "late": (1, 0, None),
    }
    assert "m-1 (1), m-2 (1)" in summary["warnings"][0]


def test_repeats_are_one_observation_and_give_pass_at_k(tmp_path):
    sweep = Sweep(tmp_path, 4, repeats=3)
    for case in range(4):
        for repeat in range(3):
            sweep.result(case, "base", (case, repeat) == (0, 0), repeat)
            sweep.result(case, "cand", True, repeat)
    summary = summary_of(sweep)
    assert [summary["comparisons"][0][key] for key in ("wins", "verdict")] == [4, "no_difference_found"]
    at_k = summary["variants"]["base"]["pass_at_k"]
    assert {k: found["rate"] for k, found in at_k.items()} == pytest.approx(
        {"1": 1 / 12, "2": 1 / 6, "3": 1 / 4}
    )


def test_pass_hat_k_is_the_share_of_draws_that_all_pass_with_bounds_for_what_is_missing(tmp_path):
    sweep = Sweep(tmp_path, 3, repeats=4)
    for case, marks in enumerate(["1111", "1101", "10"]):
        for repeat, mark in enumerate(marks):
            sweep.result(case, "base", mark == "1", repeat)
    found = summary_of(sweep)["variants"]["base"]["pass_hat_k"]
    assert [one["cases"] for one in found.values()] == [3, 3, 2, 2]
    assert [one["rate"] for one in found.values()] == pytest.approx([0.75, 0.5, 0.625, 0.5])
    assert found["3"]["bounds"] == pytest.approx([1.25 / 3, 1.5 / 3])


def stopped(folder, base, cand):
    """Plays the marks as a live run would, and defers what follows the verdict."""
    rule, ranges = StoppingRule(1), {"0": (0, 0), "1": (1, 1), "d": (0, 1)}
    (base_low, base_high), (low, high) = (
        np.array([ranges[mark] for mark in marks]).T for marks in (base, cand)
    )
    rule.extend(low - base_high, high - base_low)
    sweep, cases = Sweep(folder, len(base), stop="when_decided"), rule.decided_after
    for variant, marks in (("base", base), ("cand", cand)):
        sweep.results(variant, marks[:cases])
    for variant, marks in (("base", base), ("cand", cand)):
        for case in (case for case, mark in enumerate(marks) if case >= cases or mark == "d"):
            sweep.defer(case, variant, "decided")
    return sweep, rule


def test_the_summary_reaches_the_live_verdict_and_keeps_it(tmp_path):
    sweep, rule = stopped(tmp_path, "010" * 40, "1d" + "1" * 118)
    summary = summary_of(sweep)
    (found,) = summary["comparisons"]
    assert (found["verdict"], found["decided_after"], exit_status(summary)) == (
        "better",
        rule.decided_after,
        0,
    )
    assert found["p_value"] <= 0.05 and 0 < found["interval"][0] < found["difference"]
    for case in range(rule.decided_after, 120):
        sweep.result(case, "base", True)
        sweep.result(case, "cand", False)
    assert summary_of(sweep.results("cand", ".0"))["comparisons"][0]["verdict"] == "better"


def test_filled_gaps_cannot_turn_the_verdict_round(tmp_path):
    sweep, rule = stopped(tmp_path, "1" * 9 + "0" * 60, "d" * 9 + "1" * 60)
    assert summary_of(sweep.results("cand", "0" * 9))["comparisons"][0]["verdict"] == rule.verdict == "better"


@pytest.mark.parametrize(("stop", "others"), [("at_end", []), ("when_decided", ["third"])])
def test_decided_units_are_needed_again_once_an_edit_undoes_the_verdict(tmp_path, stop, others):
    sweep, _ = stopped(tmp_path, "0" * 30, "1" * 30)
    sweep.plan(30, ["base", "cand", *others], stop=stop)
    assert summary_of(sweep.results("third", "0" * 30))["unfinished"] == 44


def test_many_commits_give_the_same_summary_as_one(tmp_path):
    one, many = (marked(tmp_path / name, "10ed" * 400, "1i1t" * 400) for name in "ab")
    assert summarize(one.commit()) | {"commit": 0} == summarize(many.commit(rows_each=250)) | {"commit": 0}


def test_a_missing_sweep_or_commit_is_named(tmp_path):
    with pytest.raises(BadInput, match="no sweep named 'sums'"):
        summarize(sweep_files(open_store(tmp_path), "sums"))
    files = marked(tmp_path, "1111").commit(rows_each=6)
    (tmp_path / files.commit_path(2)).unlink()
    with pytest.raises(LedgerDamaged, match="0000000002"):
        summarize(files)
