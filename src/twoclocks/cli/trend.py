"""`twoclocks trend`."""

import argparse
from pathlib import Path

from twoclocks.cli.output import emit_result
from twoclocks.cli.overwrite import check_output_file
from twoclocks.errors import BadInput, Exit


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "patterns", metavar="PATTERN", nargs="+", help="a name, or a pattern such as 'nightly-*'"
    )
    parser.add_argument("--html", metavar="FILE", help="write a one-file page with the plots")


def run(args: argparse.Namespace) -> int:
    from twoclocks.ledger.store import open_store
    from twoclocks.report.trend import render_html, render_text
    from twoclocks.results.trend import read_trend

    if page := args.html and Path(args.html).expanduser():
        check_output_file("--html", page)
    trend = read_trend(open_store(args.ledger), args.patterns)
    if page:
        try:
            page.write_text("".join(render_html(trend)), "utf-8", "backslashreplace")
        except OSError as error:
            raise BadInput(f"Cannot write {page}: {error.strerror}.") from error
    emit_result(args.json, dict(trend), render_text(trend))
    return Exit.DONE
