"""Copies, early stops, races and missing units let no claim or gate through."""

import pytest

import twoclocks as api
from engine import failure, plan_of, sweep
from inprocess import twoclocks
from twoclocks.ledger.store import open_store
from twoclocks.scoring.base import Score, Scorer

COLUMNS = {"old": {"column": "old"}, "new": {"column": "new"}}
SCORERS = {"right": "contains", "clean": {"type": "contains", "value": "BAD", "negate": True}}


class OddCases(Scorer):
    type: str = "odd"

    async def score(self, case, output, ask):
        return Score(True, "odd") if int(case.id) % 2 else Score.not_applicable("even")


def rows(answers):
    return [
        {"id": n, "input": f"Case {n}", "expected": "yes", "old": old, "new": new}
        for n, (old, new) in enumerate(answers)
    ]


def with_copies(witness, distinct, copies, **settings):
    """Each question names the models that get it right."""
    witness.answer = lambda model, prompt: "yes" if model in prompt.split() else "no"
    asked = [f"{right} {n}" for n, right in enumerate(distinct)] + copies
    cases = [{"id": n, "input": text, "expected": "yes"} for n, text in enumerate(asked)]
    return sweep(plan_of(witness.url, cases, variants={"a": "a", "b": "b"}, **settings))


@pytest.mark.parametrize("stop", ["at_end", "when_decided"])
def test_a_margin_is_not_shown_against_the_rates(witness, stop):
    summary = with_copies(witness, ["a b"] * 45, ["a"] * 25, no_worse_than="20%", stop=stop)
    (found,) = summary["comparisons"]
    assert (summary["complete"], found["no_worse"], summary["gate"]["status"]) == (True, None, "failed")
    assert found["interval"][0] < found["difference"] == pytest.approx(-25 / 70)
    assert "copies" in summary["gate"]["checks"][0]["message"]


@pytest.mark.parametrize("stop", ["at_end", "when_decided", "when_best"])
def test_no_verdict_or_place_goes_against_the_rates(witness, stop):
    summary = with_copies(witness, ["b"] * 14, ["a"] * 26, stop=stop)
    assert summary["complete"] and summary["comparisons"][0]["verdict"] != "better"
    assert [(p["variant"], p["places"]) for p in summary["ranking"]] == [("a", [1, 2]), ("b", [1, 2])]


def test_an_early_stop_helps_no_other_scorer_through_its_gate(witness):
    settings = {"variants": COLUMNS, "scorers": SCORERS, "gates": {"clean": "not_worse"}}
    cases = rows([("no", "yes")] * 70 + [("no", "yes BAD")] * 6)
    early = sweep(plan_of(witness.url, cases, stop="when_decided", **settings), concurrency=1)
    assert early["variants"]["new"]["not_needed"] and early["gate"]["status"] == "failed"
    assert "--stop at_end" in early["gate"]["checks"][0]["message"]


@pytest.mark.parametrize(("winner", "status"), [("yes BAD", "failed"), ("yes", "passed")])
def test_a_race_gates_its_winner_though_it_is_the_baseline(witness, winner, status):
    settings = {"variants": COLUMNS, "scorers": SCORERS, "gates": {"clean": "30%", "right": "not_worse"}}
    summary = sweep(plan_of(witness.url, rows([(winner, "no")] * 40), stop="when_best", **settings))
    assert [(c["variant"], c["status"]) for c in summary["gate"]["checks"]] == [
        ("old", "passed"),
        ("old", status),
    ]


def test_a_race_with_no_winner_passes_nothing_and_a_margin_names_the_cases_left_out(witness):
    cases = rows([("yes", "yes")] * 20)
    summary = sweep(plan_of(witness.url, cases, variants=COLUMNS, scorer=OddCases(), stop="when_best"))
    with pytest.raises(api.CheckFailed, match="no certified winner"):
        api.SweepResult(summary, 0, open_store().address).check()
    assert "no certified winner" in twoclocks("summary", "s", "--min-pass-rate", "10%", status=1).out
    for name, some in (("all", cases), ("some", cases[:16])):
        sweep(plan_of(witness.url, some, name=name, variants=COLUMNS, scorer=OddCases()))
    said = twoclocks("compare", "all", "some", "--no-worse-than", "45%", "--json").json["gate"]["checks"][0]
    assert "have 20 and 16, and share 16; the scorer does not apply to 8 of" in said["message"]


@pytest.mark.parametrize("stop", ["at_end", "when_decided"])
def test_more_cases_are_no_remedy_for_errors(witness, stop):
    def reject(model, prompt):
        too_long = model == "b" and prompt.endswith(("1", "4", "7"))
        return failure(400, "This model's maximum context length is 8 tokens") if too_long else None

    witness.override = reject
    summary = with_copies(witness, ["a b"] * 40, [], no_worse_than="15%", stop=stop)
    assert summary["comparisons"][0]["more_cases_needed"] is None
    assert "Units in error" in summary["gate"]["checks"][0]["message"]
