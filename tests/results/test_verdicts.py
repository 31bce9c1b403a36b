"""The worst-case rule against every way to fill the gaps, and error rates in seeded simulation."""

from itertools import product

import numpy as np
import pytest
from scipy.special import betaln

from twoclocks.results import fixed_sample
from twoclocks.results.sequential import StoppingRule, anytime_interval
from twoclocks.results.verdicts import Observations, compare_anytime, compare_at_end


def results(units):
    """`units` has a row for each case and a column for each repeat: 1, 0, or NaN if unscored."""
    units = np.array(units, float).reshape(len(units), -1)
    passed, scored = np.nansum(units, axis=1), (~np.isnan(units)).sum(axis=1) * 1.0
    return Observations(passed, scored, passed / units.shape[1], 1 - (scored - passed) / units.shape[1])


def comparisons(variants, stop="at_end"):
    named = {f"v{number}": results(units) for number, units in enumerate(variants)}
    return compare_at_end(named) if stop == "at_end" else compare_anytime(named, lambda candidate: named)


@pytest.fixture
def no_intervals(monkeypatch):
    """For tests of verdicts alone. The search for an interval's ends is nearly all of a comparison's work."""
    monkeypatch.setattr(fixed_sample, "difference_interval", lambda differences, **options: ())


def test_a_verdict_is_given_exactly_when_every_way_to_fill_the_gaps_agrees(no_intervals):
    rng, met = np.random.default_rng(0), set()
    for _ in range(120):
        units = (rng.random((2, 24)) < rng.uniform(0.1, 0.9, (2, 1))) * 1.0
        gaps, possible = rng.choice(48, 3, replace=False), set()
        for fill in product([0, 1], repeat=3):
            units.flat[gaps] = fill
            possible.add(comparisons(units)[0]["verdict"])
        units.flat[gaps] = np.nan
        (found,) = comparisons(units)
        assert found["could_be_worse"] == ("worse" in possible)
        assert found["verdict"] == (possible.pop() if len(possible) == 1 else "undecided")
        met.add(found["verdict"])
    assert met == {"better", "worse", "no_difference_found", "undecided"}


@pytest.mark.parametrize("stop", ["at_end", "when_decided"])
def test_with_several_candidates_no_way_to_fill_the_gaps_changes_a_verdict(stop, no_intervals):
    rng, given = np.random.default_rng(1), 0
    for _ in range(20):
        units = (rng.random((3, 40)) < rng.uniform(0.1, 0.9, (3, 1))) * 1.0
        gaps = rng.choice(120, 2, replace=False)
        units.flat[gaps] = np.nan
        before = [found["verdict"] for found in comparisons(units, stop)]
        given += 2 - before.count("undecided")
        for fill in product([0, 1], repeat=2):
            units.flat[gaps] = fill
            for verdict, after in zip(before, comparisons(units, stop), strict=True):
                assert verdict in ("undecided", after["verdict"])
    assert given > 20


def test_candidates_share_the_five_percent():
    baseline, six_wins = [0] * 20, [1] * 6 + [0] * 14
    assert comparisons([baseline, six_wins])[0]["verdict"] == "better"
    first, _ = comparisons([baseline, six_wins, baseline])
    assert (first["p_value"], first["p_adjusted"]) == pytest.approx((2 / 64, 4 / 64))
    assert first["verdict"] == "no_difference_found"
    alone, shared = StoppingRule(1), StoppingRule(4)
    for rule in (alone, shared):
        rule.extend(np.ones(20), np.ones(20))
    assert (alone.decided_after, shared.decided_after) == (8, 10)


def test_whole_wins_and_losses_give_the_beta_mixture():
    rule = StoppingRule(1)
    rule.extend(*[np.array([-1.0] * 5 + [0.0] * 9 + [1.0] * 40)] * 2)
    assert 1 / rule.p_value == pytest.approx(np.exp(betaln(41, 6)) * 2**45, rel=1e-3)


def test_a_verdict_stays_and_is_the_same_case_by_case_or_at_once():
    differences = np.array([0.0] * 2040 + [-1 / 3] * 40 + [1.0] * 100)
    live, whole = StoppingRule(1), StoppingRule(1)
    for difference in differences:
        live.extend(*[np.array([difference])] * 2)
    whole.extend(differences, differences)
    assert (live.verdict, live.decided_after, live.p_value) == ("worse", whole.decided_after, whole.p_value)
    assert whole.verdict == "worse" and whole.decided_after > 2048


def test_the_gsm8k_pair_stops_within_seventy_cases_at_the_median():
    """175b_verification wins 360 and loses 76 of 1,319 cases against 175b_finetuning."""
    rng, stops = np.random.default_rng(0), []
    for _ in range(200):
        rule = StoppingRule(1)
        rule.extend(*[rng.permutation([1.0] * 360 + [-1.0] * 76 + [0.0] * 883)[:500]] * 2)
        assert rule.verdict == "better"
        stops.append(rule.decided_after)
    assert 45 <= np.median(stops) <= 70


