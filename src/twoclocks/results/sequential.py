"""Tests and intervals that stay valid wherever a sweep stops.

A gambler stakes a fixed share of their wealth on each case's difference, in the shuffled order. With no true
difference the game is fair, so by Ville's inequality the chance that wealth ever grows N-fold is at most 1/N.
Wealth is averaged over many shares; for whole wins and losses, that is the uniform Beta-mixture test.

An unscored unit is taken at its worst for the bet. Wealth is then never above what the full results would
give, whatever decided which units are missing, and a result that comes later can only add to it.
A cluster is one bet, whose gain or loss is scaled by its weight.
"""

import math
from typing import Literal

import numpy as np

from twoclocks.results.bounded_mean import Values, distinct, weights
from twoclocks.results.fixed_sample import ALPHA, Range

_STAKES = (np.arange(32) + 0.5) / 32
_CASES_AT_ONCE = 2048
_LOOKS = 200


def _log_mean(log_wealth: Values) -> Values:
    top = log_wealth.max(axis=-1)
    mean: Values = top + np.log(np.exp(log_wealth - top[..., None]).mean(axis=-1))
    return mean


def _stakes_for(margin: float) -> Values:
    """The best stakes for equal variants that disagree on up to 45% of cases, and a few for a better candidate."""
    disagreement = 0.45 * (np.arange(28) + 0.5) / 28
    return np.append(margin / (margin + disagreement), [0.3, 0.45, 0.65, 0.85])


class StoppingRule:
    """One candidate against the baseline. `candidates` is how many share the 5%.

    With a `margin`, the candidate is `better` or `worse` than the baseline less that margin. Only one of those
    can be false, so each has the whole 5%.
    """

    def __init__(self, candidates: int, margin: float = 0.0) -> None:
        self.verdict: Literal["better", "worse"] | None = None
        self.decided_after: int | None = None
        self._cases = 0
        self._needed = math.log((1 if margin else 2) * candidates / ALPHA)
        self._margin = margin
        self._stakes = np.stack([_stakes_for(margin) if margin else _STAKES, _STAKES])
        self._log_wealth = np.zeros((2, len(_STAKES)))
        self._peaks = np.zeros(2)

    def extend(self, lowest: Values, highest: Values, weight: Values | float = 1.0) -> None:
        """Take the next observations' lowest and highest possible differences, and their weights up to 1."""
        margin = self._margin
        gains = np.stack([(lowest + margin) / (1 - margin), -(highest + margin) / (1 + margin)], axis=1)
        gains *= np.reshape(weight, (-1, 1))
        for start in range(0, len(gains), _CASES_AT_ONCE):
            steps = np.log1p(gains[start : start + _CASES_AT_ONCE, :, None] * self._stakes)
            steps[0] += self._log_wealth
            paths = steps.cumsum(axis=0)
            wealth = _log_mean(paths)
            if self.verdict is None and len(crossed := np.argwhere(wealth >= self._needed)):
                case, side = crossed[0]
                self.verdict = "worse" if side else "better"
                self.decided_after = self._cases + int(case) + 1
            self._log_wealth = paths[-1]
            self._peaks = np.maximum(self._peaks, wealth.max(axis=0))
            self._cases += len(steps)

    @property
    def p_value(self) -> float:
        """Two-sided, and not yet multiplied by the number of candidates."""
        return min(1.0, 2 * math.exp(-self._peaks.max()))

    @property
    def reached(self) -> set[str]:
        """Each verdict whose bet has won so far. `verdict` is the first."""
        return {
            name for name, peak in zip(("better", "worse"), self._peaks, strict=True) if peak >= self._needed
        }

    def z_needed(self, differences: Values) -> float:
        """About the normal score at which the rule stops, for differences as spread as these."""
        return math.sqrt(2 * self._needed + math.log(max(float((differences**2).sum()) / math.tau, 1)))


def anytime_interval(
    lowest: Values, highest: Values, alpha: float, stopped: int | None = None, sizes: Values | None = None
) -> Range:
    """The means that no bet has ruled out, for cases in the shuffled order with values from 0 to 1.

    Looking at fewer moments only widens it, so it looks at a few hundred, and always at `stopped`.
    """
    known = np.flatnonzero(highest - lowest < 1)
    if not len(known):
        return 0.0, 1.0
    spaced = np.rint(np.geomspace(1, known[-1] + 1, _LOOKS)).astype(int)
    looks = np.unique([*spaced, stopped or 1])
    weight = weights(sizes, len(lowest))
    low, high = _lower_end(lowest, weight, looks, alpha), 1 - _lower_end(1 - highest, weight, looks, alpha)
    return min(low, high), max(low, high)


def _lower_end(values: Values, weight: Values, looks: np.ndarray, alpha: float) -> float:
    values, weight, kinds = distinct(values[: looks[-1]], weight[: looks[-1]])
    seen = np.array([np.bincount(part, minlength=len(values)) for part in np.split(kinds, looks[:-1])])
    seen = seen.cumsum(axis=0).astype(float)
    ruled_out, possible = 0.0, 1.0
    for _ in range(20):
        mean = (ruled_out + possible) / 2
        steps = np.log1p(np.outer(weight * (values / mean - 1), _STAKES))
        if _log_mean(np.einsum("lv,vs->ls", seen, steps)).max() >= math.log(2 / alpha):
            ruled_out = mean
        else:
            possible = mean
    return ruled_out
