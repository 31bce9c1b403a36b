"""What a summary says of each scorer."""

from collections.abc import Iterator, Mapping

import pandas as pd

from twoclocks.ledger.sweeps import State
from twoclocks.results.causes import causes
from twoclocks.results.comparisons import corrected_comparisons
from twoclocks.results.rates import scorer_rate
from twoclocks.results.scores import PARTS_REPORTED, ScoreTable
from twoclocks.results.summary_types import Cause, ScorerSummary, Summary
from twoclocks.results.warnings import score_warnings
from twoclocks.text import count


def add_scorers(summary: Summary, tables: Mapping[str, ScoreTable]) -> None:
    """Fill in every scorer's figures and verdicts, and count missing scores as unfinished."""
    variants, anytime = summary["variants"], summary["stop"] != "at_end"
    leader, *others = tables.values()
    ended_early = [name for name, variant in variants.items() if variant["not_needed"]]
    unfinished = pd.Series(False, leader.units.index)
    for comparison in summary["comparisons"]:
        comparison["scorers"] = {leader.name: comparison.copy()}
    for table in tables.values():
        units = table.units
        # A candidate's answer may be in, and the baseline's not needed.
        stopped = list(variants) if table.pairwise and next(iter(variants)) in ended_early else ended_early
        needless = (units["outcome"] == "decided") & units["variant"].isin(stopped)
        missing = (units["state"] != State.TERMINAL) & ~needless
        unfinished |= missing
        own = units[units["own"] & ~needless & (table is not leader)]
        summary["scorers"][table.name] = ScorerSummary(
            score_range=table.score_range if table.numeric else None,
            pairwise=table.pairwise,
            part=table.part,
            unfinished=int(missing.sum()),
            deferrals=causes(own[own["state"] == State.DEFERRED]),
            errors=causes(own[own["outcome"] == "error"]),
        )
        for name, variant in variants.items():
            variant["scorers"][table.name] = scorer_rate(
                units[units["variant"] == name],
                anytime=anytime,
                numeric=table.numeric,
                decided=name in stopped,
            )
    by_candidate = {comparison["candidate"]: comparison for comparison in summary["comparisons"]}
    by_baseline: dict[str, list[str]] = {}  # Only a comparison of two sweeps has several.
    for candidate, comparison in by_candidate.items():
        by_baseline.setdefault(comparison["baseline"], []).append(candidate)
    for table in others:
        for baseline, candidates in by_baseline.items():
            for one in corrected_comparisons(
                table.units,
                [baseline, *candidates],
                anytime=anytime,
                numeric=table.numeric,
                pairwise=table.pairwise,
                family=len(others) * len(by_baseline),
            ):
                by_candidate[one["candidate"]]["scorers"][table.name] = one
        summary["warnings"] += (f"{table.name}: {warning}" for warning in _warnings(table))
    for table in tables.values():
        if sum(name.startswith(f"{table.name}.") for name in tables) == PARTS_REPORTED:
            summary["warnings"].append(
                f"{table.name}: only its {PARTS_REPORTED} commonest parts are reported."
            )
    summary["unfinished"], summary["complete"] = int(unfinished.sum()), not unfinished.any()
    waits = (cause["not_before"] for _, cause in all_deferrals(summary) if cause["not_before"])
    summary["not_before"] = min(waits, default=None)


def _warnings(table: ScoreTable) -> Iterator[str]:
    if table.numeric and table.score_range:
        yield from score_warnings(table.units, table.score_range)
    if table.part is None and (cut := int((table.units["outcome"] == "cut_off").sum())):
        yield f"{count(cut, 'score')} in doubt, since the replies were cut off."


def all_deferrals(summary: Summary) -> list[tuple[str, Cause]]:
    """Each reason why units wait, then each reason why a later scorer's scores do."""
    return [
        item for holder in (summary, *summary["scorers"].values()) for item in holder["deferrals"].items()
    ]


def has_errors(summary: Summary) -> bool:
    return any(holder["errors"] for holder in (summary, *summary["scorers"].values()))
