"""From any scorer's table of units to the observations that verdicts are made from."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from twoclocks.results.copies import countings, shown_both_ways
from twoclocks.results.rates import observations, without_copies
from twoclocks.results.unit_value import TIE
from twoclocks.results.verdicts import Comparison, Observations, compare_anytime, compare_at_end

_COLUMNS = ["variant", "position", "cluster", "cluster_weight", "passed", "value", "outcome"]


def paired_observations(
    units: pd.DataFrame, variants: Sequence[str], *, anytime: bool, pairwise: bool = False
) -> dict[str, Observations]:
    """Each variant's observations of the same questions. The first variant is the baseline."""
    units = comparable(units, variants, anytime=anytime, pairwise=pairwise)
    results = {name: observations(units[units["variant"] == name], anytime=anytime) for name in variants}
    return results | {variants[0]: replace(results[variants[0]], is_tie=pairwise)}


def comparable(
    units: pd.DataFrame, variants: Sequence[str], *, anytime: bool, pairwise: bool
) -> pd.DataFrame:
    """The units of the questions at which the scorer applies to every variant.

    A `pairwise` scorer has already compared each candidate with the baseline, which then counts as a tie.
    """
    units = units.loc[units["variant"].isin(variants), _COLUMNS]
    if anytime:
        units = without_copies(units)
    if pairwise:
        baseline = units["variant"] == variants[0]
        units = units.assign(
            value=units["value"].mask(baseline, TIE), outcome=units["outcome"].mask(baseline, "wrong")
        )
    if (applies := units["outcome"] != "not_applicable").all():
        return units
    units = units[applies]
    return units[units.groupby("cluster")["variant"].transform("nunique") == len(variants)]


def corrected_comparisons(
    units: pd.DataFrame, variants: Sequence[str], *, anytime: bool, numeric: bool, pairwise: bool, family: int
) -> list[Comparison]:
    """The verdicts of one of `family` scorers that do not lead. A candidate with no question to compare has none."""
    compare = _anytime if anytime else partial(_at_end, numeric=numeric)
    return shown_both_ways(*(compare(way, variants, pairwise, family) for way in countings(units)))


def _at_end(
    units: pd.DataFrame, variants: Sequence[str], pairwise: bool, family: int, *, numeric: bool
) -> list[Comparison]:
    results = paired_observations(units, variants, anytime=False, pairwise=pairwise)
    return compare_at_end(results, numeric=numeric, family=family) if len(results[variants[0]].scored) else []


def _anytime(units: pd.DataFrame, variants: Sequence[str], pairwise: bool, family: int) -> list[Comparison]:
    """The leading scorer ended each candidate, so a verdict is about the cases up to there.

    The cases after that could still make it worse, and a gate must allow for them.
    """

    def compared(some: pd.DataFrame, pair: list[str]) -> Comparison | None:
        results = paired_observations(some, pair, anytime=True, pairwise=pairwise)
        if not len(results[pair[1]].scored):
            return None
        return compare_anytime(results, lambda _: results, family=family * (len(variants) - 1))[0]

    comparisons = []
    for candidate in variants[1:]:
        pair = [variants[0], candidate]
        if (whole := compared(units, pair)) is None:
            continue
        stopped = units["position"][units["variant"].isin(pair) & (units["outcome"] == "decided")]
        so_far = compared(units[units["position"] < stopped.min()], pair) if len(stopped) else None
        comparisons.append(
            (so_far or whole) | {"could_be_worse": whole["could_be_worse"], "bounds": whole["bounds"]}
        )
    return comparisons
