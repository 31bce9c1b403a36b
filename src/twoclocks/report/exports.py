"""One row or test case for every scheduled unit, as CSV or JUnit XML."""

import csv
import json
import re
from typing import Any, TextIO
from xml.sax.saxutils import escape, quoteattr

from twoclocks.durations import format_time
from twoclocks.ledger.sweeps import State
from twoclocks.report import wording
from twoclocks.report.spool import Spool, Unit, as_text, clipped
from twoclocks.results.fields import Summary
from twoclocks.text import printable

JUNIT_TEXT_CHARACTERS = 2000

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def write_csv(spool: Spool, file: TextIO) -> None:
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    for number, unit in enumerate(spool.units()):
        row = _row(unit)
        if not number:
            file.write(",".join(row) + "\r\n")
        writer.writerow(map(_cell, row.values()))


def _row(unit: Unit) -> dict[str, Any]:
    last, expected = unit.last, unit.listed("expected")
    fields = json.loads(unit.scheduled["case"] or "{}")
    return {
        **{name: unit.scheduled[name] for name in ("case_id", "variant", "repeat")},
        "outcome": unit.outcome,
        "passed": None if last["passed"] is None else bool(last["passed"]),
        **{name: last[name] for name in ("score", "reason", "message")},
        "input": as_text(fields.get("input", fields)),
        "expected": as_text(expected) if len(expected) > 1 else "".join(expected),
        **{name: unit.latest(name) for name in ("extracted", "output", "served_model", "latency_s")},
        "truncated": bool(unit.latest("truncated")),
        "calls": unit.records(State.INTENT),
        "tokens": unit.tokens,
        "tags": ", ".join(unit.listed("tags")),
        "key": unit.scheduled["key"],
        "judge_calls": unit.records(State.CALL),
        "found": None if last["found"] is None else bool(last["found"]),
        "detail": last["detail"] and as_text(json.loads(last["detail"])),
        "answered_at": None if last["output"] is None else format_time(last["answered_at"] or last["at"]),
    }


def _cell(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula. NUL ends a cell for pandas."""
    if not isinstance(value, str):
        return value
    mark = "'" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else ""
    return mark + value.replace("\0", "\\x00")


def write_junit(spool: Spool, file: TextIO) -> None:
    summary = spool.summary
    checks = _sweep_checks(summary)
    suites = {
        name: {
            "tests": v["scheduled"],
            "failures": v["scored"] - v["passed"],
            "errors": v["errors"],
            "skipped": v["scheduled"] - v["terminal"],
        }
        for name, v in summary["variants"].items()
    }
    kinds = [kind for _, kind, _ in checks]
    own = {"tests": len(kinds), "failures": kinds.count("failure"), "errors": kinds.count("error")}
    own["skipped"] = kinds.count("skipped")
    totals = {kind: sum(suite[kind] for suite in (own, *suites.values())) for kind in own}
    file.write(
        f'<?xml version="1.0" encoding="utf-8"?>\n<{_tag("testsuites", name=summary["sweep"], **totals)}>\n'
    )
    if checks:
        file.write(f"<{_tag('testsuite', name=summary['sweep'], **own)}>\n")
        file.writelines(_test(summary["sweep"], name, kind, message) for name, kind, message in checks)
        file.write("</testsuite>\n")
    for variant, counts in suites.items():
        suite = f"{summary['sweep']}.{variant}"
        file.write(f"<{_tag('testsuite', name=suite, **counts)}>\n")
        file.writelines(_unit_test(suite, unit, summary["repeats"]) for unit in spool.units(variant))
        file.writelines(f"<system-out>{escape(line)}</system-out>\n" for line in wording.old_answers(summary))
        file.write("</testsuite>\n")
    file.write("</testsuites>\n")


def _sweep_checks(summary: Summary) -> list[tuple[str, str | None, str]]:
    """Skipped units alone would leave an unfinished sweep green, so being unfinished is an error."""
    kinds = {"passed": None, "failed": "failure", "open": "skipped"}
    checks = [
        (f"{check['gate']}: {check['variant']}", kinds[check["status"]], check["message"])
        for check in (summary["gate"]["checks"] if "gate" in summary else [])
    ]
    return checks if summary["complete"] else [("complete", "error", wording.headline(summary)), *checks]


def _unit_test(suite: str, unit: Unit, repeats: int) -> str:
    last = unit.last
    name = unit.scheduled["case_id"] + (f" #{unit.scheduled['repeat']}" if repeats > 1 else "")
    kind = {"passed": None, "wrong": "failure", "error": "error"}.get(unit.outcome, "skipped")
    cut = "cut off at max_tokens" if last["truncated"] else None
    message = ": ".join(filter(None, dict.fromkeys([unit.outcome, cut, last["reason"], last["message"]])))
    shown = {"expected": " | ".join(unit.listed("expected")), "extracted": last["extracted"]}
    shown["output"] = last["output"]
    body = "\n".join(
        f"{what}: {clipped(text, JUNIT_TEXT_CHARACTERS)}" for what, text in shown.items() if text
    )
    return _test(suite, name, kind, message, body if kind != "skipped" else "", unit.latest("latency_s") or 0)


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
