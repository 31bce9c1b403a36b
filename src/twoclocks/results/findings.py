"""What the leading scorer's results decide: the comparisons, the ranking, the race, and which variants may stop."""

from dataclasses import dataclass, field

import pandas as pd

from twoclocks.errors import BadInput, Reason
from twoclocks.margins import parse_margin
from twoclocks.results.best import Best, read_race
from twoclocks.results.comparisons import comparable, paired_observations
from twoclocks.results.copies import countings, shown_both_ways
from twoclocks.results.pairing import Observations
from twoclocks.results.race import DEFAULT_TOLERANCE
from twoclocks.results.ranking import Ahead, shown_ahead
from twoclocks.results.rates import observations
from twoclocks.results.scores import ScoreTable
from twoclocks.results.table import SweepTable
from twoclocks.results.verdicts import Comparison, compare_anytime, compare_at_end
from twoclocks.text import excerpt


@dataclass(frozen=True)
class Findings:
    """`decided` are the variants that the sweep's own `stop` needs no more results from.

    An edit of the sweep can undo a verdict. The units that it had made needless are then needed again.
    """

    margin: float | None
    comparisons: list[Comparison]
    ahead: Ahead
    best: Best | None
    decided: set[str]
    at_own_margin: list[Comparison] = field(default_factory=list)
    """The comparisons at the sweep's own margin, if another was asked for."""


def read_findings(
    table: SweepTable, scorers: list[ScoreTable], baseline: str | None, margin: float | None
) -> Findings:
    """A `baseline` or `margin` other than the sweep's own changes its comparisons, but not where it stops."""
    spec, leader = table.plan["spec"], scorers[0]
    names, stop = list(spec["variants"]), spec.get("stop", "at_end")
    own_margin = parse_margin(given, "no_worse_than") if (given := spec.get("no_worse_than")) else None
    baseline, margin = names[0] if baseline is None else baseline, margin or own_margin
    _check(names, scorers, baseline, margin)
    if pairs := table.plan.get("pairs"):  # Two sweeps side by side, which have each stopped for themselves.
        paired = [
            c for pair in pairs for c in _Compared(table, leader, pair).against(pair[0], margin, len(pairs))
        ]
        return Findings(margin, paired, set(), None, set(table.plan["decided"]))
    compared = _Compared(table, leader, names)
    comparisons, best, decided = compared.against(baseline, margin), None, set[str]()
    if stop == "when_best":
        tolerance = parse_margin(spec.get("tolerance", DEFAULT_TOLERANCE), "tolerance", zero_too=True)
        best, decided = read_race(_race_results(leader.units, names), tolerance)
    elif stop == "when_decided":
        own = (
            comparisons
            if (baseline, margin) == (names[0], own_margin)
            else compared.against(names[0], own_margin)
        )
        decided = {c["candidate"] for c in own if c["decided_after"]}
        decided |= {names[0]} if len(decided) == len(names) - 1 else set()
    at_own_margin = compared.against(baseline, own_margin) if own_margin and own_margin != margin else []
    return Findings(margin, comparisons, compared.ahead(), best, decided, at_own_margin)


def _check(names: list[str], scorers: list[ScoreTable], baseline: str, margin: float | None) -> None:
    if baseline not in names:
        raise BadInput(
            f"This sweep has no variant {excerpt(baseline)!r} to be the baseline. Choose from: {', '.join(names)}."
        )
    if baseline != names[0] and (pairwise := [scorer.name for scorer in scorers if scorer.pairwise]):
        raise BadInput(
            f"The scorer {pairwise[0]!r} compared each answer with that of {names[0]}, so no other variant can be "
            f"the baseline here. Put {baseline} first in the sweep, and run it again."
        )
    if margin and len(names) < 2:
        raise BadInput("--no-worse-than needs a baseline and a candidate. For one, use --min-pass-rate.")


def _race_results(units: pd.DataFrame, names: list[str]) -> dict[str, Observations]:
    """A race's claim is about every case, so copies count, and a unit that the scorer skipped stays in doubt."""
    units = units.assign(outcome=units["outcome"].mask(units["outcome"] == "not_applicable", "pending"))
    by = "cluster" if units["cluster_weight"].any() else "position"
    return {name: observations(units[units["variant"] == name], anytime=False, by=by) for name in names}


class _Compared:
    """What the variants' results show, however copies of a question are counted."""

    def __init__(self, table: SweepTable, leader: ScoreTable, names: list[str]) -> None:
        self._ways = [_Observed(table, leader, units, names) for units in countings(leader.units)]

    def against(self, baseline: str, margin: float | None, family: int = 1) -> list[Comparison]:
        return shown_both_ways(*(way.against(baseline, margin, family) for way in self._ways))

    def ahead(self) -> Ahead:
        return set.intersection(*(way.ahead() for way in self._ways))


class _Observed:
    """The variants' observations of the same questions."""

    def __init__(self, table: SweepTable, leader: ScoreTable, units: pd.DataFrame, names: list[str]) -> None:
        self._records, self._names, self._numeric = table.records, names, leader.numeric
        self._anytime = table.plan["spec"].get("stop", "at_end") != "at_end"
        self._units = comparable(units, names, anytime=self._anytime, pairwise=leader.pairwise)
        self._pairwise = leader.pairwise
        self._results = paired_observations(
            self._units, names, anytime=self._anytime, pairwise=self._pairwise
        )

    def against(self, baseline: str, margin: float | None, family: int) -> list[Comparison]:
        if self._units.empty:
            return []
        results = {baseline: self._results[baseline]} | self._results
        if not self._anytime:
            return compare_at_end(results, numeric=self._numeric, family=family, margin=margin)
        comparisons = compare_anytime(results, self._at_stop, family=family, margin=margin)
        last_cases = self._units.groupby("cluster")["position"].max().to_numpy()
        for comparison in comparisons:
            if seen := comparison["decided_after"]:
                comparison["decided_after"] = int(last_cases[seen - 1]) + 1
        return comparisons

    def ahead(self) -> Ahead:
        if self._units.empty:
            return set()
        return shown_ahead(self._results, anytime=self._anytime, numeric=self._numeric)

    def _at_stop(self, candidate: str) -> dict[str, Observations]:
        records, units = self._records, self._units
        stops = records.index[(records["variant"] == candidate) & (records["reason"] == Reason.DECIDED)]
        then = units.assign(value=units["value"].mask(units.index > stops.min()))
        return paired_observations(then, self._names, anytime=True, pairwise=self._pairwise)
