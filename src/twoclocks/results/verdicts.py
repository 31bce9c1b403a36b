"""Candidates against the baseline, with a verdict only where no missing result could change it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Literal, NotRequired, TypedDict

import numpy as np

from twoclocks.results import fixed_sample
from twoclocks.results.bounded_mean import weights
from twoclocks.results.fixed_sample import ALPHA
from twoclocks.results.label_types import CorrectedDifference
from twoclocks.results.no_worse import more_cases_needed, no_worse_at_end
from twoclocks.results.pairing import Observations, Pairing, pair, scaled_margin
from twoclocks.results.sequential import StoppingRule, anytime_interval

__all__ = ["Comparison", "Observations", "Verdict", "compare_anytime", "compare_at_end"]

Verdict = Literal["better", "worse", "no_difference_found", "undecided"]
_MOST_LOSSES = 64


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
    difference_by_question: NotRequired[float]
    corrected: NotRequired[CorrectedDifference]
    variant: NotRequired[str]
    margin: NotRequired[float]
    no_worse: NotRequired[bool | None]
    more_cases_needed: NotRequired[int | None]
    scorers: NotRequired["dict[str, Comparison]"]


def _pairings(results: Mapping[str, Observations]) -> tuple[list[Comparison], list[Pairing]]:
    """Each candidate paired with the first variant, which is the baseline."""
    baseline, *candidates = results
    pairings = [pair(results[baseline], results[name]) for name in candidates]
    return [_describe(baseline, name, p) for name, p in zip(candidates, pairings, strict=True)], pairings


def _describe(baseline: str, candidate: str, pairing: Pairing) -> Comparison:
    seen = pairing.seen
    return Comparison(
        baseline=baseline,
        candidate=candidate,
        pairs=len(seen),
        wins=int((seen > 0).sum()),
        losses=int((seen < 0).sum()),
        difference=pairing.difference,
        interval=None,
        bounds=pairing.bounds,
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
    results: Mapping[str, Observations],
    *,
    numeric: bool = False,
    family: int = 1,
    margin: float | None = None,
) -> list[Comparison]:
    """The comparisons of a sweep that runs to its end. `family` scorers share one chance of a false verdict.

    Holm's correction never falls when a p-value rises, so the two extremes bound every outcome.
    """
    rows, pairings = _pairings(results)
    baseline, alpha = next(iter(results.values())), ALPHA / family
    p_above = partial(fixed_sample.p_above_zero, numeric=numeric, sizes=baseline.sizes)
    seen = [fixed_sample.paired_p_value(p.seen, numeric=numeric, sizes=p.seen_sizes) for p in pairings]
    highest = fixed_sample.holm([min(p_above(p.lowest), p_above(-p.highest)) for p in pairings])
    lowest = [min(p_above(p.highest), p_above(-p.lowest)) for p in pairings]
    detectable = p_above(-_total_loss(baseline).highest) * len(rows) <= alpha
    needed = next(n for n in range(1, _MOST_LOSSES) if fixed_sample.mcnemar(0, n) * len(rows) <= alpha)
    for index, (row, pairing) in enumerate(zip(rows, pairings, strict=True)):
        row["worse_is_detectable"], row["losses_needed"] = detectable, needed
        if margin:
            no_worse = no_worse_at_end(pairing, scaled_margin(margin, pairing.scale), len(rows))
            _add_margin(row, pairing, margin, no_worse, len(rows))
        if not row["pairs"]:
            continue
        sizes = pairing.seen_sizes
        row["test"] = fixed_sample.suitable_test(pairing.seen, numeric=numeric, sizes=sizes)
        row["p_value"], row["p_adjusted"] = seen[index], min(1.0, fixed_sample.holm(seen)[index] * family)
        row["interval"] = list(fixed_sample.difference_interval(pairing.seen, numeric=numeric, sizes=sizes))
        row["detectable_difference"] = fixed_sample.detectable_difference(
            pairing.seen,
            fixed_sample.z_score(alpha / len(rows)),
            numeric=numeric and not baseline.is_tie,
            sizes=sizes,
        )
        at_worst = [*lowest[:index], p_above(-pairing.lowest), *lowest[index + 1 :]]
        row["could_be_worse"] = fixed_sample.holm(at_worst)[index] <= alpha
        if highest[index] <= alpha:
            row["verdict"] = "better" if row["bounds"][0] > 0 else "worse"
        elif fixed_sample.holm(lowest)[index] > alpha:
            row["verdict"] = "no_difference_found"
    return list(map(_in_scores, rows, pairings))


def _total_loss(baseline: Observations) -> Pairing:
    """The pairing with a candidate that earned nothing."""
    nothing = np.zeros(len(baseline.lowest))
    return pair(baseline, replace(baseline, lowest=nothing, highest=nothing))


def _in_scores(row: Comparison, pairing: Pairing) -> Comparison:
    """The row with its differences taken from the pairing's scale to that of the scores."""
    scale = pairing.scale
    row["difference"] = row["difference"] and row["difference"] * scale
    row["detectable_difference"] = row["detectable_difference"] and row["detectable_difference"] * scale
    row["interval"] = row["interval"] and [end * scale for end in row["interval"]]
    row["bounds"] = [end * scale for end in row["bounds"]]
    return row