def equal_models(rng, kind, cases=150):
    chance = rng.beta(2, 2, (1, cases, 1))
    if kind == "a steady model and an erratic one":
        return [
            np.repeat(rng.random((cases, 1)) < 0.9, 5, axis=1) * 1.0,
            (rng.random((cases, 5)) < 0.9) * 1.0,
        ]
    units = (rng.random((2, cases, 3 if kind.startswith("repeats") else 1)) < chance) * 1.0
    if kind.endswith("failures throttled"):
        units[1][(units[1] == 0) & (rng.random(units[1].shape) < 0.4)] = np.nan
    return np.repeat(units, 3, axis=2) if kind == "identical repeats" else units


KINDS = [
    "one repeat",
    "repeats",
    "identical repeats",
    "a steady model and an erratic one",
    "failures throttled",
    "repeats, failures throttled",
]


def within_five_percent(kind, at_end, stopped):
    """Of 1,000 sweeps. `pytest -s` prints the rates."""
    print(f"\n{kind}: {at_end / 1000:.1%}, or {stopped / 1000:.1%} with when_decided")
    assert at_end <= 50 and stopped <= 50


@pytest.mark.parametrize("kind", KINDS)
def test_false_verdicts_stay_within_five_percent(kind, no_intervals):
    rng, at_end, stopped = np.random.default_rng(0), 0, 0
    for _ in range(1000):
        baseline, candidate = map(results, equal_models(rng, kind))
        at_end += compare_at_end({"a": baseline, "b": candidate})[0]["verdict"] in ("better", "worse")
        rule = StoppingRule(1)
        rule.extend(candidate.lowest - baseline.highest, candidate.highest - baseline.lowest)
        stopped += rule.verdict is not None
    within_five_percent(kind, at_end, stopped)


def equal_scores(rng, kind, cases=150):
    if kind == "skewed scores":
        return rng.beta(0.3, 3, (2, cases))
    # A small steady gain that a rare total loss cancels. Its size is where a normal approximation errs most.
    return np.full(cases, 0.97), (rng.random(cases) < 0.97) * 1.0


@pytest.mark.parametrize("kind", ["skewed scores", "a steady gain and a rare total loss"])
def test_false_verdicts_on_scores_stay_within_five_percent(kind):
    rng, at_end, stopped = np.random.default_rng(0), 0, 0
    for _ in range(1000):
        baseline, candidate = equal_scores(rng, kind)
        at_end += fixed_sample.paired_p_value(candidate - baseline, numeric=True) <= 0.05
        rule = StoppingRule(1)
        rule.extend(candidate - baseline, candidate - baseline)
        stopped += rule.verdict is not None
    within_five_percent(kind, at_end, stopped)


@pytest.mark.parametrize("noise", [0, 0.02])
def test_a_steady_gap_of_five_points_is_found_in_a_hundred_cases(noise):
    rng = np.random.default_rng(0)
    baseline = rng.uniform(0.2, 0.8, 100)
    scores = {"a": results(baseline), "b": results(baseline - rng.normal(0.05, noise, 100))}
    assert compare_at_end(scores, numeric=True)[0]["verdict"] == "worse"


@pytest.mark.parametrize("stop", ["at_end", "when_decided"])
@pytest.mark.parametrize("kind", ["passes", "repeats", "scores"])
def test_the_interval_leaves_out_zero_exactly_when_there_is_a_verdict(kind, stop):
    rng, met = np.random.default_rng(0), set()
    for _ in range(40):
        shape = (2, rng.integers(1, 60), 3 if kind == "repeats" else 1)
        units = rng.random(shape) ** rng.uniform(0.3, 3, (2, 1, 1))
        named = dict(zip("ab", map(results, units if kind == "scores" else units > 0.5), strict=True))
        if stop == "at_end":
            (found,) = compare_at_end(named, numeric=kind == "scores")
        else:
            (found,) = compare_anytime(named, lambda candidate, named=named: named)
        low, high = found["interval"]
        assert found["verdict"] == ("better" if low > 0 else "worse" if high < 0 else "no_difference_found")
        assert low <= found["difference"] <= high
        met.add(found["verdict"])
    assert len(met) == 3


def test_the_anytime_interval_holds_the_rate_when_stopping_at_the_worst_moment():
    rng, missed = np.random.default_rng(0), 0
    for _ in range(100):
        passed = (rng.random(150) < 0.7) * 1.0
        seen = np.arange(1, 151)
        stop = int(np.argmax(abs(passed.cumsum() - 0.7 * seen) / np.sqrt(seen))) + 1
        low, high = anytime_interval(passed[:stop], passed[:stop], 0.05, stop)
        missed += not low <= 0.7 <= high
    assert missed <= 5
    low, high = anytime_interval(passed, passed, 0.05)
    assert 0.1 < high - low < 0.3
