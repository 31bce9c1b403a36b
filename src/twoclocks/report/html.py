"""The HTML report. Everything but the case browser is drawn here, and needs no script."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np
import pandas as pd

from twoclocks.ledger.sweeps import State
from twoclocks.report import wording
from twoclocks.report.cases import Cases
from twoclocks.report.costs import cost_notes, costs_table
from twoclocks.report.labels import label_lines, label_tables
from twoclocks.report.page import asset, render_page
from twoclocks.report.page_calls import page_calls
from twoclocks.report.ranking import cost_plot, race_finding, ranking_tables
from twoclocks.report.rate_tables import rates_table
from twoclocks.report.setup import read_setup
from twoclocks.report.timeline import JUDGE, KINDS, PREFLIGHT, SLOTS, Timeline
from twoclocks.report.units import UnitTexts
from twoclocks.results.summary_types import Summary
from twoclocks.results.table import tally
from twoclocks.text import percent, span

PAGE_TEXT_CHARACTERS = 16_000_000
SHORTEST_CLIP = 120
RUNS_PLOTTED = 40
_SHARES = (
    "scored",
    "passed",
    "wrong",
    "cut_off",
    "not_applicable",
    "error",
    "deferred",
    "decided",
    "uncommitted",
    "pending",
)


def write_html(texts: UnitTexts, summary: Summary, file: TextIO) -> None:
    """The report as one file, which holds every case."""
    cases = Cases(texts, summary)
    held = {"cases": cases.described(texts.units, _text_limit(texts)), "calls": page_calls(texts)}
    file.writelines(render_report(cases, script=asset("case.js") + asset("cases.js"), held=held))


def render_report(cases: Cases, *, held: dict[str, Any] | None = None, **shell: Any) -> Iterator[str]:
    """The page. Unless it has `held` cases and calls, it asks its server for them. `shell` is for `render_page`."""
    texts, summary, runs = cases.texts, cases.summary, cases.runs
    ends = [abs(end) for c in summary["comparisons"] for end in (*(c["interval"] or []), *c["bounds"])]
    return render_page(
        asset("sweep.html"),
        **shell,
        setup=read_setup(texts.table.plan),
        summary=summary,
        words=wording,
        percent=percent,
        span=span,
        shares={name: _shares(texts.units, summary, name) for name in summary["variants"]},
        reach=next(step for step in (0.02, 0.05, 0.1, 0.2, 0.5, 1) if step >= max(ends, default=1)),
        race=race_finding(summary),
        rankings=ranking_tables(summary),
        plot=cost_plot(summary),
        runs=list(runs.values())[-RUNS_PLOTTED:],
        fates={kind: _fate_label(kind) for kind in KINDS},
        slots=SLOTS,
        rates=rates_table(summary),
        costs=costs_table(summary),
        cost_notes=cost_notes(summary, judges=False),
        label_lines=label_lines(summary),
        label_tables=label_tables(summary),
        spend=_spend(summary, list(runs.values())),
        controls=cases.controls(),
        held=held,
    )


def _fate_label(kind: str) -> str:
    label = kind.removeprefix("judge-").replace("lost", "with no outcome")
    return f"{label} (judge)" if kind.startswith("judge-") else label


def _shares(units: pd.DataFrame, summary: Summary, variant: str) -> dict[str, int]:
    """A variant's units by outcome. An edit can undo a verdict, and its `decided` units are then only deferred."""
    counts = Counter(tally(units["outcome"][units["variant"] == variant]))
    if summary["score_range"]:
        counts["scored"] = counts.pop("passed", 0) + counts.pop("wrong", 0)
    if not summary["variants"][variant]["not_needed"]:
        counts["deferred"] += counts.pop("decided", 0)
    return {outcome: counts[outcome] for outcome in _SHARES}


def _spend(summary: Summary, runs: list[Timeline]) -> wording.Table:
    """Tokens and calls by run. A variant that a revision dropped still cost something, so it keeps its column."""
    spenders = (name for run in runs for name in run.calls + run.tokens)
    names = list(dict.fromkeys([*summary["variants"], *spenders]))

    def cells(some: list[Timeline]) -> list[str]:
        spent = [(sum(r.tokens[name] for r in some), sum(r.calls[name] for r in some)) for name in names]
        spent.append((sum(tokens for tokens, _ in spent), sum(calls for _, calls in spent)))
        return [f"{tokens:,} ({calls:,})" for tokens, calls in spent]

    rows = [[f"Run {run.number}", *cells([run])] for run in runs] + [["All runs", *cells(runs)]]
    titles = {JUDGE: "judge", PREFLIGHT: "preflight"}
    return wording.Table(
        "Tokens charged (calls)", ["run", *(titles.get(name, name) for name in names), "total"], rows
    )


def _text_limit(texts: UnitTexts) -> int:
    """The greatest length to which texts can be clipped and still fit the page. Most sweeps lose nothing."""
    cases = texts.lengths.loc[texts.units.drop_duplicates("case_number")["scheduled_record"]]
    moves = texts.lengths.loc[texts.table.of(State.ANSWER, State.TERMINAL, State.DEFERRED, State.SCORE).index]
    lengths = np.concatenate([cases, moves])
    lengths = lengths[lengths > 0].astype(int)
    limit = PAGE_TEXT_CHARACTERS
    while limit > SHORTEST_CLIP and np.minimum(lengths, limit).sum() > PAGE_TEXT_CHARACTERS:
        limit = limit * 4 // 5
    return limit
