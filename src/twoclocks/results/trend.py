"""A series of sweeps in the order in which they began, with what changed between neighbours."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import TypedDict

from twoclocks.errors import BadInput, LedgerDamaged, NoSuchSweep
from twoclocks.ledger.store import Store
from twoclocks.ledger.sweeps import sweep_files, sweep_names
from twoclocks.results.differences import Outline, differences, outline
from twoclocks.results.saved import saved_or_new_summary
from twoclocks.results.summary_types import Difference, ScorerRate, Summary, VariantSummary
from twoclocks.results.table import read_table

_NOT_WHOLE = {"unfinished", "stopped early", "units in doubt"}
_NOT_COMPARABLE = {"cases changed", "scorer changed", "after a gap"}


class TrendSweep(TypedDict):
    """`changes` are from the sweep before it."""

    sweep: str
    started_at: float
    complete: bool
    scheduled: int
    unfinished: int
    changes: list[Difference]
    variants: dict[str, VariantSummary]


class Point(ScorerRate):
    """It is `joined` if it and the point before it are whole results, on the same cases and by the same scorer."""

    sweep: str
    marks: list[str]
    joined: bool


class Series(TypedDict):
    variant: str
    scorer: str
    points: list[Point]


class Trend(TypedDict):
    sweeps: list[TrendSweep]
    series: list[Series]
    unreadable: dict[str, str]


def read_trend(store: Store, patterns: Sequence[str]) -> Trend:
    """The sweeps whose names match any of these patterns, as a shell would match files."""
    summaries, unreadable = _matching(store, patterns)
    trend = Trend(sweeps=[], series=[], unreadable=unreadable)
    points: dict[tuple[str, str], list[Point]] = {}
    before: Outline | None = None
    for summary in sorted(summaries, key=lambda summary: summary["started_at"]):
        now = outline(read_table(sweep_files(store, summary["sweep"]), summary["commit"]))
        changes = differences(before, now) if before else []
        trend["sweeps"].append(
            TrendSweep(
                sweep=summary["sweep"],
                started_at=summary["started_at"],
                complete=summary["complete"],
                scheduled=summary["scheduled"],
                unfinished=summary["unfinished"],
                changes=changes,
                variants=summary["variants"],
            )
        )
        for name, variant in summary["variants"].items():
            for scorer, rate in variant["scorers"].items():
                if rate["not_applicable"] == rate["scheduled"]:  # As for a pairwise scorer's baseline.
                    continue
                earlier = points.setdefault((name, scorer), [])
                marks, joined = _gaps(summary, rate), False
                if before and earlier:
                    follows = earlier[-1]["sweep"] == before.name
                    marks += _changed(changes, name, scorer) if follows else ["after a gap"]
                    joined = _NOT_COMPARABLE.isdisjoint(marks) and _NOT_WHOLE.isdisjoint(
                        marks + earlier[-1]["marks"]
                    )
                earlier.append(Point(**rate, sweep=summary["sweep"], marks=marks, joined=joined))
        before = now
    trend["series"] = [
        Series(variant=name, scorer=scorer, points=own) for (name, scorer), own in points.items()
    ]
    return trend


def _matching(store: Store, patterns: Sequence[str]) -> tuple[list[Summary], dict[str, str]]:
    names, summaries, unreadable = sweep_names(store), [], {}
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise BadInput(
                f"No sweep in {store.address} matches {pattern!r}. Put a pattern in quotes, as in 'nightly-*'."
            )
    for name in (name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)):
        try:
            summaries.append(saved_or_new_summary(sweep_files(store, name)))
        except NoSuchSweep:
            continue
        except LedgerDamaged as error:
            unreadable[name] = str(error)
    return summaries, unreadable


def _gaps(summary: Summary, rate: ScorerRate) -> list[str]:
    """Why the rate may not be that of all the sweep's cases."""
    if not summary["complete"]:
        return ["unfinished"]
    if rate["not_needed"]:
        return ["stopped early"]
    return ["units in doubt"] if rate["bounds"][0] != rate["bounds"][1] else []


def _changed(changes: list[Difference], variant: str, scorer: str) -> list[str]:
    """A part of a score, `SCORER.PART`, changes with its scorer."""
    own = {("cases", None), ("prices", None), ("scorer", scorer.partition(".")[0]), ("variant", variant)}
    return list(dict.fromkeys(f"{c['kind']} changed" for c in changes if (c["kind"], c["name"]) in own))
