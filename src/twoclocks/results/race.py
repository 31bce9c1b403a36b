"""The race of `stop: when_best`: which variant is within a tolerance of the best, on these cases.

Against each variant, every other one places bets, in the shuffled order. An ordinary bet is fair if the two tie
over all the cases. The claimant's bet is fair if it trails by the tolerance. Both go by the mean that the cases
still to come must then have, since the cases are drawn without replacement. A claimant has cleared a rival once
the bets' average wealth has grown 20-fold, and has won once it has cleared them all.

A false claim must clear the true best. No other variant is ahead of that one, and each false claimant trails it by
more than the tolerance. So that wealth is at most that of one fair game, the same for every false claimant, and by
Ville's inequality it ever grows 20-fold with a chance of at most 5%. A unit in doubt counts against the bet, so
whichever units are run, in whatever order, wealth is never above that of the full results.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from twoclocks.results.bounded_mean import Values, weights
from twoclocks.results.fixed_sample import ALPHA
from twoclocks.results.pairing import Observations

DEFAULT_TOLERANCE = 0.02
_STAKES = np.linspace(0.3, 0.98, 12) ** 2
_AT_ONCE = 128
_ROUNDING = 1e-9
_MOST_LOG_WEALTH = 100


@dataclass(frozen=True)
class Results:
    """Each variant's lowest and highest possible mean (rows) for each observation (columns), and their weights."""

    lowest: Values
    highest: Values
    weight: Values

    @classmethod
    def of(cls, variants: Sequence[Observations]) -> "Results":
        lowest, highest = np.array([v.lowest for v in variants]), np.array([v.highest for v in variants])
        return cls(lowest, highest, weights(variants[0].sizes, lowest.shape[1]))


class Bets:
    """The bets against one rival. `position` is the first observation that they have not been placed on."""

    def __init__(self, results: Results, rival: int, tolerance: float) -> None:
        self.position = 0
        self._results, self._rival = results, rival
        variants, self._weight_left = len(results.lowest), float(results.weight.sum())
        # For the ordinary bets and the claimants': the total lead over the cases to come, if the bet is fair.
        self._fair_lead = np.outer([0, -tolerance * self._weight_left], np.ones(variants))
        self._log_wealth = np.zeros((2, variants, len(_STAKES)))

    def place(self, upto: int) -> tuple[bool, NDArray[np.bool_]]:
        """Go on to `upto`. Gives whether the ordinary bets won by themselves, and which claimants cleared the rival.

        The bets are looked at only where the rival has a result, so they end where its results do.
        """
        results, rival, start = self._results, self._rival, self.position
        cleared = np.zeros(len(results.lowest), bool)
        known = results.highest[rival, start:upto] - results.lowest[rival, start:upto] < 1
        end = start + int(np.flatnonzero(known).max(initial=-1)) + 1
        while self.position < end:
            part = slice(self.position, min(self.position + _AT_ONCE, end))
            ordinary, claimant = self._wealth(part)[:, :, known[part.start - start : part.stop - start]]
            total, needed = ordinary.sum(axis=0), (len(cleared) - 1) / ALPHA
            if (total >= needed).any():
                return True, np.ones_like(cleared)
            cleared |= (total - ordinary + claimant >= needed).any(axis=1)
        return False, cleared

    def _wealth(self, part: slice) -> Values:
        """The wealth of both kinds of bet, for each variant, after each of these observations."""
        weight = self._results.weight[part]
        lead = self._results.lowest[:, part] - self._results.highest[self._rival, part]
        led, weighed = (weight * lead).cumsum(axis=1), weight.cumsum()
        fair = (self._fair_lead[:, :, None] - (led - weight * lead)) / (
            self._weight_left - (weighed - weight)
        )
        fair = np.maximum(fair, _ROUNDING - 1)
        paths = np.log1p((weight * (lead - fair) / (1 + fair))[..., None] * _STAKES).cumsum(axis=2)
        paths += self._log_wealth[:, :, None]
        self._log_wealth, self.position = paths[:, :, -1], part.stop
        self._fair_lead, self._weight_left = self._fair_lead - led[:, -1], self._weight_left - weighed[-1]
        wealth: Values = np.exp(np.clip(paths, -_MOST_LOG_WEALTH, _MOST_LOG_WEALTH)).mean(axis=-1)
        wealth[:, self._rival] = 0
        return wealth


class Race:
    """What the results have shown so far. More results never undo any of it.

    `beaten` variants are not the best. `cleared[claimant, rival]` says that the rival is not both the best and
    more than the tolerance ahead of the claimant.
    """

    def __init__(self, results: Results, tolerance: float) -> None:
        self.results, self.tolerance = results, tolerance
        self.beaten = np.zeros(len(results.lowest), bool)
        self.cleared = np.eye(len(results.lowest), dtype=bool)
        self.look_at_everything()

    def look_at_everything(self) -> None:
        """Place every bet from the start, and clear each rival that no outcome of the units in doubt puts ahead."""
        results = self.results
        for rival in np.flatnonzero(~self.beaten):
            self.take(int(rival), Bets(results, int(rival), self.tolerance), len(results.weight))
        share = results.weight / results.weight.sum()
        self.cleared |= (results.lowest @ share)[
            :, None
        ] + self.tolerance + _ROUNDING >= results.highest @ share

    def take(self, rival: int, bets: Bets, upto: int) -> None:
        beaten, cleared = bets.place(upto)
        self.beaten[rival] |= beaten
        self.cleared[:, rival] |= cleared

    @property
    def won(self) -> bool:
        return bool(self.cleared.all(axis=1).any())

    def leader(self) -> int:
        """The winner, or else the variant that looks the likeliest to win. No guarantee rests on this choice."""
        results = self.results
        # The share of each observation that is in doubt is the gap between its ends.
        known = (
            results.weight.sum()
            - results.highest @ results.weight
            + (earned := results.lowest @ results.weight)
        )
        known = np.maximum(known.round(9), _ROUNDING)
        cautious_mean = (earned / known - 1 / np.sqrt(known)).round(9)
        return int(np.lexsort([-cautious_mean, self.beaten, ~self.cleared.all(axis=1)])[0])

    def needed(self, leader: int) -> NDArray[np.bool_]:
        """The variants to go on calling: the leader and the rivals that it has yet to clear, if there are any."""
        needed: NDArray[np.bool_] = ~self.cleared[leader]
        needed[leader] = needed.any()
        return needed
