"""The variants in order, with the places that the results do not tell apart."""

from collections.abc import Mapping
from itertools import combinations
from typing import TypedDict

import numpy as np

from twoclocks.results import fixed_sample
from twoclocks.results.pairing import Observations, pair
from twoclocks.results.sequential import StoppingRule

MOST_TESTED = 256
"""Past this many variants there are too many pairs to test, so no places are told apart."""
Ahead = set[tuple[str, str]]
"""The pairs of variants whose first is shown to be better than the second."""


class Place(TypedDict):
    """A variant's `place` by what was seen, and the best and worst `places` that it may truly have."""

    variant: str
    place: int
    places: list[int]
    not_told_apart_from: list[str]


def shown_ahead(results: Mapping[str, Observations], *, anytime: bool, numeric: bool) -> Ahead:
    """Every pair is tested, with its units in doubt at their worst. All pairs share one 5%."""
    if len(results) > MOST_TESTED:
        return set()
    return _ahead_anytime(results) if anytime else _ahead_at_end(results, numeric)


def ranking(means: Mapping[str, float | None], ahead: Ahead, leader: str | None = None) -> list[Place]:
    """By the means that were seen. No pair is told apart against that order.

    A race's `leader` goes first, since the others' means are over other cases, unless one is shown to be ahead of it.
    """
    if any(behind == leader for _, behind in ahead):
        leader = None
    ranks = {
        name: (name != leader, 1.0 if mean is None else -round(mean, 12)) for name, mean in means.items()
    }
    order = sorted(ranks, key=ranks.__getitem__)
    ahead = {(one, other) for one, other in ahead if ranks[one] < ranks[other]}
    return [
        Place(
            variant=name,
            place=next(place for place, other in enumerate(order, 1) if ranks[other] == ranks[name]),
            places=[
                1 + sum((other, name) in ahead for other in order),
                len(order) - sum((name, other) in ahead for other in order),
            ],
            not_told_apart_from=[
                other for other in order if other != name and not {(name, other), (other, name)} & ahead
            ],
        )
        for name in order
    ]


def _ahead_at_end(results: Mapping[str, Observations], numeric: bool) -> Ahead:
    p_values = {}
    for one, other in combinations(results, 2):
        pairing = pair(results[one], results[other])
        names, leads = (
            ((other, one), pairing.lowest) if pairing.bounds[0] > 0 else ((one, other), -pairing.highest)
        )
        p_values[names] = fixed_sample.p_above_zero(leads, numeric=numeric, sizes=pairing.sizes)
    shown = np.array(fixed_sample.holm(list(p_values.values()))) <= fixed_sample.ALPHA
    return {names for names, is_shown in zip(p_values, shown, strict=True) if is_shown}


def _ahead_anytime(results: Mapping[str, Observations]) -> Ahead:
    pairs, ahead = list(combinations(results, 2)), set()
    for one, other in pairs:
        if verdict := pair(results[one], results[other]).played(StoppingRule(len(pairs))).verdict:
            ahead.add((other, one) if verdict == "better" else (one, other))
    return ahead
