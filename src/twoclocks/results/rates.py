"""One variant's counts and rates, from its rows of the table of units."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from twoclocks.ledger.sweeps import State
from twoclocks.results import fixed_sample
from twoclocks.results.copies import countings
from twoclocks.results.sequential import anytime_interval
from twoclocks.results.summary_types import PassAtK, Rate, ScorerRate, VariantCosts, VariantSummary
from twoclocks.results.table import tally
from twoclocks.results.verdicts import Observations

_USUAL_K = (1, 2, 3, 5, 10, 100)
_USUAL_HAT_K = (*range(1, 9), 10, 100)


def _terms(units: pd.DataFrame) -> pd.DataFrame:
    """What each unit adds to a rate. One in doubt adds 0 to the `lowest` total, and 1 to the `highest`."""
    sure = units["value"].mask(units["outcome"] == "cut_off")
    applies = units["outcome"] != "not_applicable"
    terms = {
        "scheduled": 1,
        "applies": applies,
        "scored": units["passed"].notna(),
        "passed": units["passed"].fillna(False),
        "valued": units["value"].notna(),
        "earned": units["value"].fillna(0),
        "lowest": sure.fillna(0),
        "highest": sure.fillna(1) * applies,
    }
    return pd.DataFrame(terms, dtype=float)


def without_copies(units: pd.DataFrame) -> pd.DataFrame:
    """A sweep that may stop cannot wait for a question's copies: it takes the first. Clusters stay whole."""
    return units[(units["cluster"] == units["position"]) | (units["cluster_weight"] > 0)]


def observations(units: pd.DataFrame, *, anytime: bool, by: str = "cluster") -> Observations:
    """A variant's units by question, or by cluster."""
    if anytime:
        units = without_copies(units)
    totals = _terms(units).groupby(units[by]).sum()
    totals = totals[totals["applies"] > 0]
    earned, valued, lowest, highest, size = (
        totals[["earned", "valued", "lowest", "highest", "applies"]].to_numpy().T
    )
    if by != "cluster" or not units["cluster_weight"].any():
        return Observations(earned, valued, lowest / size, highest / size)
    clusters = units[units["outcome"] != "not_applicable"].groupby("cluster")
    sizes, weight = (
        clusters["position"].nunique().to_numpy().astype(float),
        clusters["cluster_weight"].first().to_numpy(),
    )
    return Observations(earned, valued, lowest / size, highest / size, sizes, weight)


def scorer_rate(units: pd.DataFrame, *, anytime: bool, numeric: bool, decided: bool) -> ScorerRate:
    """The figures of one variant's rows in any scorer's table."""
    outcomes, rate = units["outcome"].value_counts().to_dict(), _rate(_terms(units).sum())
    by_passes = units.assign(value=units["passed"].astype(float))
    interval = mean_interval = _interval(by_passes, rate["pass_rate"], anytime=anytime, numeric=False)
    if numeric:
        mean_interval = _interval(units, rate["mean"], anytime=anytime, numeric=True)
    scores = units["score"][np.isfinite(units["score"])]
    return ScorerRate(
        **rate,
        interval=interval,
        mean_interval=mean_interval,
        mean_score=float((scores / len(scores)).sum()) if len(scores) else None,
        errors=outcomes["error"],
        not_needed=outcomes["decided"] if decided else 0,
        cut_before_answer=outcomes["cut_off"],
    )


