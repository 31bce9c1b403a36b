from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from twoclocks.results import fixed_sample
from twoclocks.results.bounded_mean import BoundedMeanTest


def flips(wins, losses, ties=0):
    return np.array([1.0] * wins + [-1.0] * losses + [0.0] * ties)


@pytest.mark.parametrize(("passed", "cases"), [(0, 1), (1, 1), (0, 12), (12, 12), (231, 312), (1, 50_000)])
def test_one_repeat_gives_wilsons_interval(passed, cases):
    interval = fixed_sample.rate_interval((np.arange(cases) < passed) * 1.0, np.ones(cases))
    assert interval == pytest.approx(proportion_confint(passed, cases, method="wilson"), abs=1e-12)
    assert 0 <= interval[0] < interval[1] <= 1


def test_identical_repeats_are_one_observation():
    once = (np.arange(40) < 29) * 1.0
    assert fixed_sample.rate_interval(once * 3, np.full(40, 3.0)) == pytest.approx(
        fixed_sample.wilson(29 / 40, 40)
    )


def test_many_repeated_cases_give_the_t_interval_of_their_means():
    rng = np.random.default_rng(0)
    passed = rng.binomial(5, rng.beta(2, 1, 2000)) * 1.0
    expected = stats.ttest_1samp(passed / 5, 0).confidence_interval()
    assert fixed_sample.rate_interval(passed, np.full(2000, 5.0)) == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize("value", [0.0, 0.5, 1.0])
def test_cases_that_all_look_alike_still_leave_an_interval(value):
    low, high = fixed_sample.rate_interval(np.full(10, 2 * value), np.full(10, 2.0))
    assert low <= value <= high and high - low > 0.2
    low, high = fixed_sample.difference_interval(np.full(10, value))
    assert low <= value <= high and high - low > 0.2


@pytest.mark.parametrize(
    ("wins", "losses"), [(1, 0), (8, 0), (5, 5), (18, 31), (360, 76), (20_300, 20_000), (5000, 0)]
)
def test_mcnemar_is_the_exact_binomial_test(wins, losses):
    expected = stats.binomtest(wins, wins + losses).pvalue
    assert fixed_sample.paired_p_value(flips(wins, losses, 7)) == pytest.approx(
        expected, rel=1e-8, abs=1e-300
    )


def test_no_flips_are_no_evidence():
    assert fixed_sample.paired_p_value(flips(0, 0, 9)) == 1


def test_many_repeated_cases_give_the_paired_t_test():
    rng = np.random.default_rng(1)
    chance = rng.uniform(0, 0.98, 3000)
    baseline, candidate = rng.binomial(3, chance) / 3, rng.binomial(3, chance + 0.005) / 3
    expected = stats.ttest_rel(candidate, baseline).pvalue
    assert fixed_sample.paired_p_value(candidate - baseline) == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize(("wins", "losses"), [(6, 0), (27, 14), (3, 1), (360, 300)])
def test_for_whole_wins_and_losses_the_bounded_test_is_mcnemars(wins, losses):
    assert 2 * BoundedMeanTest(flips(wins, losses, 9))(0) == pytest.approx(
        fixed_sample.mcnemar(wins, losses), rel=0.03
    )


def test_the_bounded_test_agrees_with_drawing_its_weights():
    rng = np.random.default_rng(0)
    values = rng.beta(0.5, 3, 30)
    drawn = rng.dirichlet(np.ones(31), 100_000) @ np.append(values, -1)
    assert BoundedMeanTest(values)(np.quantile(drawn, 0.025)) == pytest.approx(0.025, abs=0.002)


@pytest.mark.parametrize(("passed", "cases"), [(0, 12), (12, 12), (231, 312)])
def test_for_passes_alone_the_interval_of_a_mean_is_clopper_and_pearsons(passed, cases):
    expected = proportion_confint(passed, cases, method="beta")
    assert fixed_sample.mean_interval((np.arange(cases) < passed) * 1.0) == pytest.approx(expected, abs=0.002)


def test_many_scores_give_the_t_interval():
    differences = np.random.default_rng(0).uniform(-0.5, 0.6, 20_000)
    expected = stats.ttest_1samp(differences, 0).confidence_interval()
    assert fixed_sample.difference_interval(differences, numeric=True) == pytest.approx(expected, abs=4e-4)


@pytest.mark.parametrize("seed", range(5))
def test_holm(seed):
    p_values = np.random.default_rng(seed).choice([0.001, 0.01, 0.02, 0.04, 0.4, 1.0], 5)
    assert fixed_sample.holm(list(p_values)) == pytest.approx(multipletests(p_values, method="holm")[1])


def test_the_detectable_difference_is_found_about_four_times_in_five():
    smallest = fixed_sample.detectable_difference(flips(50, 50, 400), fixed_sample.z_score(0.05))
    draws = np.random.default_rng(2).multinomial(500, [0.1 + smallest / 2, 0.1 - smallest / 2, 0.8], 1000)
    assert 0.74 < np.mean([fixed_sample.mcnemar(wins, losses) <= 0.05 for wins, losses, _ in draws]) < 0.86
    assert fixed_sample.detectable_difference(flips(0, 0, 5), fixed_sample.z_score(0.05)) is None


@pytest.mark.parametrize("k", [1, 2, 5])
def test_pass_at_k_is_the_share_of_draws_with_a_pass(k):
    expected = [np.mean([min(draw) < passed for draw in combinations(range(5), k)]) for passed in range(6)]
    assert fixed_sample.pass_at_k(np.arange(6.0), np.full(6, 5.0), k) == pytest.approx(expected)


@pytest.mark.parametrize("numeric", [False, True])
def test_clusters_that_may_differ_whole_detect_no_more_than_as_many_cases(numeric):
    ties, z = np.zeros(100), fixed_sample.z_score(0.05)
    smallest = fixed_sample.detectable_difference(ties, z, numeric=numeric, sizes=np.full(100, 3.0))
    assert smallest == pytest.approx(fixed_sample.detectable_difference(ties, z, numeric=numeric))
    assert smallest > fixed_sample.difference_interval(ties, numeric=numeric)[1]
