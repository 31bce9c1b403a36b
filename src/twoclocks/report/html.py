"""The one-file HTML report. Everything but the case browser is drawn here, and needs no script."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import TextIO

import numpy as np
import pandas as pd
from markupsafe import Markup

from twoclocks.cases.values import as_text
from twoclocks.ledger.files import Row
from twoclocks.ledger.sweeps import State
from twoclocks.report import wording
from twoclocks.report.costs import cost_notes, costs_table
from twoclocks.report.labels import label_lines, label_tables
from twoclocks.report.page import asset, render_page
from twoclocks.report.page_calls import page_calls
from twoclocks.report.ranking import cost_plot, race_finding, ranking_tables
from twoclocks.report.rate_tables import rates_table
from twoclocks.report.timeline import JUDGE, KINDS, PREFLIGHT, SLOTS, Timeline, read_timelines
from twoclocks.report.units import UnitTexts, clipped, converted, listed
from twoclocks.results.score_columns import score_rows
from twoclocks.results.summary_types import Summary
from twoclocks.results.table import tally, to_list, to_rows
from twoclocks.text import percent, printable, span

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
_HISTORY = ["at", "state", "attempt", "reason", "tokens", "latency_s", "run", "message"]


def write_html(texts: UnitTexts, summary: Summary, file: TextIO) -> None:
    runs = read_timelines(texts.table)
    ends = [abs(end) for c in summary["comparisons"] for end in c["interval"] or []]
    page = render_page(
        asset("sweep.html"),
        script=asset("cases.js"),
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
        baselines=_baselines(summary),
        spend=_spend(summary, list(runs.values())),
        cases=_cases(texts, summary, runs),
        calls=page_calls(texts),
    )
    file.writelines(page)


def _baselines(summary: Summary) -> list[int]:
    """For each variant, the place of the one that it is compared with. A baseline has its own."""
    names, baselines = (
        list(summary["variants"]),
        {c["candidate"]: c["baseline"] for c in summary["comparisons"]},
    )
    return [names.index(baselines.get(name, name)) for name in names]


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
        "Tokens (calls)", ["run", *(titles.get(name, name) for name in names), "total"], rows
    )


def _text_limit(texts: UnitTexts) -> int:
    """The greatest length to which texts can be clipped and still fit the page. Most sweeps lose nothing."""
    cases = texts.lengths.loc[texts.units.drop_duplicates("case_id")["scheduled_record"]]
    moves = texts.lengths.loc[texts.table.of(State.ANSWER, State.TERMINAL, State.DEFERRED, State.SCORE).index]
    lengths = np.concatenate([cases, moves])
    lengths = lengths[lengths > 0].astype(int)
    limit = PAGE_TEXT_CHARACTERS
    while limit > SHORTEST_CLIP and np.minimum(lengths, limit).sum() > PAGE_TEXT_CHARACTERS:
        limit = limit * 4 // 5
    return limit


def _cases(texts: UnitTexts, summary: Summary, runs: dict[str, Timeline]) -> Iterator[Markup]:
    """Each case as JSON that cannot end its script element. cases.js reads it."""
    limit, records = _text_limit(texts), texts.table.records
    # A variant's own calls are shown with their messages, so only one that failed is listed here.
    own_call = records["purpose"] == "case"
    listed_here = ~records["state"].isin([State.SCHEDULED, State.SCORE]) & ~(
        own_call & records["reason"].isna()
    )
    records = records.loc[listed_here, ["unit", *_HISTORY]]
    records["state"] = records["state"].cat.add_categories("own_reply").mask(own_call, "own_reply")
    records["run"] = converted(records["run"], {name: run.number for name, run in runs.items()}.get)
    records["message"] = records["message"].mask(records.index.isin(texts.units.index))

    def shown(text: str) -> str:
        return printable(clipped(text, limit).replace("\r\n", "\n"))

    def later_scores(scores: dict[str, Row]) -> list[list[str | None]]:
        """The name, outcome, score and message of each scorer after the first."""
        return [
            [
                name,
                "scored"
                if summary["scorers"][name]["score_range"] and row["outcome"] in ("passed", "wrong")
                else row["outcome"],
                None if row["score"] is None else f"{row['score']:.3g}",
                shown(": ".join(filter(None, (row["reason"], row["message"])))),
            ]
            for name, row in list(scores.items())[1:]
        ]

    def described(units: pd.DataFrame) -> Iterator[tuple[Row, Row]]:
        """Each unit's case, and what the page says of the unit."""
        own, histories = records[records["unit"].isin(units["unit"])], defaultdict(list)
        own["message"] = converted(own["message"], shown)
        for unit, *record in zip(*(to_list(own[name]) for name in own), strict=True):
            histories[unit].append(record)
        by_score = bool(summary["score_range"]) & ~units["pass_decides"].fillna(False)
        facts = {
            name: converted(units[name], shown)
            for name in ("output", "thinking", "stderr", "extracted", "served_model")
        }
        facts |= {
            "number": units["unit"],
            "outcome": units["outcome"],
            "reason": units["reason"],
            "message": converted(units["message"], shown),
            "detail": converted(units["detail"], lambda detail: shown(as_text(json.loads(detail)))),
            "score": converted(units["score"], "{:.3g}".format),
            "value": units["score"].where(by_score),
            "passed": units["passed"].where(units["outcome"] == "cut_off"),
            "history": converted(units["unit"], histories.__getitem__),
            "truncated": units["truncated"].where(units["truncated"].fillna(False)),
        }
        if texts.scores:
            facts["scores"] = pd.Series(
                list(map(later_scores, score_rows(texts.scores, units.index))), units.index
            )
        known = ({n: v for n, v in row.items() if v is not None} for row in to_rows(pd.DataFrame(facts)))
        return zip(to_rows(units[["case_id", "variant", "case", "expected", "tags"]]), known, strict=True)

    pairs = (pair for part in texts.parts(texts.units) for pair in described(part))
    for case_id, group in groupby(pairs, lambda pair: pair[0]["case_id"]):
        variants: dict[str, list[Row]] = {name: [] for name in summary["variants"]}
        for row, unit in group:
            variants[row["variant"]].append(unit)
        case = {
            "id": printable(case_id),
            "fields": [
                [printable(name), shown(as_text(value))]
                for name, value in json.loads(row["case"]).items()
                if name not in ("id", "expected", "tags")
            ],
            "expected": list(map(shown, listed(row["expected"]))),
            "tags": list(map(printable, listed(row["tags"]))),
            "variants": list(variants.values()),
        }
        yield Markup(json.dumps(case, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"))
