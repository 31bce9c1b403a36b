"""`stop: when_best`, `no_worse_than`, `cluster` and `matrix`, through the engine and the reading commands."""

import json
import random
import re
from collections import Counter
from pathlib import Path

import pytest
import yaml

from engine import case_calls, failure, files, on_cases, plan_of, sweep
from inprocess import twoclocks
from twoclocks import read_summary
from twoclocks.cases.source import cases_from_rows
from twoclocks.errors import BadInput
from twoclocks.sweep.plan import make_plan
from twoclocks.sweep.promptfiles import with_prompt_files
from twoclocks.sweep.schedule import stored_sweep
from twoclocks.sweep.spec import SweepSpec
from witness import SUM, arithmetic_cases


def passes(model, number):
    """A model named `m70` passes about 70% of cases. Models with a name of that form agree on easy cases."""
    return random.Random(number).random() * 100 < int(model[1:3])


@pytest.fixture
def models(witness):
    def answer(model, prompt):
        found = SUM.search(prompt)
        return str(int(found[1]) + int(found[2]) + (not passes(model, int(found[1])))) if found else "ok"

    witness.answer = answer
    return witness


def race(witness, names, cases=400, **settings):
    variants = {name: name for name in names.split()}
    return plan_of(witness.url, cases, **{"variants": variants, "stop": "when_best"} | settings)


def calls_by_model(witness):
    return Counter(model for model, prompt in witness.served.elements() if "What is" in prompt)


def test_a_race_finds_the_best_for_a_fraction_of_the_calls_and_takes_a_later_variant(models, tmp_path):
    summary = sweep(race(models, "m20 m50 m80 m60"))
    assert summary["complete"] and summary["best"] | {"standings": None} == {
        "variant": "m80",
        "certified": True,
        "tolerance": 0.02,
        "standings": None,
    }
    calls = calls_by_model(models)
    assert calls["m20"] < calls["m80"] < 200
    for name, variant in summary["variants"].items():
        assert (variant["scored"], variant["not_needed"]) == (calls[name], 400 - calls[name])
        truth = sum(passes(name, number) for number in range(400)) / 400
        assert variant["interval"][0] <= truth <= variant["interval"][1]
    assert summary["ranking"][0]["variant"] == "m80"

    said = twoclocks("summary", "s", "--html", tmp_path / "r.html", "--markdown", tmp_path / "r.md").out
    claim = "m80 is the best of 4 variants, or within 2% of it, on these 400 cases"
    for text in (said, (tmp_path / "r.html").read_text(), (tmp_path / "r.md").read_text()):
        assert claim in text and "dropped: " in text and "Undecided" not in text
    assert 'aria-label="Score against cost"' in (tmp_path / "r.html").read_text()

    assert sweep(race(models, "m20 m50 m80 m60"))["complete"] and calls_by_model(models) == calls

    summary = sweep(race(models, "m20 m50 m80 m60 m99"))
    assert (summary["complete"], summary["best"]["variant"], summary["best"]["certified"]) == (
        True,
        "m99",
        True,
    )
    assert max(models.served.values()) == 1 and case_calls(models) < 700


def test_a_rival_that_an_old_leader_cleared_catches_up_with_the_new_one(models):
    """With a wide tolerance, the first race drops a variant that it has not beaten."""
    first = sweep(race(models, "m60 m60b", tolerance="20%"))
    assert (first["complete"], sorted(first["best"]["standings"].values())) == (True, ["best", "cleared"])
    before = calls_by_model(models)
    second = sweep(race(models, "m60 m60b m62", tolerance="3%"))
    assert second["complete"] and second["best"]["certified"]
    assert all(calls_by_model(models)[name] > before[name] for name in before)


def test_losing_the_best_variants_passes_delays_the_result_and_causes_none(models):
    def lose_wins(model, prompt):
        number = int(SUM.search(prompt)[1])
        wins = model == "m65" and passes(model, number) and (number % 5 == 0 or not passes("m50", number))
        return failure(500, "Internal error") if wins else None

    models.override = on_cases(lose_wins)
    summary = sweep(race(models, "m50 m65", cases=60), max_attempts=1)
    assert not summary["complete"] and not summary["best"]["certified"]
    assert "No variant is yet known" in twoclocks("summary", "s", status=75).out
    models.override = None
    summary = sweep(race(models, "m50 m65", cases=60))
    assert (summary["complete"], summary["best"]["variant"]) == (True, "m65")


