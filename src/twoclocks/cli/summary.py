"""`twoclocks summary`, and the report and gate flags that `twoclocks sweep` shares."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twoclocks.cli.options import margin_argument
from twoclocks.cli.output import emit, emit_json
from twoclocks.cli.overwrite import check_output_file
from twoclocks.errors import BadInput
from twoclocks.margins import parse_margin
from twoclocks.results.gate_settings import NOT_WORSE, check_gates, rate, read_gates

if TYPE_CHECKING:
    from twoclocks.ledger.files import LogFiles
    from twoclocks.results.summary import Summary
    from twoclocks.results.table import SweepTable
    from twoclocks.sweep.spec import SweepSpec

_FORMATS = {
    "html": "write a one-file report with plots and a case browser",
    "junit": "write JUnit XML, with a test for each unit",
    "markdown": "write the summary as Markdown",
    "csv": "write a row for each unit",
}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the sweep, as `twoclocks list` names it")
    parser.add_argument(
        "--baseline", metavar="VARIANT", help="compare with this variant (default: the first)"
    )
    margin_argument(parser)
    parser.add_argument(
        "--labels", metavar="FILE", help="check the scorer against the sheet of `twoclocks label`"
    )
    parser.add_argument("--labels-for", metavar="SCORER", help="the scorer to check (default: the first)")
    report_arguments(parser)


def run(args: argparse.Namespace) -> int:
    check_report_arguments(args)
    margin = None if args.no_worse_than is None else parse_margin(args.no_worse_than, "--no-worse-than")
    _check_label_arguments(args)

    from twoclocks.ledger.store import open_store
    from twoclocks.ledger.sweeps import existing_sweep
    from twoclocks.results.labels import with_labels
    from twoclocks.results.summary import summarize_table
    from twoclocks.results.table import read_table

    files = existing_sweep(open_store(args.ledger), args.name)
    table = read_table(files)
    summary = summarize_table(table, baseline=args.baseline, margin=margin)
    if args.labels is not None:
        summary = with_labels(summary, files, Path(args.labels).expanduser(), args.labels_for)
    check_gate_names(args, summary)
    return report(files, summary, args, table)


def _check_label_arguments(args: argparse.Namespace) -> None:
    if args.labels is None:
        if args.labels_for is not None:
            raise BadInput("--labels-for needs --labels.")
    elif os.path.realpath(os.path.expanduser(args.labels)) in map(os.path.realpath, _paths(args).values()):
        raise BadInput(f"A report would replace the labels in {args.labels}. Give it another path.")


def report_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reports and gates")
    for name, purpose in _FORMATS.items():
        group.add_argument(f"--{name}", metavar="FILE", help=purpose)
    group.add_argument(
        "--min-pass-rate",
        action="append",
        metavar="RATE",
        help="exit 1 unless each candidate, or the only variant, surely reaches this rate or mean score (0.8 or 80%%)",
    )
    group.add_argument(
        "--fail-if-worse",
        action="store_true",
        help="exit 1 if a candidate is worse than the baseline by any scorer, or unscored units could make it so",
    )
    group.add_argument(
        "--gate",
        action="append",
        metavar="SCORER=RATE",
        help=f"either of those gates for one scorer, as in valid=100%% or valid={NOT_WORSE}; repeat it for more",
    )


def check_report_arguments(args: argparse.Namespace, variants: int | None = None) -> None:
    """Refuse what would fail after the work is done. Give the number of `variants` where it is known."""
    _gates(args)
    if args.fail_if_worse and variants == 1:
        raise BadInput("--fail-if-worse needs a baseline and a candidate. For one, use --min-pass-rate.")
    taken: dict[str, str] = {}
    for name, path in _paths(args).items():
        check_output_file(f"--{name}", path)
        if (other := taken.setdefault(os.path.realpath(path), name)) != name:
            raise BadInput(f"--{other} and --{name} both name {path}. Give each its own file.")


def check_gate_flags(args: argparse.Namespace, spec: "SweepSpec") -> None:
    """Refuse a gate on a scorer that the sweep does not have, before any call."""
    spec.check_gates(_gates(args)["gates"])


def check_gate_names(args: argparse.Namespace, summary: "Summary") -> None:
    """The same for results that are already there."""
    check_gates(_gates(args)["gates"], summary["scorers"], len(summary["variants"]))


def report(
    files: "LogFiles", summary: "Summary", args: argparse.Namespace, table: "SweepTable | None" = None
) -> int:
    """Write the files that were asked for, print the summary, and give the exit status."""
    from twoclocks.report.text import render
    from twoclocks.results.summary import gated_status

    check_report_arguments(args, len(summary["variants"]))
    summary = with_gates(summary, args)
    if paths := _paths(args):
        from twoclocks.report.files import write_reports

        write_reports(files, summary, paths, table)
    if args.json:
        emit_json(dict(summary))
    else:
        emit(render(summary))
    return gated_status(summary)


def with_gates(summary: "Summary", args: argparse.Namespace) -> "Summary":
    from twoclocks.results.gates import gated

    return gated(summary, **_gates(args))


def _paths(args: argparse.Namespace) -> dict[str, Path]:
    given = {name: getattr(args, name) for name in _FORMATS}
    return {name: Path(os.path.expanduser(path)) for name, path in given.items() if path is not None}


def _gates(args: argparse.Namespace) -> dict[str, Any]:
    """The gate flags, as `gated` takes them."""
    wanted: dict[str, list[str]] = {}
    for flag in args.gate or ():
        name, _, one = flag.rpartition("=")
        if not name:
            raise BadInput(f"--gate takes SCORER=RATE or SCORER={NOT_WORSE}, not {flag[:40]!r}.")
        wanted.setdefault(name, []).append(one)
    minimum, *others = {rate(given, "--min-pass-rate") for given in args.min_pass_rate or ()} or [None]
    if others:
        raise BadInput("--min-pass-rate is given two rates. Keep one.")
    return {"min_pass_rate": minimum, "fail_if_worse": args.fail_if_worse, "gates": read_gates(wanted)}
