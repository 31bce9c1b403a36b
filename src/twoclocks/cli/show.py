"""`twoclocks show`."""

import argparse
import json
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from twoclocks.cli.output import emit, emit_json
from twoclocks.durations import format_duration, format_time
from twoclocks.errors import Exit
from twoclocks.text import excerpt

if TYPE_CHECKING:
    from twoclocks.results.table import SweepTable

_LISTED = 30
_OPEN_STATES = {
    "scheduled": "pending",
    "intent": "intent without commit",
    "answer": "answered, not scored",
    "call": "judge called",
}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the sweep")
    parser.add_argument(
        "case", metavar="CASE", nargs="?", help="a case's id: show its every attempt and model call"
    )
    parser.add_argument(
        "--all", action="store_true", help=f"list every unscored unit, not the first {_LISTED}"
    )


def run(args: argparse.Namespace) -> int:
    from twoclocks.ledger.store import open_store
    from twoclocks.ledger.sweeps import existing_sweep
    from twoclocks.report.wording import headline, next_steps, old_answers
    from twoclocks.results.history import case_history, sweep_history
    from twoclocks.results.summary import summarize_table
    from twoclocks.results.table import read_table

    table = read_table(existing_sweep(open_store(args.ledger), args.name))
    summary = summarize_table(table)
    history = sweep_history(table) if args.case is None else case_history(table, args.case)
    if args.case is not None:
        _add_calls(table, history["units"], as_json=args.json)
    steps = next_steps(summary)
    if args.json:
        emit_json(
            {"sweep": args.name, "complete": summary["complete"], **history, "next": [c for _, c in steps]}
        )
        return Exit.DONE
    by_score = bool(summary["score_range"])
    lines = _sweep_lines(history, args.all) if args.case is None else _case_lines(history, by_score=by_score)
    commands = (f"{what}: {command}" for what, command in steps)
    emit("\n".join([*lines, "", headline(summary), *old_answers(summary), *commands]))
    return Exit.DONE


def _add_calls(table: "SweepTable", units: list[dict[str, Any]], *, as_json: bool) -> None:
    from twoclocks.sweep.transcripts import plain_requests, read_transcripts
    from twoclocks.transcript_json import call_json

    scheduled = [unit.pop("scheduled_record") for unit in units]
    calls = {planned.key: transcript.calls for planned, transcript in read_transcripts(table, scheduled)}
    requests = {} if as_json else plain_requests(table, scheduled)
    for unit, number in zip(units, table.records["unit"].loc[scheduled], strict=True):
        unit["calls"] = [call_json(call) if as_json else call for call in calls.get(unit["key"], ())]
        if not unit["calls"] and any(record["state"] == "intent" for record in unit["records"]):
            unit["calls"] = requests.get(number, [])  # It was sent, and got no answer.


def _sweep_lines(history: dict[str, Any], everything: bool) -> Iterator[str]:
    from twoclocks.ledger.sweeps import unit_name
    from twoclocks.tables import aligned

    judged = any(run["judge_calls"] for run in history["runs"])
    counted = ["calls", *["judge_calls"] * judged, "results", "deferrals"]
    table = [["run", "started", "lasted", *(name.replace("_", " ") for name in counted)]]
    for run in history["runs"]:
        lasted = format_duration(max(run["ended"] - run["started"], 0)) if run["ended"] else "no end recorded"
        table.append(
            [run["run"], format_time(run["started"]), lasted, *(f"{run[name]:,}" for name in counted)]
        )
    yield from aligned(table) if history["runs"] else ["No run has worked on it yet."]
    # Those with a call behind them say the most.
    unscored = sorted(
        history["unscored"], key=lambda unit: (not unit["attempt"], unit["state"] == "scheduled")
    )
    yield from ["", "Units with no score:"] if unscored else []
    for unit in unscored if everything else unscored[:_LISTED]:
        scorer = f" · {unit['scorer']}" if "scorer" in unit else ""
        yield f"  {unit_name(unit['case_id'], unit['variant'], unit['repeat'])}{scorer}: {_outcome(unit, 200)}"
    if not everything and len(unscored) > _LISTED:
        yield f"  and {len(unscored) - _LISTED:,} more, which --all lists"


def _case_lines(history: dict[str, Any], *, by_score: bool) -> Iterator[str]:
    from twoclocks.ledger.sweeps import unit_name
    from twoclocks.report.calls import described, totals

    for name, value in history["case"].items():
        yield _labelled(name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), "")
    yield _labelled("accepted answers", " | ".join(history["expected"]), "")
    for unit in history["units"]:
        dropped = "" if unit["current"] else f" (up to revision {unit['revision']})"
        yield f"\n{unit_name(unit['case_id'], unit['variant'], unit['repeat'])}{dropped}"
        yield from [] if unit["records"] else ["  pending"]
        for record in unit["records"]:
            if record.get("purpose") == "case" and "reason" not in record:
                continue  # It is among the calls below.
            if record["state"] == "score" and "scores" in unit:
                continue  # It is among the scores below.
            what = (
                f"attempt {record['attempt']}, in run {record['run']}"
                if record["state"] == "intent"
                else _outcome(record, 2000, by_score=by_score)
            )
            took = f" ({format_duration(record['latency_s'])})" if "latency_s" in record else ""
            what = f"{record['scorer']}: {what}" if "scorer" in record else what
            yield f"  {format_time(record['at'])}  {what}{took}{', truncated' if record.get('truncated') else ''}"
            yield from (
                _labelled(n, record[n], "    ")
                for n in ("thinking", "output", "extracted", "stderr")
                if n in record
            )
            if "detail" in record:
                yield _labelled(
                    "detail", json.dumps(json.loads(record["detail"]), ensure_ascii=False), "    "
                )
        for name, score in unit.get("scores", {}).items():
            measure = None if score["score"] is None else f"score {score['score']:g}"
            said = ", ".join(filter(None, (score["outcome"].replace("_", " "), measure, score["reason"])))
            yield f"  {name}: {said}{': ' + excerpt(score['message'], 2000) if score['message'] else ''}"
        yield from [f"  {totals(unit['calls'])}"] if unit["calls"] else []
        for heading, texts in described(unit["calls"]):
            yield f"    {heading}"
            yield from (_labelled(label, text, "      ") for label, text in texts)


def _labelled(label: str, text: str, indent: str) -> str:
    return f"{indent}{label}: {textwrap.indent(text, indent + '  ').lstrip(' ')}"


def _outcome(record: dict[str, Any], width: int, *, by_score: bool = False) -> str:
    from twoclocks.results.calls import fate

    if record["state"] in _OPEN_STATES:
        return _OPEN_STATES[record["state"]]
    if record["state"] == "reply":
        whose = "a model call" if record.get("purpose") == "case" else "judge's call"
        return f"{whose} {fate(record['state'], record.get('reason'))}"
    if record.get("outcome") == "cut_off":
        what = "cut off before an answer"
    elif record.get("applies") is False:
        what = "not applicable"
    elif by_score and "scorer" not in record and "score" in record and not record.get("pass_decides"):
        what = f"scored {record['score']:g}"
    elif record.get("passed") is not None:
        what = "passed" if record["passed"] else "wrong"
    else:
        what = f"{'deferred' if record['state'].endswith('deferred') else 'error'}, {record['reason']}"
    when = f", not before {format_time(record['not_before'])}" if record.get("not_before") else ""
    return f"{what}{when}: {excerpt(record.get('message') or '', width)}"