def test_a_race_stops_buying_when_a_needed_model_is_capped_and_goes_on_later(models):
    def capped(limit):
        return {"url": models.url, "model_limits": {"m70": {"requests_per_day": limit}}}

    summary = sweep(race(models, "m10 m65 m70", endpoint=capped(30)))
    assert not summary["complete"] and not summary["best"]["certified"]
    assert case_calls(models) < 120 and "unpaired" in summary["deferrals"]
    summary = sweep(race(models, "m10 m65 m70", endpoint=capped("unlimited")))
    assert (summary["complete"], summary["best"]["variant"]) == (True, "m70")
    assert max(models.served.values()) == 1


def test_errors_that_could_hide_the_best_leave_a_finished_race_with_no_winner(models):
    def reject(model, prompt):
        too_long = model == "m50" and int(SUM.search(prompt)[1]) % 2
        return failure(400, "This model's maximum context length is 8 tokens") if too_long else None

    models.override = on_cases(reject)
    summary = sweep(race(models, "m05 m50 m60", cases=60))
    assert (
        summary["complete"] and not summary["best"]["certified"] and summary["variants"]["m05"]["not_needed"]
    )
    assert "units in doubt keep it open" in twoclocks("summary", "s", status=None).out


def test_a_margin_stops_the_sweep_on_its_own_question_and_gates_it(models):
    settings = {"stop": "when_decided", "no_worse_than": "10%"}
    summary = sweep(race(models, "m70 m70b m20", **settings))
    assert summary["complete"] and case_calls(models) < 300
    assert [(c["no_worse"], c["margin"]) for c in summary["comparisons"]] == [(True, 0.1), (False, 0.1)]
    assert [check["status"] for check in summary["gate"]["checks"]] == ["passed", "failed"]
    assert "m70b is no worse than m70, within 10%" in twoclocks("summary", "s", status=1).out

    # Another margin or baseline changes what is said of the sweep, and not whether it is complete.
    finer = read_summary("s", no_worse_than="0.5%")
    assert finer["complete"] and finer["comparisons"][0]["no_worse"] is None
    other = json.loads(twoclocks("summary", "s", "--baseline", "m20", "--json").out)
    assert (
        other["complete"]
        and [(c["baseline"], c["no_worse"]) for c in other["comparisons"]] == [("m20", True)] * 2
    )


def test_a_margin_that_is_not_known_fails_the_gate_and_says_what_it_needs(models):
    sweep(race(models, "m70 m70b", cases=40, stop="at_end"))
    said = twoclocks("summary", "s", "--no-worse-than", "3%", status=1).out
    assert "It is not known whether m70b is within 3% of m70" in said
    assert 55 <= int(re.search(r"needs about (\d+) more cases", said)[1]) <= 70
    assert "Gate passed" in twoclocks("summary", "s", "--no-worse-than", "0.1").out
    for typed, why in [("3", "ambiguous"), ("0.5", "ambiguous"), ("0%", "too fine"), ("100%", "any results")]:
        assert why in twoclocks("summary", "s", "--no-worse-than", typed, status=2).err
    assert "Choose from: m70, m70b" in twoclocks("summary", "s", "--baseline", "x", status=2).err


def documents(sizes):
    """Questions on documents of these sizes. Each document's questions are all passed, or all failed."""
    return [
        {
            "id": f"{doc}-{n}",
            "input": f"What is {doc} + {n}?",
            "expected": str(doc + n),
            "document": f"d{doc}",
        }
        for doc, size in enumerate(sizes)
        for n in range(size)
    ]


def clustered(witness, names, rows, **settings):
    source = {"file": "rows", "cluster": "document"}
    variants = {name: name for name in names.split()}
    spec = SweepSpec.model_validate(
        {"name": "s", "cases": source, "endpoint": witness.url, "variants": variants} | settings
    )
    return make_plan(spec, Path.cwd(), cases_from_rows(rows, spec.cases))


def test_a_cluster_is_one_observation_that_counts_by_its_size(models):
    rows = documents([20, 1, 12, 3, 9, 15])
    alone = sweep(race(models, "m30 m80", cases=rows, stop="at_end", params={}))
    calls = case_calls(models)
    summary = sweep(clustered(models, "m30 m80", rows))
    assert case_calls(models) == calls
    (before,), (after,) = alone["comparisons"], summary["comparisons"]
    assert (before["verdict"], after["verdict"], after["pairs"]) == ("better", "no_difference_found", 6)
    assert after["difference"] == pytest.approx(before["difference"])
    assert after["interval"][0] < 0 < before["interval"][0]
    assert summary["variants"]["m80"]["interval"][0] < alone["variants"]["m80"]["interval"][0] - 0.2
    assert "60 cases are in 6 clusters" in twoclocks("summary", "s").out


