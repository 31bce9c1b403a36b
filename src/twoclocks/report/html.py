"""The one-file HTML report. Everything but the case browser is drawn here, and needs no script."""

import json
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np
from markupsafe import Markup

from twoclocks.report import wording
from twoclocks.report.page import asset, render_page
from twoclocks.report.spool import Spool, Unit, as_text, clipped
from twoclocks.report.timeline import JUDGE, KINDS, PREFLIGHT, SLOTS, Run, read_runs
from twoclocks.results.fields import Summary
from twoclocks.text import printable

PAGE_TEXT_CHARACTERS = 16_000_000
SHORTEST_CLIP = 120
RUNS_PLOTTED = 40


def write_html(spool: Spool, file: TextIO) -> None:
    summary, runs = spool.summary, read_runs(spool)
    ends = [abs(end) for c in summary["comparisons"] for end in c["interval"] or []]
    page = render_page(
        asset("sweep.html"),
        script=asset("cases.js"),
        summary=summary,
        words=wording,
        shares=_shares(summary),
        reach=next(step for step in (0.02, 0.05, 0.1, 0.2, 0.5, 1) if step >= max(ends, default=1)),
        runs=list(runs.values())[-RUNS_PLOTTED:],
        fates={kind: _fate_label(kind) for kind in KINDS},
        slots=SLOTS,
        spend=_spend(summary, list(runs.values())),
        cases=_cases(spool, runs),
    )
    file.writelines(page)


def _fate_label(kind: str) -> str:
    label = kind.removeprefix("judge-").replace("lost", "with no outcome")
    return f"{label} (judge)" if kind.startswith("judge-") else label


def _shares(summary: Summary) -> dict[str, dict[str, int]]:
    """Each variant's scheduled units, by outcome."""
    return {
        name: {
            **(
                {"scored": v["scored"]}
                if summary["score_range"]
                else {"passed": v["passed"], "wrong": v["scored"] - v["passed"]}
            ),
            "error": v["errors"],
            "deferred": v["deferred"] - v["not_needed"],
            "decided": v["not_needed"],
            "uncommitted": v["intent_without_commit"],
            "pending": v["pending"],
        }
        for name, v in summary["variants"].items()
    }


def _spend(summary: Summary, runs: list[Run]) -> wording.Table:
    """Variants that a revision dropped still cost something, so they keep their column."""
    spenders = (name for run in runs for name in run.calls + run.tokens)
    names = list(dict.fromkeys([*summary["variants"], *spenders]))

    def cells(some: list[Run]) -> list[str]:
        spent = [(sum(r.tokens[name] for r in some), sum(r.calls[name] for r in some)) for name in names]
        spent.append((sum(tokens for tokens, _ in spent), sum(calls for _, calls in spent)))
        return [f"{tokens:,} ({calls:,})" for tokens, calls in spent]

    rows = [[f"Run {run.number}", *cells([run])] for run in runs] + [["All runs", *cells(runs)]]
    titles = {JUDGE: "judge", PREFLIGHT: "preflight"}
    return wording.Table(
        "Tokens (calls)", ["run", *(titles.get(name, name) for name in names), "total"], rows
    )


def _text_limit(spool: Spool) -> int:
    """The greatest length to which texts can be clipped and still fit the page. Most sweeps lose nothing."""
    texts = spool.query(
        """SELECT length(coalesce(output, '')), length(coalesce(thinking, '')), length(coalesce(message, '')),
        length(coalesce(extracted, '')) + length(coalesce(detail, ''))
        FROM records WHERE state IN ('terminal', 'answer', 'deferred')
        UNION ALL SELECT length(coalesce("case", '')), length(coalesce(expected, '')), 0, 0
        FROM records WHERE state = 'scheduled' GROUP BY case_id"""
    )
    lengths = np.fromiter((length for row in texts for length in row if length), int)
    limit = PAGE_TEXT_CHARACTERS
    while limit > SHORTEST_CLIP and np.minimum(lengths, limit).sum() > PAGE_TEXT_CHARACTERS:
        limit = limit * 4 // 5
    return limit


def _cases(spool: Spool, runs: dict[str, Run]) -> Iterator[Markup]:
    """Each case as JSON that cannot end its script element. cases.js reads it."""
    limit, places = _text_limit(spool), {name: n for n, name in enumerate(spool.summary["variants"])}

    def shown(text: str | None) -> str | None:
        return text and printable(clipped(text, limit).replace("\r\n", "\n"))

    def describe(unit: Unit) -> dict[str, Any]:
        facts: dict[str, Any] = {
            name: shown(unit.latest(name)) for name in ("output", "thinking", "extracted", "served_model")
        }
        facts |= {
            "outcome": unit.outcome,
            "reason": unit.last["reason"],
            "message": shown(unit.last["message"]),
            "detail": shown(unit.last["detail"] and as_text(json.loads(unit.last["detail"]))),
        }
        score = unit.last["score"]
        history = [
            [
                *(r[name] for name in ("at", "state", "attempt", "reason", "tokens", "latency_s")),
                runs[r["run"]].number if r["run"] in runs else None,
                None if r is unit.last else shown(r["message"]),
            ]
            for r in unit.history
        ]
        facts["score"] = None if score is None else f"{score:.3g}"
        facts["value"] = score if spool.summary["score_range"] else None
        known = {name: value for name, value in facts.items() if value is not None}
        return {**known, "history": history} | ({"truncated": True} if unit.latest("truncated") else {})

    for units in spool.cases():
        case: dict[str, Any] = {}
        for unit in units:
            case = case or {
                "id": printable(unit.scheduled["case_id"]),
                "fields": [
                    [printable(name), shown(as_text(value))]
                    for name, value in json.loads(unit.scheduled["case"] or "{}").items()
                    if name not in ("id", "expected", "tags")
                ],
                "expected": [shown(value) for value in unit.listed("expected")],
                "tags": [printable(tag) for tag in unit.listed("tags")],
                "variants": [[] for _ in places],
            }
            case["variants"][places[unit.scheduled["variant"]]].append(describe(unit))
        yield Markup(json.dumps(case, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"))