def compare_anytime(
    results: Mapping[str, Observations],
    at_stop: Callable[[str], Mapping[str, Observations]],
    *,
    family: int = 1,
    margin: float | None = None,
) -> list[Comparison]:
    """For a sweep that may stop once it is decided. `at_stop` gives the results when a candidate stopped.

    With a `margin`, `decided_after` is about that question.
    """
    rows, pairings = _pairings(results)
    if not rows:
        return []
    baseline, tests = next(iter(results.values())), len(rows) * family

    def played(row: Comparison, pairing: Pairing, new_rule: Callable[[], StoppingRule]) -> StoppingRule:
        rule = pairing.played(new_rule())
        if len(rule.reached) > 1:
            # Late results cannot undo a bet that won, but they can let the opposite one win before it.
            then = at_stop(row["candidate"])
            stopped = pair(then[row["baseline"]], then[row["candidate"]]).played(new_rule())
            return stopped if stopped.verdict else rule
        return rule

    all_lost = StoppingRule(tests)
    detectable = "worse" in _total_loss(baseline).played(StoppingRule(tests)).reached
    all_lost.extend(np.full(_MOST_LOSSES, -1.0), np.full(_MOST_LOSSES, -1.0))
    for row, pairing in zip(rows, pairings, strict=True):
        row["test"], row["worse_is_detectable"] = "anytime", detectable
        row["losses_needed"] = all_lost.decided_after or _MOST_LOSSES
        if row["difference"] is not None:
            _add_anytime_verdict(row, pairing, played(row, pairing, partial(StoppingRule, tests)), tests)
        if margin:
            rule = played(
                row, pairing, partial(StoppingRule, len(rows), scaled_margin(margin, pairing.scale))
            )
            _add_margin(row, pairing, margin, rule.verdict and rule.verdict == "better", len(rows))
            row["decided_after"] = rule.decided_after
    return list(map(_in_scores, rows, pairings))


def _add_anytime_verdict(row: Comparison, pairing: Pairing, rule: StoppingRule, tests: int) -> None:
    assert row["difference"] is not None
    low, high = anytime_interval(
        (pairing.lowest + 1) / 2, (pairing.highest + 1) / 2, ALPHA / tests, rule.decided_after, pairing.sizes
    )
    row["interval"] = [min(2 * low - 1, row["difference"]), max(2 * high - 1, row["difference"])]
    row["p_value"], row["p_adjusted"] = rule.p_value, min(1.0, rule.p_value * tests)
    row["detectable_difference"] = fixed_sample.detectable_difference(
        pairing.seen, rule.z_needed(pairing.seen), sizes=pairing.seen_sizes
    )
    row["decided_after"] = rule.decided_after
    if rule.verdict:
        row["verdict"], row["could_be_worse"] = rule.verdict, rule.verdict == "worse"
        return
    # Swapping the extremes takes every unit in doubt at its best for each bet.
    at_best = StoppingRule(tests)
    at_best.extend(pairing.highest, pairing.lowest, weights(pairing.sizes, len(pairing.lowest)))
    row["could_be_worse"] = "worse" in at_best.reached
    if not at_best.reached:
        row["verdict"] = "no_difference_found"


def _add_margin(
    row: Comparison, pairing: Pairing, margin: float, no_worse: bool | None, candidates: int
) -> None:
    row["margin"], row["no_worse"], row["more_cases_needed"] = margin, no_worse, None
    if no_worse is None:
        anytime = row["test"] == "anytime"
        row["more_cases_needed"] = more_cases_needed(
            pairing, scaled_margin(margin, pairing.scale), candidates, anytime=anytime
        )