@pytest.mark.parametrize("stop", ["when_decided", "when_best"])
def test_a_sweep_stops_on_whole_clusters(models, stop):
    summary = sweep(
        clustered(models, "m05 m95", documents([2, 3, 4] * 30), stop=stop, repeats=2), concurrency=2
    )
    assert summary["complete"] and summary["variants"]["m05"]["not_needed"]
    assert summary["comparisons"][0]["pairs"] >= 6


def test_a_worker_makes_the_same_plan_from_the_ledger(models):
    settings = {"stop": "when_best", "tolerance": "30%", "no_worse_than": 0.025, "limit": 9}
    plan = clustered(models, "m05 m95", documents([2, 3, 4, 5]), **settings)
    sweep(plan)
    spec, cases = stored_sweep(files())
    again = make_plan(spec, Path.cwd(), cases)
    assert (spec.tolerance, spec.no_worse_than) == (0.3, 0.025)
    assert [(u.key, u.position, u.cluster) for u in again.units] == [
        (u.key, u.position, u.cluster) for u in plan.units
    ]


def test_a_case_with_no_cluster_is_refused(witness):
    rows = documents([2, 2])
    rows[2]["document"] = " "
    with pytest.raises(BadInput, match="row 3: the cluster column 'document' is empty"):
        clustered(witness, "a", rows)
    with pytest.raises(BadInput, match="no column 'document'"):
        clustered(witness, "a", arithmetic_cases(2))


def planned(tmp_path, witness, *flags, status=0, **settings):
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, arithmetic_cases(1000))))
    file = {"cases": "cases.jsonl", "endpoint": witness.url} | settings
    (tmp_path / "s.yaml").write_text(yaml.safe_dump(file, sort_keys=False))
    return twoclocks("plan", tmp_path / "s.yaml", *flags, status=status)


def test_a_matrix_makes_a_named_variant_of_each_combination(witness, tmp_path):
    (tmp_path / "terse.txt").write_text("Be terse.")
    matrix = {
        "model": ["a", "b"],
        "system": [{"file": "terse.txt"}, "Think."],
        "params": {"top_k": [1, 2], "seed": 7},
    }
    settings = {
        "name": "s",
        "cases": "rows",
        "endpoint": witness.url,
        "matrix": matrix | {"temperature": [0.5]},
    }
    variants = SweepSpec.model_validate(with_prompt_files(settings, tmp_path)).variants
    assert list(variants)[:3] == [
        "a+terse+top_k=1+temperature=0.5",
        "a+terse+top_k=2+temperature=0.5",
        "a+system-2+top_k=1+temperature=0.5",
    ]
    last = variants["b+terse+top_k=2+temperature=0.5"]
    assert (len(variants), last.model, last.system) == (8, "b", "Be terse.")
    assert last.params == {"top_k": 2, "seed": 7, "temperature": 0.5}


@pytest.mark.parametrize(
    ("settings", "flags", "message"),
    [
        ({"matrix": {"models": ["a"]}}, [], "no setting of a variant"),
        ({"matrix": {"model": ["a", "a"]}}, [], "have one name"),
        ({"matrix": {"model": []}}, [], "has no values"),
        ({"matrix": {"model": ["a"]}, "variants": {"a": "a"}}, [], "not both"),
        ({"matrix": {"model": [*"abcdefghijklmnopq"], "temperature": [*range(16)]}}, [], "272 variants"),
        ({"matrix": {"model": ["a"]}, "stop": "when_best"}, [], "at least two"),
        (
            {"matrix": {"model": ["a", "b"]}, "no_worse_than": 3},
            [],
            "line 7: no_worse_than: the value 3 is ambiguous",
        ),
        ({"matrix": {"model": ["a", "b"]}}, ["--tolerance", "1%"], "goes with `stop: when_best`"),
        (
            {"matrix": {"model": ["a", "b"]}},
            ["--stop", "when_best", "--tolerance", "2"],
            "--tolerance 2 is ambiguous",
        ),
    ],
)
def test_bad_settings_are_refused_before_any_call(witness, tmp_path, settings, flags, message):
    assert message in planned(tmp_path, witness, *flags, status=2, **settings).err
    assert not witness.served


def test_plan_says_what_the_cases_can_detect(witness, tmp_path):
    """McNemar's test needs (1.96 + 0.84) * sqrt(0.2 / 1000) for a power of 80%."""
    result = json.loads(planned(tmp_path, witness, "--json", matrix={"model": ["a", "b"]}).out)
    assert result["detectable_difference"] == pytest.approx(0.0396, abs=0.001)
    said = planned(tmp_path, witness, "--no-worse-than", "3%", matrix={"model": ["a", "b"]}).out
    assert "about 4.0 points" in said and "within 3% takes about 1,400 distinct cases" in said
