"""`twoclocks compare`."""

import argparse

from twoclocks.cli.options import margin_argument
from twoclocks.cli.summary import check_gate_names, check_report_arguments, report, report_arguments
from twoclocks.margins import parse_margin


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("baseline", metavar="A", help="the baseline sweep")
    parser.add_argument("candidate", metavar="B", help="the sweep to compare with it")
    margin_argument(parser)
    report_arguments(parser)


def run(args: argparse.Namespace) -> int:
    check_report_arguments(args)
    margin = None if args.no_worse_than is None else parse_margin(args.no_worse_than, "--no-worse-than")

    from twoclocks.ledger.store import open_store
    from twoclocks.ledger.sweeps import existing_sweep
    from twoclocks.results.across import pair_sweeps

    store = open_store(args.ledger)
    pair = pair_sweeps(existing_sweep(store, args.baseline), existing_sweep(store, args.candidate))
    summary = pair.summary(margin)
    check_gate_names(args, summary)
    return report(pair.files, summary, args)
