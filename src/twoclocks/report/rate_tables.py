"""The tables of rates and of units. A column is there only if it says something."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from twoclocks.report import wording
from twoclocks.report.costs import with_costs
from twoclocks.report.ranking import ranking_tables
from twoclocks.report.wording import Table
from twoclocks.results.summary_types import ScorerRate, Summary
from twoclocks.text import percent, span


@dataclass(frozen=True)
class _Row:
    variant: str
    scorer: str
    rate: ScorerRate
    by_score: bool

    @property
    def in_doubt(self) -> bool:
        """Whether its bounds are apart, other than for units that an early verdict did not need."""
        rate = self.rate
        accounted = rate["scored"] + rate["not_applicable"] + rate["not_needed"] == rate["scheduled"]
        if rate["not_needed"] and accounted:
            return rate["cut_before_answer"] > 0
        return rate["bounds"][0] != rate["bounds"][1] and rate["not_applicable"] < rate["scheduled"]

    def mean_score(self) -> str:
        return "-" if self.rate["mean_score"] is None else f"{self.rate['mean_score']:.3f}"

    def passed(self) -> str:
        rate = self.rate
        return f"{rate['scored']:,} scored" if self.by_score else f"{rate['passed']:,} of {rate['scored']:,}"


def summary_tables(summary: Summary) -> list[Table]:
    """What the terminal and Markdown show."""
    tables = [
        *ranking_tables(summary),
        with_costs(rates_table(summary), summary),
        units_table(summary),
        *wording.breakdowns(summary),
    ]
    return [table for table in tables if table.rows]


def rates_table(summary: Summary) -> Table:
    """A row for each variant and scorer."""
    rows = [
        _Row(name, scorer, rate, bool(summary["scorers"][scorer]["score_range"]))
        for name, variant in summary["variants"].items()
        for scorer, rate in variant["scorers"].items()
    ]
    several, all_by_score = len(summary["scorers"]) > 1, all(row.by_score for row in rows)

    def columns() -> Iterator[tuple[str, Callable[[_Row], str]]]:
        yield "variant", lambda row: row.variant
        if several:
            yield "scorer", lambda row: row.scorer
        if all_by_score:
            yield "scored", lambda row: f"{row.rate['scored']:,}"
            yield "mean score", _Row.mean_score
        else:
            yield "passed", _Row.passed
        yield "of range" if all_by_score else "rate", lambda row: percent(row.rate["mean"])
        yield "95% interval", lambda row: span(row.rate["mean_interval"])
        if any(row.in_doubt for row in rows):
            yield (
                "bounds",
                lambda row: span(row.rate["bounds"] if row.rate["scored"] or row.in_doubt else None),
            )
        if not all_by_score and any(row.rate["mean_score"] is not None for row in rows):
            yield "mean score", _Row.mean_score
        if any(row.rate["not_applicable"] for row in rows):
            yield "not applicable", lambda row: f"{row.rate['not_applicable']:,}"

    cells = dict(columns())
    return Table(
        "By variant", list(cells), [[cell(row) for cell in cells.values()] for row in rows], 1 + several
    )


def units_table(summary: Summary) -> Table:
    """Where the units stand. It has no rows if each has a score, or was not needed."""
    variants = summary["variants"].values()
    unscored = {
        "errors": [v["errors"] for v in variants],
        "deferred": [v["deferred"] - v["not_needed"] for v in variants],
        "uncommitted": [v["intent_without_commit"] for v in variants],
        "pending": [v["pending"] for v in variants],
    }
    if not any(map(any, unscored.values())):
        return Table("Units", [], [])
    unscored["not needed"] = [v["not_needed"] for v in variants]
    unscored["not applicable"] = [v["not_applicable"] for v in variants]
    columns = {"scheduled": [v["scheduled"] for v in variants], "scored": [v["scored"] for v in variants]}
    columns |= {name: counts for name, counts in unscored.items() if any(counts)}
    rows = [
        [name, *(f"{counts[at]:,}" for counts in columns.values())]
        for at, name in enumerate(summary["variants"])
    ]
    return Table("Units", ["variant", *columns], rows)