def variant_summary(
    units: pd.DataFrame,
    *,
    anytime: bool,
    numeric: bool,
    decided: bool,
    tokens: int,
    costs: VariantCosts,
    max_tokens: int | None,
    default_cap: bool,
) -> VariantSummary:
    by_passes = units.assign(value=units["passed"].astype(float))
    outcomes, terminal = units["outcome"].value_counts().to_dict(), units["state"] == State.TERMINAL
    deferrals = tally(units["reason"][units["state"] == State.DEFERRED])
    return VariantSummary(
        **scorer_rate(units, anytime=anytime, numeric=numeric, decided=decided),
        cases=units["position"].nunique(),
        terminal=int(terminal.sum()),
        deferred=sum(deferrals.values()),
        intent_without_commit=outcomes["uncommitted"],
        pending=outcomes["pending"],
        deferrals=deferrals,
        error_reasons=tally(units["reason"][terminal]),
        truncated=int(units["truncated"][terminal].sum()),
        no_answer=int((~units["found"][units["outcome"] == "wrong"]).sum()),
        max_tokens=max_tokens,
        default_cap=default_cap,
        served_models=tally(units["served_model"]),
        tokens=tokens,
        **costs,  # type: ignore[typeddict-item]
        pass_at_k=_by_k(by_passes, fixed_sample.pass_at_k, _USUAL_K),
        pass_hat_k=_by_k(by_passes, fixed_sample.pass_hat_k, _USUAL_HAT_K),
        tags=_by_tag(_terms(units).groupby(units["tags"]).sum()),
        scorers={},
    )


def _interval(units: pd.DataFrame, mean: float | None, *, anytime: bool, numeric: bool) -> list[float] | None:
    if mean is None:
        return None
    ends = [end for way in countings(units) for end in _ends(way, anytime=anytime, numeric=numeric)]
    return [min(*ends, mean), max(*ends, mean)]


def _ends(units: pd.DataFrame, *, anytime: bool, numeric: bool) -> fixed_sample.Range:
    results = observations(units, anytime=anytime)
    if anytime:
        low, high = anytime_interval(results.lowest, results.highest, fixed_sample.ALPHA, sizes=results.sizes)
    elif numeric:
        seen = results.scored > 0
        sizes = None if results.sizes is None else results.scored[seen]
        low, high = fixed_sample.mean_interval(results.earned[seen] / results.scored[seen], sizes)
    else:
        low, high = fixed_sample.rate_interval(results.earned, results.scored)
    return low, high


def _rate(totals: Any) -> Rate:
    """The rate of some units, given the sums of their `_terms`."""
    scheduled, applies, scored, passed, valued, earned, lowest, highest = totals.tolist()
    return Rate(
        scheduled=int(scheduled),
        not_applicable=int(scheduled - applies),
        scored=int(scored),
        passed=int(passed),
        pass_rate=passed / scored if scored else None,
        mean=earned / valued if valued else None,
        bounds=[lowest / applies, highest / applies] if applies else [0.0, 1.0],
    )


def _by_k(units: pd.DataFrame, chance: Callable[..., Any], usual: tuple[int, ...]) -> dict[str, PassAtK]:
    """pass@k or pass^k, as `chance` gives it for each case."""
    if (repeats := len(units) // units["position"].nunique()) == 1:
        return {}
    cases = observations(units, anytime=False, by="position")

    def one(k: int) -> PassAtK:
        enough, every = cases.scored >= k, np.full(len(cases.scored), float(repeats))
        seen = chance(cases.earned[enough], cases.scored[enough], k)
        extremes = (np.rint(share * repeats) for share in (cases.lowest, cases.highest))
        bounds = [float(chance(passed, every, k).mean()) for passed in extremes] if len(every) else [0.0, 1.0]
        return PassAtK(cases=len(seen), rate=float(seen.mean()) if len(seen) else None, bounds=bounds)

    return {str(k): one(k) for k in sorted({*usual, repeats}) if k <= repeats}


def _by_tag(by_list: pd.DataFrame) -> dict[str, Rate]:
    """Each tag's rate, given the totals for each list of tags."""
    totals: dict[str, Any] = {}
    for listed, sums in zip(by_list.index, by_list.to_numpy(), strict=True):
        for tag in set(json.loads(listed)):
            totals[tag] = totals.get(tag, 0) + sums
    return {tag: _rate(totals[tag]) for tag in sorted(totals)}
