"""One variant's counts and rates, from where its units stand."""

import json
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from twoclocks.errors import Reason
from twoclocks.stats import fixed
from twoclocks.stats.sequential import anytime_interval
from twoclocks.stats.verdicts import Results
from twoclocks.sweep.records import State
from twoclocks.sweep.shape import PassAtK, Rate, VariantSummary

_USUAL_K = (1, 2, 3, 5, 10, 100)


def tally(names: "pd.Series[Any]") -> dict[str, int]:
    """How often each name occurs, commonest first."""
    return {str(name): int(times) for name, times in names.value_counts().items() if times}


def case_results(units: pd.DataFrame, *, doubt_truncated: bool) -> Results:
    """A reply cut off at a cap that the user did not choose is scored, but in doubt for a verdict."""
    _, case = np.unique(units["position"].to_numpy(), return_inverse=True)
    scored, passed = units["passed"].notna().to_numpy(), (units["passed"] == 1).to_numpy()
    sure = scored & ~units["truncated"].to_numpy() if doubt_truncated else scored
    repeats = np.bincount(case)

    def total(counted: np.ndarray) -> fixed.Values:
        return np.bincount(case, counted).astype(float)

    return Results(
        total(passed), total(scored), total(passed & sure) / repeats, total(passed | ~sure) / repeats
    )


def variant_summary(
    units: pd.DataFrame,
    *,
    anytime: bool,
    decided: bool,
    tokens: int,
    max_tokens: int | None,
    default_cap: bool,
) -> VariantSummary:
    results = case_results(units, doubt_truncated=False)
    states, deferrals = tally(units["state"]), tally(units["reason"][units["state"] == State.DEFERRED])
    rate = _rate(len(units), int(results.scored.sum()), int(results.passed.sum()))
    interval = None
    if rate["pass_rate"] is not None and anytime:
        low, high = anytime_interval(results.lowest, results.highest, fixed.ALPHA)
        interval = [min(low, rate["pass_rate"]), max(high, rate["pass_rate"])]
    elif rate["pass_rate"] is not None:
        interval = list(fixed.rate_interval(results.passed, results.scored))
    terminal = units["state"] == State.TERMINAL
    scores = units["score"][np.isfinite(units["score"])]
    return VariantSummary(
        **rate,
        interval=interval,
        cases=len(results.scored),
        terminal=states.get(State.TERMINAL, 0),
        errors=states.get(State.TERMINAL, 0) - rate["scored"],
        deferred=states.get(State.DEFERRED, 0),
        intent_without_commit=states.get(State.INTENT, 0) + states.get(State.ANSWER, 0),
        pending=states.get(State.SCHEDULED, 0),
        not_needed=deferrals.get(Reason.DECIDED, 0) if decided else 0,
        deferrals=deferrals,
        error_reasons=tally(units["reason"][terminal & units["passed"].isna()]),
        mean_score=float((scores / len(scores)).sum()) if len(scores) else None,
        truncated=int(units["truncated"][terminal].sum()),
        max_tokens=max_tokens,
        default_cap=default_cap,
        served_models=tally(units["served_model"]),
        tokens=tokens,
        pass_at_k=_pass_at_k(results, len(units) // len(results.scored)),
        tags=_by_tag(units),
    )


def _rate(scheduled: int, scored: int, passed: int) -> Rate:
    return Rate(
        scheduled=scheduled,
        scored=scored,
        passed=passed,
        pass_rate=passed / scored if scored else None,
        bounds=[passed / scheduled, (passed + scheduled - scored) / scheduled],
    )


def _pass_at_k(results: Results, repeats: int) -> dict[str, PassAtK]:
    def one(k: int) -> PassAtK:
        enough, every = results.scored >= k, np.full(len(results.scored), float(repeats))
        seen = fixed.pass_at_k(results.passed[enough], results.scored[enough], k)
        extremes = (results.passed, results.passed + repeats - results.scored)
        bounds = [float(fixed.pass_at_k(passed, every, k).mean()) for passed in extremes]
        return PassAtK(cases=len(seen), rate=float(seen.mean()) if len(seen) else None, bounds=bounds)

    return {str(k): one(k) for k in sorted({*_USUAL_K, repeats}) if k <= repeats and repeats > 1}


def _by_tag(units: pd.DataFrame) -> dict[str, Rate]:
    lists = units.groupby("tags", observed=True)["passed"].agg(["size", "count", "sum"])
    totals: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0])
    for tags, counts in zip(lists.index.tolist(), lists.to_numpy(int).tolist(), strict=True):
        for tag in set(json.loads(tags)):
            totals[tag] = [before + more for before, more in zip(totals[tag], counts, strict=True)]
    return {tag: _rate(*totals[tag]) for tag in sorted(totals)}
