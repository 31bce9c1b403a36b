"""Candidates against the baseline, with a verdict only where no missing result could change it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypedDict

import numpy as np

from twoclocks.results import fixed_sample
from twoclocks.results.bounded_mean import Values
from twoclocks.results.fixed_sample import ALPHA
from twoclocks.results.sequential import StoppingRule, anytime_interval

Verdict = Literal["better", "worse", "no_difference_found", "undecided"]
_MOST_LOSSES = 64


@dataclass(frozen=True)
class Observations:
    """One variant's observations, in the shuffled order. Each is a question, with its repeats and copies.

    `scored` counts an observation's scored units, and `earned` is their total value, from 0 to 1 each.
    `lowest` and `highest` are its mean if every unit in doubt counted for 0, or 1.
    """

    earned: Values
    scored: Values
    lowest: Values
    highest: Values


class Comparison(TypedDict):
    baseline: str
    candidate: str
    pairs: int
    wins: int
    losses: int
    difference: float | None
    interval: list[float] | None
    bounds: list[float]
    p_value: float | None
    p_adjusted: float | None
    detectable_difference: float | None
    test: fixed_sample.Test | Literal["anytime"]
    decided_after: int | None
    could_be_worse: bool
    worse_is_detectable: bool
    losses_needed: int
    verdict: Verdict


@dataclass(frozen=True)
class _Pairing:
    """The differences that were seen, and each scheduled case's lowest and highest possible one."""

    seen: Values
    lowest: Values
    highest: Values


def _pairings(results: Mapping[str, Observations]) -> tuple[list[Comparison], list[_Pairing]]:
    """Each candidate paired with the first variant, which is the baseline."""
    baseline, *candidates = results
    pairings = [_pair(results[baseline], results[name]) for name in candidates]
    return [_describe(baseline, name, p) for name, p in zip(candidates, pairings, strict=True)], pairings


def _pair(baseline: Observations, candidate: Observations) -> _Pairing:
    both = (baseline.scored > 0) & (candidate.scored > 0)
    seen = candidate.earned[both] / candidate.scored[both] - baseline.earned[both] / baseline.scored[both]
    leads = (seen, candidate.lowest - baseline.highest, candidate.highest - baseline.lowest)
    # The same scores, added in another order, are a tie.
    return _Pairing(*(lead.round(12) for lead in leads))


def _describe(baseline: str, candidate: str, pairing: _Pairing) -> Comparison:
    seen = pairing.seen
    return Comparison(
        baseline=baseline,
        candidate=candidate,
        pairs=len(seen),
        wins=int((seen > 0).sum()),
        losses=int((seen < 0).sum()),
        difference=float(seen.mean()) if len(seen) else None,
        interval=None,
        bounds=[float(pairing.lowest.mean()), float(pairing.highest.mean())],
        p_value=None,
        p_adjusted=None,
        detectable_difference=None,
        test="mcnemar",
        decided_after=None,
        could_be_worse=True,
        worse_is_detectable=False,
        losses_needed=0,
        verdict="undecided",
    )


def compare_at_end(
    results: Mapping[str, Observations], *, numeric: bool = False, family: int = 1
) -> list[Comparison]:
    """The comparisons of a sweep that runs to its end. `family` scorers share one chance of a false verdict.

    Holm's correction never falls when a p-value rises, so the two extremes bound every outcome.
    """
    rows, pairings = _pairings(results)
    p_above, alpha = partial(fixed_sample.p_above_zero, numeric=numeric), ALPHA / family
    seen = [fixed_sample.paired_p_value(pairing.seen, numeric=numeric) for pairing in pairings]
    highest = fixed_sample.holm([min(p_above(p.lowest), p_above(-p.highest)) for p in pairings])
    lowest = [min(p_above(p.highest), p_above(-p.lowest)) for p in pairings]
    # A candidate that earned nothing would trail by all that the baseline has earned.
    detectable = p_above(next(iter(results.values())).lowest) * len(rows) <= alpha
    needed = next(n for n in range(1, _MOST_LOSSES) if fixed_sample.mcnemar(0, n) * len(rows) <= alpha)
    for index, (row, pairing) in enumerate(zip(rows, pairings, strict=True)):
        row["worse_is_detectable"], row["losses_needed"] = detectable, needed
        if not row["pairs"]:
            continue
        row["test"] = fixed_sample.suitable_test(pairing.seen, numeric=numeric)
        row["p_value"], row["p_adjusted"] = seen[index], min(1.0, fixed_sample.holm(seen)[index] * family)
        row["interval"] = list(fixed_sample.difference_interval(pairing.seen, numeric=numeric))
        row["detectable_difference"] = fixed_sample.detectable_difference(
            pairing.seen, fixed_sample.z_score(alpha / len(rows)), numeric=numeric
        )
        at_worst = [*lowest[:index], p_above(-pairing.lowest), *lowest[index + 1 :]]
        row["could_be_worse"] = fixed_sample.holm(at_worst)[index] <= alpha
        if highest[index] <= alpha:
            row["verdict"] = "better" if pairing.lowest.sum() > 0 else "worse"
        elif fixed_sample.holm(lowest)[index] > alpha:
            row["verdict"] = "no_difference_found"
    return rows


def compare_anytime(
    results: Mapping[str, Observations],
    at_stop: Callable[[str], Mapping[str, Observations]],
    *,
    family: int = 1,
) -> list[Comparison]:
    """For a sweep that may stop once it is decided. `at_stop` gives the results when a candidate stopped."""
    rows, pairings = _pairings(results)
    if not rows:
        return []

    def played(lowest: Values, highest: Values) -> StoppingRule:
        rule = StoppingRule(len(rows) * family)
        rule.extend(lowest, highest)
        return rule

    total_loss, losses = -next(iter(results.values())).lowest, np.full(_MOST_LOSSES, -1.0)
    detectable = played(total_loss, total_loss).verdict == "worse"
    needed = played(losses, losses).decided_after or _MOST_LOSSES
    for row, pairing in zip(rows, pairings, strict=True):
        row["test"], row["worse_is_detectable"], row["losses_needed"] = "anytime", detectable, needed
        if row["difference"] is None:
            continue
        rule = played(pairing.lowest, pairing.highest)
        if len(rule.reached) > 1:
            # Late results cannot undo a bet that won, but they can let the opposite one win before it.
            then = at_stop(row["candidate"])
            before = _pair(then[row["baseline"]], then[row["candidate"]])
            rule = stopped if (stopped := played(before.lowest, before.highest)).verdict else rule
        low, high = anytime_interval(
            (pairing.lowest + 1) / 2,
            (pairing.highest + 1) / 2,
            ALPHA / (len(rows) * family),
            rule.decided_after,
        )
        row["interval"] = [min(2 * low - 1, row["difference"]), max(2 * high - 1, row["difference"])]
        row["p_value"], row["p_adjusted"] = rule.p_value, min(1.0, rule.p_value * len(rows) * family)
        row["detectable_difference"] = fixed_sample.detectable_difference(
            pairing.seen, rule.z_needed(pairing.seen)
        )
        row["decided_after"] = rule.decided_after
        if rule.verdict:
            row["verdict"], row["could_be_worse"] = rule.verdict, rule.verdict == "worse"
            continue
        # Swapping the extremes takes every unit in doubt at its best for each bet.
        possible = played(pairing.highest, pairing.lowest).reached
        row["could_be_worse"] = "worse" in possible
        if not possible:
            row["verdict"] = "no_difference_found"
    return rows
