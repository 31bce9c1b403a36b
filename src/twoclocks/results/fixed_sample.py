"""Tests and intervals for a sample whose size was fixed in advance.

Each question is one observation. So is each cluster, which counts for its number of cases, given as `sizes`.
"""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import Literal

import numpy as np

from twoclocks.results.bounded_mean import BoundedMeanTest, Values, weights

ALPHA = 0.05
POWER = 0.8

Range = tuple[float, float]
Test = Literal["mcnemar", "paired_score", "bounded_mean"]


def z_score(alpha: float) -> float:
    """The normal score that a two-sided test at `alpha` must pass."""
    return NormalDist().inv_cdf(1 - alpha / 2)


def wilson(rate: float, size: float) -> Range:
    z = z_score(ALPHA)
    centre = (rate * size + z * z / 2) / (size + z * z)
    half = z * math.sqrt(rate * (1 - rate) * size + z * z / 4) / (size + z * z)
    return 0.0 if rate == 0 else centre - half, 1.0 if rate == 1 else centre + half


def rate_interval(passed: Values, scored: Values) -> Range:
    """Wilson's interval at the effective sample size, given each case's passed and scored repeats.

    Repeats that always agree are worth one observation, so the size is then the number of cases. One more
    case of that kind is assumed, so that a few cases that happen to look alike do not narrow the interval.
    Clusters of unequal sizes are worth fewer of one size, by Kish's formula.
    """
    units = float(scored.sum())
    cases, rate = units**2 / float((scored**2).sum()), float(passed.sum()) / units
    if cases in (1, units) or rate in (0, 1):
        return wilson(rate, cases)
    passed, scored = passed[scored > 0], scored[scored > 0]
    # A cluster that is larger than the rest pulls the rate towards its own, which hides how far off it is.
    off = (passed - rate * scored) * (1 - 1 / len(scored)) / (1 - scored / units)
    squares = off**2 / (rate * (1 - rate))
    # The few large clusters may lie near the rate by luck, so they are taken to vary at least as all clusters do.
    alike = min(((squares - scored) / scored**2).sum() / (1 - 1 / scored).sum(), 1)
    spread = float(max(squares.sum(), scored @ (1 + (scored - 1) * alike))) * (cases / units) ** 2
    return wilson(rate, min(cases * (cases + 1) / (spread + 1), units))


def mcnemar(wins: int, losses: int) -> float:
    """The exact two-sided p-value."""
    flips, fewer = wins + losses, min(wins, losses)
    log_last = math.lgamma(flips + 1) - math.lgamma(fewer + 1) - math.lgamma(flips - fewer + 1)
    steps = np.arange(fewer, 0, -1)
    tail = 1 + float(np.cumprod(steps / (flips - steps + 1)).sum())
    return min(1.0, tail * math.exp(log_last - (flips - 1) * math.log(2)))


def suitable_test(differences: Values, *, numeric: bool, sizes: Values | None = None) -> Test:
    """The test that suits the differences. They are `numeric` if they come from scores rather than passes."""
    if not np.array_equal(differences, np.rint(differences)):
        return "bounded_mean" if numeric else "paired_score"
    return "mcnemar" if sizes is None or len(np.unique(sizes)) < 2 else "bounded_mean"


def p_above_zero(differences: Values, *, numeric: bool, sizes: Values | None = None) -> float:
    """The two-sided p-value if the differences lean upwards, else 1."""
    if (differences * weights(sizes, len(differences))).sum() <= 0:
        return 1.0
    test = suitable_test(differences, numeric=numeric, sizes=sizes)
    if test == "mcnemar":
        return mcnemar(int((differences > 0).sum()), int((differences < 0).sum()))
    return min(1.0, 2 * _one_sided(differences, test, sizes)(0))


def paired_p_value(differences: Values, *, numeric: bool = False, sizes: Values | None = None) -> float:
    return min(p_above_zero(side, numeric=numeric, sizes=sizes) for side in (differences, -differences))


def _one_sided(differences: Values, test: Test, sizes: Values | None) -> Callable[[float], float]:
    """For any mean, the test's p-value for the true mean being higher."""
    if test != "paired_score":
        return BoundedMeanTest(differences, sizes)
    size = np.ones(len(differences)) if sizes is None else sizes
    totals = differences * size
    continuity, unseen = _typical(totals), _unseen_squares(totals)

    def p_value(mean: float) -> float:
        leads = totals - mean * size
        return math.erfc((leads.sum() - continuity) / math.sqrt(2 * ((leads**2).sum() + unseen))) / 2

    return p_value


def _unseen_squares(totals: Values) -> float:
    """What one more win and one more loss add to the spread: each is a whole case, or a typical one of the totals.

    Without them, a run of small gains would look certain although a rare large loss could cancel it.
    """
    return 2 * max(_typical(totals), 1) ** 2


def _typical(totals: Values) -> float:
    return float(abs(totals).sum() / max(np.count_nonzero(totals), 1))


def difference_interval(differences: Values, *, numeric: bool = False, sizes: Values | None = None) -> Range:
    """The means that the paired test does not reject, so it leaves out 0 exactly when the test finds a difference."""
    return _lower_end(differences, numeric, sizes), -_lower_end(-differences, numeric, sizes)


def _lower_end(differences: Values, numeric: bool, sizes: Values | None) -> float:
    p_value = _one_sided(differences, suitable_test(differences, numeric=numeric, sizes=sizes), sizes)
    # Only at 0 is McNemar's p-value exact, so it says on which side of 0 to search.
    above = p_above_zero(differences, numeric=numeric, sizes=sizes) <= ALPHA
    rejected, kept = (0.0, 1.0) if above else (-1.0, 0.0)
    for _ in range(24):
        mean = (rejected + kept) / 2
        rejected, kept = (mean, kept) if p_value(mean) <= ALPHA / 2 else (rejected, mean)
    return rejected or kept


def mean_interval(scores: Values, sizes: Values | None = None) -> Range:
    """The interval of the mean of scores from 0 to 1. For passes alone, it is close to Clopper and Pearson's."""
    low, high = difference_interval(2 * scores - 1, numeric=True, sizes=sizes)
    return (low + 1) / 2, (high + 1) / 2


def detectable_difference(
    differences: Values, z_needed: float, *, numeric: bool = False, sizes: Values | None = None
) -> float | None:
    """The smallest true difference that this many pairs would find 4 times in 5, or None if there is none.

    A difference in passes needs at least its own share of the pairs to disagree, however few have so far.
    Clusters may disagree whole.
    """
    z, size = z_needed + NormalDist().inv_cdf(POWER), np.ones(len(differences)) if sizes is None else sizes
    totals = differences * size
    spread = math.sqrt(float((totals**2).sum()) + 2 * float(size.max(initial=1)) ** 2)
    usual_size = float(size @ size / size.sum())
    smallest = z * max(spread, 0 if numeric else z * usual_size) / float(size.sum())
    return smallest if smallest <= 1 else None


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, p_values[index] * (len(p_values) - rank))
        adjusted[index] = min(1.0, highest)
    return adjusted


def pass_at_k(passed: Values, tries: Values, k: int) -> Values:
    """For each case, the chance that k of its tries, drawn without replacement, hold a pass."""
    all_fail = np.ones(len(passed))
    for drawn in range(k):
        all_fail *= np.maximum(tries - passed - drawn, 0) / (tries - drawn)
    return 1 - all_fail


def pass_hat_k(passed: Values, tries: Values, k: int) -> Values:
    """For each case, the chance that k of its tries, drawn without replacement, all pass."""
    return 1 - pass_at_k(tries - passed, tries, k)
