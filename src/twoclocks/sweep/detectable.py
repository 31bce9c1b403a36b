"""How small a difference a plan's cases can detect, before any of them is run."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from twoclocks.margins import format_margin
from twoclocks.results import fixed_sample
from twoclocks.results.no_worse import pairs_needed
from twoclocks.results.sequential import StoppingRule
from twoclocks.sweep.plan import Plan
from twoclocks.text import count

DISAGREEMENTS = (0.2, 0.05, 0.4)
"""Shares of the cases that one variant passes and the other fails: a usual one, a low one and a high one."""


@dataclass(frozen=True)
class Detectable:
    """`differences` are those found 4 times in 5, for each of the `DISAGREEMENTS`. None means that none would be."""

    plan: Plan
    observations: int
    differences: list[float | None]
    rate_within: float
    pairs_for_margin: int | None

    def as_json(self) -> dict[str, Any]:
        return {
            "observations": self.observations,
            "detectable_difference": self.differences[0],
            "detectable_by_disagreement": dict(zip(map(str, DISAGREEMENTS), self.differences, strict=True)),
            "rate_within": self.rate_within,
            "pairs_for_margin": self.pairs_for_margin,
        }

    def explain(self) -> list[str]:
        spec = self.plan.spec
        what = "cluster" if spec.cases.cluster else "distinct case"
        these, (usual, low, high) = count(self.observations, what), map(_points, self.differences)
        against = (
            "two variants disagree" if len(spec.variants) > 1 else "a second variant disagrees with this one"
        )
        lines = [
            f"{these} can detect a difference of about {usual} points 4 times in 5, if {against} on 20% of cases "
            f"({low} at 5%, {high} at 40%)."
            if self.differences[0]
            else f"That is {these}: too few to detect a difference reliably."
        ]
        lines[0] += f" A pass rate will be known to within {_points(self.rate_within)} points or better."
        if spec.cases.cluster or spec.repeats > 1:
            parts = "a cluster's cases" if spec.cases.cluster else "a case's repeats"
            lines.append(f"That is if {parts} all go the same way. The more they differ, the finer it gets.")
        if spec.no_worse_than and self.pairs_for_margin:
            lines.append(
                f"To show that an equal candidate is within {format_margin(spec.no_worse_than)} takes about "
                f"{count(self.pairs_for_margin, what)}, at 20% disagreement."
            )
        if spec.stop != "at_end":
            lines.append(
                f"With `stop: {spec.stop}`, the calls, time and cost above are the most that it can take."
            )
        return lines


def detectable(plan: Plan) -> Detectable:
    spec, candidates = plan.spec, max(len(plan.variants) - 1, 1)
    cases = plan.units[:: len(plan.variants) * spec.repeats]
    sizes = np.array(
        [*Counter(u.position if u.cluster is None else u.cluster for u in cases).values()], float
    )
    # Unequal clusters are worth fewer equal ones. Copies of a question count once.
    worth = round(sizes.sum() ** 2 / (sizes**2).sum()) if spec.cases.cluster else len(sizes)

    def smallest(disagreement: float) -> float | None:
        differences = np.full(worth, math.sqrt(disagreement))
        z = fixed_sample.z_score(fixed_sample.ALPHA / candidates)
        if spec.stop != "at_end":
            z = StoppingRule(candidates).z_needed(differences)
        return fixed_sample.detectable_difference(differences, z)

    pairs = None
    if margin := spec.no_worse_than:
        growth = margin**2 / (2 * DISAGREEMENTS[0]) * worth / len(sizes)
        pairs = math.ceil(float(f"{pairs_needed(growth, candidates, anytime=spec.stop != 'at_end'):.2g}"))
    rate_within = fixed_sample.wilson(0.5, worth)[1] - 0.5
    return Detectable(plan, len(sizes), list(map(smallest, DISAGREEMENTS)), rate_within, pairs)


def _points(share: float | None) -> str:
    return "none" if share is None else f"{share * 100:.1f}"
