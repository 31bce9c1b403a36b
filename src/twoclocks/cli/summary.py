"""`twoclocks summary`, and the report and gate flags that `twoclocks sweep` shares."""

import argparse
import os
import re
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

from twoclocks.cli.output import emit, emit_json
from twoclocks.cli.overwrite import check_output_file
from twoclocks.errors import BadInput

if TYPE_CHECKING:
    from twoclocks.ledger.files import LogFiles
    from twoclocks.results.summary import Summary

_FORMATS = {
    "html": "write a one-file report with plots and a case browser",
    "junit": "write JUnit XML, with a test for each unit",
    "markdown": "write the summary as Markdown",
    "csv": "write a row for each unit",
}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the sweep, as `twoclocks list` names it")
    report_arguments(parser)


def run(args: argparse.Namespace) -> int:
    check_report_arguments(args)

    from twoclocks.ledger.store import open_store
    from twoclocks.ledger.sweeps import existing_sweep
    from twoclocks.results.summary import summarize

    files = existing_sweep(open_store(args.ledger), args.name)
    return report(files, summarize(files), args)


def report_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reports and gates")
    for name, purpose in _FORMATS.items():
        group.add_argument(f"--{name}", metavar="FILE", help=purpose)
    group.add_argument(
        "--min-pass-rate",
        metavar="RATE",
        help="exit 1 unless each candidate, or the only variant, surely reaches this rate or mean score (0.8 or 80%%)",
    )
    group.add_argument(
        "--fail-if-worse",
        action="store_true",
        help="exit 1 if a candidate is worse than the baseline, or unscored units could make it so",
    )


def check_report_arguments(args: argparse.Namespace, variants: int | None = None) -> None:
    """Refuse what would fail after the work is done. Give the number of `variants` where it is known."""
    _rate(args.min_pass_rate)
    if args.fail_if_worse and variants == 1:
        raise BadInput("--fail-if-worse needs a baseline and a candidate. For one, use --min-pass-rate.")
    taken: dict[str, str] = {}
    for name, path in _paths(args).items():
        check_output_file(f"--{name}", path)
        if (other := taken.setdefault(os.path.realpath(path), name)) != name:
            raise BadInput(f"--{other} and --{name} both name {path}. Give each its own file.")


def report(files: "LogFiles", summary: "Summary", args: argparse.Namespace) -> int:
    """Write the files that were asked for, print the summary, and give the exit status."""
    from twoclocks.report.text import render
    from twoclocks.results.gates import gated, gated_status

    check_report_arguments(args, len(summary["variants"]))
    summary = gated(summary, min_pass_rate=_rate(args.min_pass_rate), fail_if_worse=args.fail_if_worse)
    if paths := _paths(args):
        from twoclocks.report.files import write_reports

        write_reports(files, summary, paths)
    if args.json:
        emit_json(dict(summary))
    else:
        emit(render(summary))
    return gated_status(summary)


def _paths(args: argparse.Namespace) -> dict[str, Path]:
    given = {name: getattr(args, name) for name in _FORMATS}
    return {name: Path(os.path.expanduser(path)) for name, path in given.items() if path is not None}


def _rate(typed: str | None) -> float | None:
    if typed is None:
        return None
    found = re.fullmatch(r"([0-9]*\.?[0-9]+) ?(%?)", typed.strip()[:40])
    if not found or (rate := Decimal(found[1]) / (100 if found[2] else 1)) > 1:
        raise BadInput(f"--min-pass-rate takes a share from 0 to 1, like 0.8 or 80%, not {typed[:40]!r}.")
    if not rate:
        raise BadInput("--min-pass-rate 0 could never fail. Give a rate above 0, or leave the flag out.")
    return float(rate)
