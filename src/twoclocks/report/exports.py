"""One row or test case for every scheduled unit, as CSV or JUnit XML."""

import csv
import json
import re
from collections import Counter
from itertools import islice
from typing import Any, TextIO
from xml.sax.saxutils import escape, quoteattr

import pandas as pd

from twoclocks.cases.values import as_text, to_json
from twoclocks.durations import format_time
from twoclocks.ledger.files import Row
from twoclocks.report import wording
from twoclocks.report.costs import cost_properties
from twoclocks.report.labels import label_properties, unit_labels
from twoclocks.report.ranking import race_finding
from twoclocks.report.units import UnitTexts, clipped, converted, listed
from twoclocks.results.costs import UNIT_COLUMNS
from twoclocks.results.score_columns import score_columns
from twoclocks.results.summary_types import Summary
from twoclocks.results.table import to_rows
from twoclocks.text import printable

JUNIT_TEXT_CHARACTERS = 2000

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")
_CSV_COLUMNS = [
    *("case_id", "variant", "repeat", "outcome", "passed", "score", "reason", "message", "input", "expected"),
    *("extracted", "output", "served_model", "latency_s", "truncated", "calls", "tokens", "tags", "key"),
    *("judge_calls", "found", "detail", "answered_at"),
    *UNIT_COLUMNS,
]
_JUNIT_COLUMNS = [
    *("case_id", "repeat", "outcome", "truncated", "reason", "message", "expected", "extracted"),
    *("output", "latency_s"),
]
_JUNIT_KINDS = {"passed": None, "wrong": "failure", "error": "error", "cut_off": "error"}
"""What each outcome is to JUnit. Any other is skipped."""


def write_csv(texts: UnitTexts, summary: Summary, file: TextIO) -> None:
    labels, by_scorer = unit_labels(summary), score_columns(texts.scores, texts.units.index[:0]).columns
    csv.writer(file).writerow([*_CSV_COLUMNS, *map(spreadsheet_cell, by_scorer), *["label"] * bool(labels)])
    for units in texts.parts(texts.priced_units):
        has_output = units["output"].notna() & (units["output_record"] == units.index)
        cells = units.assign(
            input=converted(units["case"], _input),
            expected=converted(units["expected"], expected_text),
            tags=converted(units["tags"], lambda tags: ", ".join(listed(tags))),
            detail=converted(units["detail"], lambda detail: as_text(json.loads(detail))),
            truncated=units["truncated"].fillna(False),
            answered_at=converted(
                units["answered_at"].fillna(units["at"]).where(has_output) // 1, format_time
            ),
        )[_CSV_COLUMNS].join(score_columns(texts.scores, units.index))
        for name in cells.select_dtypes(exclude=["number", "boolean"]):
            cells[name] = converted(cells[name], spreadsheet_cell)
        if labels:
            cells["label"] = list(
                map(labels.get, zip(units["case_id"], units["variant"], units["repeat"], strict=True))
            )
        cells.to_csv(file, header=False, index=False, quoting=csv.QUOTE_ALL, lineterminator="\r\n")


def _input(case: str) -> str:
    fields = json.loads(case)
    return as_text(fields["input"]) if "input" in fields else to_json(fields)


def expected_text(stored: str) -> str:
    values = listed(stored)
    return as_text(values) if len(values) > 1 else "".join(values)


def spreadsheet_cell(value: str) -> str:
    """Text that a spreadsheet will not run as a formula, and with no NUL, which ends a cell for pandas."""
    mark = "'" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else ""
    return mark + value.replace("\0", "\\x00")


def write_junit(texts: UnitTexts, summary: Summary, file: TextIO) -> None:
    checks, units = _sweep_checks(summary), texts.priced_units.sort_values("variant", kind="stable")
    kinds, later = _kinds(units), dict(list(texts.scores.items())[1:])
    own = [kind for _, kind, _ in checks]
    totals = _counts([*own, *kinds, *(kind for scores in later.values() for kind in _kinds(scores))])
    file.write(
        f'<?xml version="1.0" encoding="utf-8"?>\n<{_tag("testsuites", name=summary["sweep"], **totals)}>\n'
    )
    if checks:
        file.write(f"<{_tag('testsuite', name=summary['sweep'], **_counts(own))}>\n")
        file.writelines(_test(summary["sweep"], name, kind, message) for name, kind, message in checks)
        file.write("</testsuite>\n")
    said = [*wording.caveats(summary), *map(printable, race_finding(summary))]
    rows = (row for part in texts.parts(units) for row in to_rows(part[_JUNIT_COLUMNS]))
    for variant in summary["variants"]:
        counts = _counts(list(kinds[units["variant"] == variant]))
        suite = f"{summary['sweep']}.{variant}"
        file.write(f"<{_tag('testsuite', name=suite, **counts)}>\n")
        file.write(
            _properties(cost_properties(summary["variants"][variant]) | label_properties(summary, variant))
        )
        file.writelines(_unit_test(suite, unit, summary["repeats"]) for unit in islice(rows, counts["tests"]))
        file.writelines(f"<system-out>{escape(line)}</system-out>\n" for line in said)
        file.write("</testsuite>\n")
        names = units.loc[units["variant"] == variant, ["case_id", "repeat"]]
        for scorer, scores in later.items():
            _write_scorer_suite(f"{suite}.{scorer}", names.join(scores), summary["repeats"], file)
    file.write("</testsuites>\n")


