"""Whether a candidate is no worse than the baseline by a margin, on other cases like these."""

import math
from statistics import NormalDist

import numpy as np

from twoclocks.results.bounded_mean import BoundedMeanTest, Values, distinct, weights
from twoclocks.results.fixed_sample import ALPHA, POWER
from twoclocks.results.pairing import Pairing

_STAKES = np.geomspace(0.001, 0.999, 200)
_PRICE_OF_LOOKING = 0.7
"""About what averaging over stakes takes from the logarithm of a bet's wealth."""
_FINEST_GAP = 0.1
"""A difference nearer to the margin than this share of it is not taken at its word."""


def no_worse_at_end(pairing: Pairing, margin: float, candidates: int) -> bool | None:
    """Shown, disproved or not known, by one-sided tests with every unit in doubt against the claim.

    The test assumes nothing about the differences' shape, since the loss to fear here is a rare and total one.
    """
    if BoundedMeanTest(pairing.lowest, pairing.sizes)(-margin) <= ALPHA / candidates:
        return True
    if BoundedMeanTest(-pairing.highest, pairing.sizes)(margin) <= ALPHA / candidates:
        return False
    return None


def more_cases_needed(pairing: Pairing, margin: float, candidates: int, *, anytime: bool) -> int | None:
    """About how many more paired cases would settle it 4 times in 5, if they are like those so far.

    Units in doubt are taken to go on at the same rate, and against the claim. It is None if no number of cases would
    make up for them, or if there is no pair to go by, and 0 if the pairs would do but for those units.
    """
    if (difference := pairing.difference) is None:
        return None
    side = math.copysign(1, difference + margin)
    # Past the last pair, units are in doubt only because the sweep has not come to them.
    doubt = pairing.highest - pairing.lowest
    if not (seen := int(np.flatnonzero(doubt < 1).max(initial=-1)) + 1):
        return None
    at_worst = (pairing.lowest if side > 0 else pairing.highest)[:seen]
    sizes = None if pairing.sizes is None else pairing.sizes[:seen]
    if doubt[:seen].any() and side * (np.average(at_worst, weights=sizes) + margin) <= 0:
        return None
    values, weight, which = distinct(at_worst, weights(sizes, seen))
    gains = weight * side * (values + margin) / (1 - side * margin)
    if not anytime and _settled_by_pairs(pairing, margin, candidates):
        return 0
    growth = max(_growth(gains, np.bincount(which) / seen), (_FINEST_GAP * margin) ** 2 / 2)
    more = max(pairs_needed(growth, candidates, anytime=anytime) - seen, 1)
    cases = more * (1 if sizes is None else float(sizes.mean()))
    return math.ceil(float(f"{cases:.2g}"))


def pairs_needed(growth: float, candidates: int, *, anytime: bool) -> float:
    """About how many pairs settle it 4 times in 5, if each brings this much evidence."""
    z = NormalDist().inv_cdf(1 - ALPHA / candidates)
    if anytime:
        z = math.sqrt(2 * (math.log(candidates / ALPHA) + _PRICE_OF_LOOKING))
    return (z + NormalDist().inv_cdf(POWER)) ** 2 / 2 / growth


def _settled_by_pairs(pairing: Pairing, margin: float, candidates: int) -> bool:
    seen, sizes = pairing.seen, pairing.seen_sizes
    return no_worse_at_end(Pairing(seen, seen, seen, sizes, sizes), margin, candidates) is not None


def _growth(gains: Values, shares: Values) -> float:
    """The evidence that one observation brings: how fast the best stake's wealth grows."""
    return float((shares @ np.log1p(np.outer(gains, _STAKES))).max())
