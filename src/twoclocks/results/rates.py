"""One variant's counts and rates, from where its units stand."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from twoclocks.errors import Reason
from twoclocks.ledger.columns import Array, Columns
from twoclocks.ledger.sweeps import State
from twoclocks.results import fixed
from twoclocks.results.bounded import Values
from twoclocks.results.fields import PassAtK, Rate, VariantSummary
from twoclocks.results.sequential import anytime_interval
from twoclocks.results.verdicts import Results
from twoclocks.results.worth import cut_before_answer, worth

_USUAL_K = (1, 2, 3, 5, 10, 100)


def in_error(units: Columns) -> Columns:
    return units.where(units.holds("state", State.TERMINAL) & np.isnan(units["passed"]))


@dataclass(frozen=True)
class VariantUnits:
    """One variant's units, with what each is worth (NaN if unscored) and whether it was cut off before an answer."""

    units: Columns
    worth: Values
    cut: Array

    @classmethod
    def of(cls, units: Columns, score_range: Sequence[float] | None, cap: int | None) -> "VariantUnits":
        cut = cut_before_answer(units["truncated"], units["found"], cap) & ~np.isnan(units["passed"])
        return cls(units, worth(units["passed"].astype(float), units["score"], score_range), cut)

    def by_passes(self) -> "VariantUnits":
        return replace(self, worth=self.units["passed"].astype(float))

    def until(self, record: float) -> "VariantUnits":
        """As they stood at the record with this number."""
        return replace(self, worth=np.where(self.units.rows <= record, self.worth, np.nan))

    def observations(self, *, anytime: bool) -> Results:
        """Copies of a question are one observation. A sweep that may stop cannot wait for them: it takes the first."""
        clusters = self.units["cluster"]
        return self.grouped(clusters, clusters == self.units["position"] if anytime else slice(None))

    def grouped(self, groups: Array, chosen: Array | slice = slice(None)) -> Results:
        _, group = np.unique(groups[chosen], return_inverse=True)
        scored, earned = ~np.isnan(self.worth), np.nan_to_num(self.worth)
        sure, size = scored & ~self.cut, np.bincount(group)

        def total(values: Array) -> Values:
            return np.bincount(group, values[chosen]).astype(float)

        lowest, highest = total(np.where(sure, earned, 0)), total(np.where(sure, earned, 1))
        return Results(total(earned), total(scored), lowest / size, highest / size)


def variant_summary(
    variant: VariantUnits,
    *,
    anytime: bool,
    numeric: bool,
    decided: bool,
    tokens: int,
    max_tokens: int | None,
    default_cap: bool,
) -> VariantSummary:
    units, passes = variant.units, variant.by_passes()
    states, deferrals = units.tally("state"), units.having("state", State.DEFERRED).tally("reason")
    rate = _rate(_totals(variant, np.zeros(len(units), int))[0])
    interval = mean_interval = _interval(passes, rate["pass_rate"], anytime=anytime, numeric=False)
    if numeric:
        mean_interval = _interval(variant, rate["mean"], anytime=anytime, numeric=True)
    scores = units["score"][np.isfinite(units["score"])]
    return VariantSummary(
        **rate,
        interval=interval,
        mean_interval=mean_interval,
        cases=len(np.unique(units["position"])),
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
        cut_before_answer=int(variant.cut.sum()),
        no_answer=int(((units["found"] == 0) & (units["passed"] == 0) & ~variant.cut).sum()),
        max_tokens=max_tokens,
        default_cap=default_cap,
        served_models=units.tally("served_model"),
        tokens=tokens,
        pass_at_k=_pass_at_k(passes),
        tags=_by_tag(variant),
    )


def _interval(
    variant: VariantUnits, mean: float | None, *, anytime: bool, numeric: bool
) -> list[float] | None:
    if mean is None:
        return None
    results = variant.observations(anytime=anytime)
    if anytime:
        low, high = anytime_interval(results.lowest, results.highest, fixed.ALPHA)
    elif numeric:
        seen = results.scored > 0
        low, high = fixed.mean_interval(results.earned[seen] / results.scored[seen])
    else:
        low, high = fixed.rate_interval(results.earned, results.scored)
    return [min(low, mean), max(high, mean)]


def _totals(variant: VariantUnits, group: Array) -> Values:
    """A row for each group of units, with the sums that `_rate` needs."""
    passed, valued = variant.units["passed"], ~np.isnan(variant.worth)
    earned, sure = np.nan_to_num(variant.worth), valued & ~variant.cut
    summed = (None, passed >= 0, passed == 1, valued, earned, earned * sure, ~sure)
    return np.array([np.bincount(group, values) for values in summed], float).T


def _rate(totals: Values) -> Rate:
    scheduled, scored, passed, valued, earned, surely_earned, in_doubt = totals.tolist()
    return Rate(
        scheduled=int(scheduled),
        scored=int(scored),
        passed=int(passed),
        pass_rate=passed / scored if scored else None,
        mean=earned / valued if valued else None,
        bounds=[surely_earned / scheduled, (surely_earned + in_doubt) / scheduled],
    )


def _pass_at_k(passes: VariantUnits) -> dict[str, PassAtK]:
    cases = passes.grouped(passes.units["position"])
    repeats = len(passes.units) // len(cases.scored)

    def one(k: int) -> PassAtK:
        enough, every = cases.scored >= k, np.full(len(cases.scored), float(repeats))
        seen = fixed.pass_at_k(cases.earned[enough], cases.scored[enough], k)
        extremes = (np.rint(share * repeats) for share in (cases.lowest, cases.highest))
        bounds = [float(fixed.pass_at_k(passed, every, k).mean()) for passed in extremes]
        return PassAtK(cases=len(seen), rate=float(seen.mean()) if len(seen) else None, bounds=bounds)

    return {str(k): one(k) for k in sorted({*_USUAL_K, repeats}) if k <= repeats and repeats > 1}


def _by_tag(variant: VariantUnits) -> dict[str, Rate]:
    lists, group = np.unique(variant.units["tags"], return_inverse=True)
    totals: dict[str, Values] = {}
    for number, sums in zip(lists.tolist(), _totals(variant, group), strict=True):
        for tag in set(json.loads(variant.units.texts["tags"][number])):
            totals[tag] = totals.get(tag, 0) + sums
    return {tag: _rate(totals[tag]) for tag in sorted(totals)}
