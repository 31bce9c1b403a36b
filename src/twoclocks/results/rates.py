"""One variant's counts and rates, from where its units stand."""

import json
import math
from collections import defaultdict

import numpy as np

from twoclocks.errors import Reason
from twoclocks.ledger.columns import Columns
from twoclocks.ledger.sweeps import State
from twoclocks.results import fixed
from twoclocks.results.fields import PassAtK, Rate, VariantSummary
from twoclocks.results.sequential import anytime_interval
from twoclocks.results.verdicts import Results

_USUAL_K = (1, 2, 3, 5, 10, 100)


def in_error(units: Columns) -> Columns:
    return units.where(units.holds("state", State.TERMINAL) & np.isnan(units["passed"]))


def case_results(units: Columns, *, doubt_truncated: bool, until: float = math.inf) -> Results:
    """A reply cut off at a cap that the user did not choose is scored, but in doubt for a verdict.

    Results after the record numbered `until` are left unscored.
    """
    _, case = np.unique(units["position"], return_inverse=True)
    scored = ~np.isnan(units["passed"]) & (units.rows <= until)
    passed = scored & (units["passed"] == 1)
    sure = scored & (units["truncated"] != 1) if doubt_truncated else scored
    repeats = np.bincount(case)

    def total(counted: np.ndarray) -> fixed.Values:
        return np.bincount(case, counted).astype(float)

    return Results(
        total(passed), total(scored), total(passed & sure) / repeats, total(passed | ~sure) / repeats
    )


def variant_summary(
    units: Columns,
    *,
    anytime: bool,
    decided: bool,
    tokens: int,
    max_tokens: int | None,
    default_cap: bool,
) -> VariantSummary:
    results = case_results(units, doubt_truncated=False)
    states, deferrals = units.tally("state"), units.having("state", State.DEFERRED).tally("reason")
    rate = _rate(len(units), int(results.scored.sum()), int(results.passed.sum()))
    interval = None
    if rate["pass_rate"] is not None and anytime:
        low, high = anytime_interval(results.lowest, results.highest, fixed.ALPHA)
        interval = [min(low, rate["pass_rate"]), max(high, rate["pass_rate"])]
    elif rate["pass_rate"] is not None:
        interval = list(fixed.rate_interval(results.passed, results.scored))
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
        error_reasons=in_error(units).tally("reason"),
        mean_score=float((scores / len(scores)).sum()) if len(scores) else None,
        truncated=int((units.having("state", State.TERMINAL)["truncated"] == 1).sum()),
        max_tokens=max_tokens,
        default_cap=default_cap,
        served_models=units.tally("served_model"),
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


def _by_tag(units: Columns) -> dict[str, Rate]:
    lists, group = np.unique(units["tags"], return_inverse=True)
    sums = [np.bincount(group, counted) for counted in (None, units["passed"] >= 0, units["passed"] == 1)]
    totals: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0])
    for number, counts in zip(lists.tolist(), np.array(sums, int).T.tolist(), strict=True):
        for tag in set(json.loads(units.texts["tags"][number])):
            totals[tag] = [before + more for before, more in zip(totals[tag], counts, strict=True)]
    return {tag: _rate(*totals[tag]) for tag in sorted(totals)}
