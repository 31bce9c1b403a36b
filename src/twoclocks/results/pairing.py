"""A variant's results as independent observations, and two variants' differences on the same ones."""

from dataclasses import dataclass

import numpy as np

from twoclocks.results.bounded_mean import Values, weights
from twoclocks.results.sequential import StoppingRule
from twoclocks.results.unit_value import TIE


@dataclass(frozen=True)
class Observations:
    """One variant's observations, in the shuffled order: each a question with its repeats and copies, or a cluster.

    `scored` counts an observation's scored units, and `earned` is their total value, from 0 to 1 each.
    `lowest` and `highest` are its mean if every unit in doubt counted for 0, or 1.
    Clusters have `sizes`, in cases, and count by them. A rule that stops a sweep cannot know which cases a scorer
    will skip, so it goes by `weight`: the scheduled size, as a share of the largest.
    The baseline of a pairwise scorer `is_tie`: it stands at a half throughout.
    """

    earned: Values
    scored: Values
    lowest: Values
    highest: Values
    sizes: Values | None = None
    weight: Values | None = None
    is_tie: bool = False


@dataclass(frozen=True)
class Pairing:
    """The differences that were seen, and each scheduled observation's lowest and highest possible one.

    They run from -1 to 1, as every test assumes, and `scale` is the difference in scores that 1 stands for.
    """

    seen: Values
    lowest: Values
    highest: Values
    seen_sizes: Values | None
    sizes: Values | None
    weight: Values | None = None
    scale: float = 1.0

    @property
    def difference(self) -> float | None:
        return float(np.average(self.seen, weights=self.seen_sizes)) if len(self.seen) else None

    @property
    def bounds(self) -> list[float]:
        return [float(np.average(end, weights=self.sizes)) for end in (self.lowest, self.highest)]

    def played(self, rule: StoppingRule) -> StoppingRule:
        """The rule once it has taken every observation, as far as either variant has a result."""
        upto = int(np.flatnonzero(self.highest - self.lowest < 2).max(initial=-1)) + 1
        weight = weights(self.sizes, len(self.lowest)) if self.weight is None else self.weight
        rule.extend(self.lowest[:upto], self.highest[:upto], weight[:upto])
        return rule


def pair(baseline: Observations, candidate: Observations) -> Pairing:
    both = (baseline.scored > 0) & (candidate.scored > 0)
    seen = candidate.earned[both] / candidate.scored[both] - baseline.earned[both] / baseline.scored[both]
    leads = (seen, candidate.lowest - baseline.highest, candidate.highest - baseline.lowest)
    scale = TIE if baseline.is_tie or candidate.is_tie else 1.0
    # The same scores, added in another order, are a tie.
    seen, lowest, highest = ((lead / scale).round(12) for lead in leads)
    sizes = baseline.sizes
    return Pairing(
        seen, lowest, highest, None if sizes is None else sizes[both], sizes, baseline.weight, scale
    )


def scaled_margin(margin: float, scale: float) -> float:
    """The margin as a share of the largest difference that there can be. The tests need it to be below 1."""
    return min(margin / scale, max(margin, 0.999))
