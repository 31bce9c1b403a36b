"""The race, the margin and clusters in seeded simulation, each where a wrong claim is likeliest.

`pytest -s` prints the error rates. TWOCLOCKS_TEST_SWEEPS sets how many sweeps each row simulates.
"""

import os

import numpy as np
import pytest

from twoclocks.results import fixed_sample
from twoclocks.results.no_worse import more_cases_needed, no_worse_at_end
from twoclocks.results.pairing import Observations, pair
from twoclocks.results.race import Bets, Race, Results
from twoclocks.results.ranking import ranking, shown_ahead
from twoclocks.results.sequential import StoppingRule, anytime_interval

SWEEPS = int(os.environ.get("TWOCLOCKS_TEST_SWEEPS", 100))
ALLOWED = 0.05 + 2 * (0.05 * 0.95 / SWEEPS) ** 0.5
KINDS = ["one repeat", "repeats", "clusters", "unequal clusters", "throttled by outcome", "rare losses"]


def observed(units, sizes=None):
    """`units` has a row for each observation and a column for each repeat, with NaN for a unit in doubt."""
    units = np.reshape(units, (len(units), -1)).astype(float)
    earned, scored, repeats = np.nansum(units, axis=1), (~np.isnan(units)).sum(axis=1), units.shape[1]
    return Observations(earned, scored * 1.0, earned / repeats, 1 - (scored - earned) / repeats, sizes)


def within_bounds(name, wrong):
    print(f"\n{name}: {np.mean(wrong):.1%}")
    assert np.mean(wrong) <= ALLOWED


def population(rng, kind, variants, cases, gap):
    """Results by variant, case and repeat. Over all the cases, the first leads each other by just more than `gap`."""
    sizes = {"clusters": np.full(cases, 8.0), "unequal clusters": rng.geometric(0.25, cases) * 1.0}.get(kind)
    weight, repeats = np.ones(cases) if sizes is None else sizes, 3 if kind == "repeats" else 1
    chance = 1 if kind == "rare losses" else rng.beta(2, 2, (cases, 1))
    best = (rng.random((cases, repeats)) < chance) * 1.0
    units = np.array([best, *((rng.random(best.shape) < chance) * 1.0 for _ in range(variants - 1))])
    for rival in units[1:]:
        for value, done in ((1, lambda lead: lead <= gap), (0, lambda lead: lead > gap)):
            for case, repeat in rng.permutation(np.argwhere(rival != value)):
                if done(np.average((best - rival).mean(axis=1), weights=weight)):
                    break
                rival[case, repeat] = value
    return units, sizes


def throttled(rng, kind, units):
    """The first variant's passes and the others' failures go missing, which flatters the others."""
    if kind != "throttled by outcome":
        return units
    flatters = np.concatenate([units[:1] == 1, units[1:] == 0])
    return np.where(flatters & (rng.random(units.shape) < 0.03), np.nan, units)


@pytest.mark.parametrize("variants", [2, 4])
@pytest.mark.parametrize("kind", KINDS)
def test_a_rival_just_past_the_tolerance_seldom_wins(kind, variants):
    """It counts a claim at any look, with every case run: no run, resumed or not, can have seen more."""
    rng, wrong = np.random.default_rng(0), []
    units, sizes = population(rng, kind, variants, 300, 0.05)
    for _ in range(SWEEPS):
        order = rng.permutation(300)
        shuffled = throttled(rng, kind, units[:, order])
        results = Results.of([observed(one, None if sizes is None else sizes[order]) for one in shuffled])
        wrong.append(Bets(results, 0, 0.05).place(300)[1][1:].any())
    within_bounds(f"race of {variants}, {kind}", wrong)


def test_results_that_come_later_never_undo_what_a_race_has_shown():
    rng, shown = np.random.default_rng(0), 0
    for _ in range(20):
        units = (rng.random((4, 150)) < rng.uniform(0.2, 0.9, (4, 1))) * 1.0
        ended = np.arange(150) >= rng.integers(20, 150, (4, 1))
        some = np.where(ended | (rng.random(units.shape) < 0.03), np.nan, units)
        before, after = (Race(Results.of(list(map(observed, each))), 0.02) for each in (some, units))
        assert (before.cleared <= after.cleared).all() and (before.beaten <= after.beaten).all()
        assert after.won and units[after.leader()].mean() >= units.mean(axis=1).max() - 0.02
        shown += before.beaten.sum()
    assert shown > 10


