"""A test of the mean of values from -1 to 1 that assumes nothing about their shape.

It is Gaffke's test. The cases get random weights, uniform over all ways to share a total of 1, and so does one
more case at -1, which stands for a rare large loss that the sample has missed. The p-value is the chance that
the weighted mean is no more than the mean under test. For whole wins and losses, that is McNemar's exact test.
"""

import math

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

_STEPS = 4096


def coarsened(values: Values) -> Values:
    """The values, rounded down to a grid if very many differ. That bounds the work, and only errs to caution."""
    return values if len(np.unique(values)) <= _STEPS else np.floor(values * _STEPS) / _STEPS


def weights(sizes: Values | None, count: int) -> Values:
    """Each observation's size as a share of the largest. With no `sizes`, all `count` of them weigh 1."""
    return np.ones(count) if sizes is None else sizes / sizes.max(initial=0)


def distinct(values: Values, weight: Values) -> tuple[Values, Values, NDArray[np.intp]]:
    """The distinct pairs of a value and a weight, and which of them each observation is."""
    pairs, which = np.unique(coarsened(values) + 1j * weight, return_inverse=True)
    return pairs.real, pairs.imag, which


class BoundedMeanTest:
    """Called with a mean, it gives the one-sided p-value for the true mean being higher.

    Clusters count by their `sizes`, and the loss that was missed is as large as the largest.
    """

    def __init__(self, values: Values, sizes: Values | None = None) -> None:
        weight = np.append(weights(sizes, len(values)), 1)
        self._values, self._weights, which = distinct(np.append(values, -1), weight)
        self._counts = np.bincount(which)

    def __call__(self, mean: float) -> float:
        """The weights are exponential variables, scaled, so the saddlepoint formula (r*) gives their sum's tail."""
        leads, counts = (self._values - mean) * self._weights, self._counts
        if leads.max() <= 0 or leads.min() >= 0:
            return float(leads.max() <= 0)
        low, high = 1 / leads.min(), 1 / max(leads.max(), 1e-9)
        for _ in range(60):
            tilt = (low + high) / 2
            tilted = leads / (1 - tilt * leads)
            low, high = (tilt, high) if counts @ tilted < 0 else (low, tilt)
        root = math.copysign(math.sqrt(max(2 * counts @ np.log1p(-tilt * leads), 0)), tilt)
        if abs(root) < 1e-3:  # The formula divides by zero at the centre.
            return 0.5
        score = root + math.log(tilt * math.sqrt(counts @ tilted**2) / root) / root
        return math.erfc(-score / math.sqrt(2)) / 2
