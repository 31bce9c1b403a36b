"""The judge that compares a candidate with the baseline, and checks beside it, in whole sweeps."""

import re

import pytest

from engine import plan_of, sweep
from twoclocks.errors import BadInput
from witness import Witness

PAIRWISE = {"type": "judge", "model": "judge", "pairwise": True}
QUALITY = {"base": "fair", "good": "great", "bad": "poor", "same": "fair", "reworded": "fair indeed"}


def answer(model, prompt):
    """The judge goes by quality, and between equals prefers the first."""
    if model != "judge" or "WINNER" not in prompt:
        return QUALITY.get(model, "ready")
    first, second = (
        ["poor", "fair", "great"].index(word) for word in re.findall(r"\n(poor|fair|great)", prompt)
    )
    return f"WINNER: {1 if first >= second else 2}"


def judge_calls(witness):
    return sum(calls for (_, prompt), calls in witness.served.items() if "WINNER" in prompt)


def test_a_win_must_hold_in_both_orders_and_is_tested_against_a_tie(start_witness):
    witness = start_witness(Witness(answer=answer))
    scorers = {
        "better": PAIRWISE,
        "quick": {"type": "latency", "max": "1h"},
        "brief": {"type": "tokens", "max": 10_000},
        "kind": {"type": "contains", "value": "poor", "negate": True},
    }
    summary = sweep(plan_of(witness.url, 16, variants={name: name for name in QUALITY}, scorers=scorers))
    rates = {name: variant["scorers"] for name, variant in summary["variants"].items()}
    assert [one["better"]["mean_score"] for one in rates.values()] == [None, 1, 0, 0.5, 0.5]
    assert [one["kind"]["passed"] for one in rates.values()] == [16, 16, 0, 16, 16]
    assert {one[name]["passed"] for one in rates.values() for name in ("quick", "brief")} == {16}
    verdicts = {one["candidate"]: (one["verdict"], one["difference"]) for one in summary["comparisons"]}
    assert verdicts == {
        "good": ("better", 0.5),
        "bad": ("worse", -0.5),
        "same": ("no_difference_found", 0),
        "reworded": ("no_difference_found", 0),
    }
    assert judge_calls(witness) == 16 * 3 * 2


def test_an_unreadable_second_order_does_not_buy_the_first_again(start_witness):
    mumbles = iter(["Both are fine.", "WINNER: 1 or 2"])

    def mumbling(model, prompt):
        said = answer(model, prompt)
        return next(mumbles, said) if said == "WINNER: 2" else said

    witness = start_witness(Witness(answer=mumbling))
    plan = plan_of(witness.url, 1, variants={"base": "base", "good": "good"}, scorer=PAIRWISE)
    for _ in range(3):
        summary = sweep(plan, max_attempts=1)
    assert (summary["variants"]["good"]["passed"], judge_calls(witness)) == (1, 4)


def test_a_column_of_checks_that_no_case_has_is_refused():
    with pytest.raises(BadInput, match="'checks', which no case has"):
        plan_of("http://127.0.0.1:1/v1", scorer="checks")
