"""Tests and intervals for a sample whose size was fixed in advance. Each case is one observation."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

ALPHA = 0.05
POWER = 0.8

Values = NDArray[np.float64]
Range = tuple[float, float]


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
    """
    cases, units = int(np.count_nonzero(scored)), float(scored.sum())
    rate = float(passed.sum()) / units
    if cases == units or rate in (0, 1):
        return wilson(rate, cases)
    spread = float(((passed - rate * scored) ** 2).sum()) * (cases / units) ** 2 / (rate * (1 - rate))
    return wilson(rate, min(cases * (cases + 1) / (spread + 1), units))


def mcnemar(wins: int, losses: int) -> float:
    """The exact two-sided p-value."""
    flips, fewer = wins + losses, min(wins, losses)
    log_last = math.lgamma(flips + 1) - math.lgamma(fewer + 1) - math.lgamma(flips - fewer + 1)
    steps = np.arange(fewer, 0, -1)
    tail = 1 + float(np.cumprod(steps / (flips - steps + 1)).sum())
    return min(1.0, tail * math.exp(log_last - (flips - 1) * math.log(2)))


def paired_p_value(differences: Values) -> float:
    """McNemar's test when every case is a whole win, loss or tie; otherwise a score test of the mean.

    The score test adds one whole win and one whole loss. Without them, a run of small gains would look
    certain although a rare large loss, not yet seen, could cancel it.
    """
    if np.array_equal(differences, np.rint(differences)):
        return mcnemar(int((differences > 0).sum()), int((differences < 0).sum()))
    continuity = float(abs(differences).sum() / np.count_nonzero(differences))
    lead = max(abs(float(differences.sum())) - continuity, 0)
    return math.erfc(lead / math.sqrt(2 * _squares(differences)))


def _squares(differences: Values) -> float:
    return float((differences**2).sum()) + 2


def difference_interval(differences: Values) -> Range:
    """Bonett and Price's interval: the normal one, after adding one win and one loss."""
    size = len(differences) + 2
    centre = float(differences.sum()) / size
    half = z_score(ALPHA) * math.sqrt((_squares(differences) / size - centre**2) / size)
    return max(-1.0, centre - half), min(1.0, centre + half)


def detectable_difference(differences: Values, z_needed: float) -> float | None:
    """The smallest true difference that this many pairs would find 4 times in 5, or None if there is none.

    A difference needs at least its own share of the pairs to disagree, however few have so far.
    """
    z = z_needed + NormalDist().inv_cdf(POWER)
    smallest = z * max(math.sqrt(_squares(differences)), z) / len(differences)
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