def test_a_race_in_a_dead_heat_is_won_when_the_cases_run_out():
    race = Race(Results.of([observed(np.array(units)) for units in ([1, 0, 1], [0, 1, 1], [0, 0, 1])]), 0.0)
    assert (race.won, race.leader()) == (True, 0)


@pytest.mark.parametrize("kind", KINDS)
def test_a_candidate_just_past_the_margin_is_seldom_shown_no_worse(kind):
    rng, at_end, stopped = np.random.default_rng(0), [], []
    units, sizes = population(rng, kind, 2, 2000, 0.03)
    for _ in range(SWEEPS):
        sample = rng.integers(2000, size=2000)
        both = throttled(rng, kind, units[:, sample])
        for size, found in ((rng.integers(20, 400), at_end), (2000, stopped)):
            pairing = pair(
                *(observed(one[:size], None if sizes is None else sizes[sample[:size]]) for one in both)
            )
            if found is at_end:
                found.append(no_worse_at_end(pairing, 0.03, 1) is True)
            else:
                found.append("better" in pairing.played(StoppingRule(1, 0.03)).reached)
    within_bounds(f"margin at the end, {kind}", at_end)
    within_bounds(f"margin at any look, {kind}", stopped)


@pytest.mark.parametrize(("cases", "expected"), [(98, None), (99, True)])
def test_identical_answers_show_the_margin_when_a_rare_total_loss_would_have_been_seen(cases, expected):
    """0.97 to the power of 99 is the first below 5%."""
    same = observed(np.ones(cases))
    assert no_worse_at_end(pair(same, same), 0.03, 1) is expected


def test_the_cases_asked_for_are_about_enough():
    rng = np.random.default_rng(0)

    def pairing(differences):
        return pair(observed(differences < 0), observed(differences > 0))

    few = np.array([1, -1] * 20 + [0] * 160)
    more = more_cases_needed(pairing(few), 0.03, 1, anytime=False)
    shown = [no_worse_at_end(pairing(rng.choice(few, 200 + more)), 0.03, 1) is True for _ in range(200)]
    assert 0.7 <= np.mean(shown) <= 0.9


@pytest.mark.parametrize("alike", [0.02, 0.3, 0.9])
@pytest.mark.parametrize("shape", ["equal", "unequal", "few and unequal"])
def test_intervals_over_clusters_hold_the_truth(shape, alike):
    """`alike` is the correlation within a cluster. Both variants pass 70% of cases."""
    rng, missed = np.random.default_rng(0), {"rate": [], "difference": [], "anytime": []}
    for _ in range(SWEEPS):
        count = 12 if shape.startswith("few") else 40
        sizes = np.full(count, 10.0) if shape == "equal" else np.ceil(rng.lognormal(2, 1, count))
        chances = rng.beta(0.7 * (1 / alike - 1), 0.3 * (1 / alike - 1), (2, count))
        first, second = rng.binomial(sizes.astype(int), chances) * 1.0
        low, high = fixed_sample.rate_interval(first, sizes)
        missed["rate"].append(not low <= 0.7 <= high)
        missed["difference"].append(
            fixed_sample.paired_p_value((second - first) / sizes, sizes=sizes) <= 0.05
        )
        if len(missed["rate"]) % 10 == 0:
            low, high = anytime_interval(first / sizes, first / sizes, 0.05, sizes=sizes)
            missed["anytime"].append(not low <= 0.7 <= high)
    for name, wrong in missed.items():
        within_bounds(f"{shape} clusters, {alike} alike, {name}", wrong)


@pytest.mark.parametrize("anytime", [False, True])
def test_a_ranking_seldom_tells_equal_variants_apart(anytime):
    rng, wrong = np.random.default_rng(0), []
    for _ in range(SWEEPS):
        units = rng.random((5, 150)) < np.array([[0.7]] * 4 + [[0.2]])
        results = dict(zip("abcde", map(observed, units), strict=True))
        places = ranking(
            dict(zip("abcde", units.mean(axis=1), strict=True)),
            shown_ahead(results, anytime=anytime, numeric=False),
        )
        assert places[-1]["variant"] == "e" and places[-1]["places"] == [5, 5]
        wrong.append(any(place["places"] != [1, 4] for place in places[:4]))
    within_bounds(f"ranking, anytime {anytime}", wrong)