def _write_scorer_suite(suite: str, scores: pd.DataFrame, repeats: int, file: TextIO) -> None:
    """One variant under a scorer after the first. The answers themselves are in the variant's own suite."""
    file.write(f"<{_tag('testsuite', name=suite, **_counts(list(_kinds(scores))))}>\n")
    for row in to_rows(scores):
        message = ": ".join(filter(None, dict.fromkeys([row["outcome"], row["reason"], row["message"]])))
        file.write(
            _test(suite, _test_name(row, repeats), _JUNIT_KINDS.get(row["outcome"], "skipped"), message)
        )
    file.write("</testsuite>\n")


def _kinds(units: pd.DataFrame) -> "pd.Series[Any]":
    return converted(units["outcome"], lambda outcome: _JUNIT_KINDS.get(outcome, "skipped"))


def _test_name(unit: Row, repeats: int) -> str:
    return str(unit["case_id"]) + (f" #{unit['repeat']}" if repeats > 1 else "")


def _properties(values: dict[str, str]) -> str:
    tags = (f"<{_tag('property', name=name, value=value)}/>" for name, value in values.items())
    return f"<properties>{''.join(tags)}</properties>\n"


def _counts(kinds: list[str | None]) -> dict[str, int]:
    totals = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    return {"tests": len(kinds)} | {total: kinds.count(kind) for total, kind in totals.items()}


def _sweep_checks(summary: Summary) -> list[tuple[str, str | None, str]]:
    """A test for each gate, and an error if the sweep is unfinished, which skipped units alone would leave green."""
    kinds = {"passed": None, "failed": "failure", "open": "skipped"}
    several = len(summary["scorers"]) > 1
    gates = summary["gate"]["checks"] if "gate" in summary else []
    names = [f"{c['gate']}: {c['variant']}" + (f", {c['scorer']}" if several else "") for c in gates]
    times = Counter(names)
    checks = [
        (
            name + (f", {check.get('limit', 0) * 100:g}%" if times[name] > 1 else ""),
            kinds[check["status"]],
            check["message"],
        )
        for name, check in zip(names, gates, strict=True)
    ]
    return checks if summary["complete"] else [("complete", "error", wording.headline(summary)), *checks]


def _unit_test(suite: str, unit: Row, repeats: int) -> str:
    name = _test_name(unit, repeats)
    kind = _JUNIT_KINDS.get(unit["outcome"], "skipped")
    cut = "cut off at max_tokens" if unit["truncated"] and kind != "skipped" else None
    message = ": ".join(filter(None, dict.fromkeys([unit["outcome"], cut, unit["reason"], unit["message"]])))
    shown = {"expected": " | ".join(listed(unit["expected"])), "extracted": unit["extracted"]}
    shown["output"] = unit["output"]
    body = "\n".join(
        f"{what}: {clipped(text, JUNIT_TEXT_CHARACTERS)}" for what, text in shown.items() if text
    )
    return _test(suite, name, kind, message, body if kind != "skipped" else "", unit["latency_s"] or 0)


def _test(suite: str, name: str, kind: str | None, message: str, body: str = "", time_s: float = 0) -> str:
    test = _tag("testcase", classname=suite, name=name, time=f"{time_s:.3f}")
    if kind is None:
        return f"<{test}/>\n"
    detail = _tag(kind, message=clipped(message, JUNIT_TEXT_CHARACTERS))
    return f"<{test}><{detail}>{escape(printable(body))}</{kind}></testcase>\n"


def _tag(tag: str, **attributes: object) -> str:
    return " ".join(
        [tag, *(f"{name}={quoteattr(printable(str(value)))}" for name, value in attributes.items())]
    )
