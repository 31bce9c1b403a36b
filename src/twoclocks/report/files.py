"""Writing a sweep's reports to files."""

import contextlib
import sqlite3
from collections.abc import Mapping
from pathlib import Path

from twoclocks.errors import BadInput
from twoclocks.ledger.files import LogFiles
from twoclocks.report import markdown
from twoclocks.report.exports import write_csv, write_junit
from twoclocks.report.html import write_html
from twoclocks.report.spool import spooled
from twoclocks.results.fields import Summary

_WRITERS = {"html": write_html, "junit": write_junit, "csv": write_csv}


def write_reports(files: LogFiles, summary: Summary, paths: Mapping[str, Path]) -> None:
    """`paths` is by format: `html`, `junit`, `markdown` or `csv`. All show the moment of the summary."""
    again = f"The results are in the ledger: correct that and run `twoclocks summary {summary['sweep']}`."
    try:
        with spooled(files, summary) if paths.keys() & _WRITERS else contextlib.nullcontext() as spool:
            for name, path in paths.items():
                try:
                    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                        if spool and name in _WRITERS:
                            _WRITERS[name](spool, file)
                        else:
                            file.write(markdown.render(summary))
                except OSError as error:
                    raise BadInput(f"Cannot write {path}: {error.strerror}. {again}") from error
    except sqlite3.OperationalError as error:
        raise BadInput(
            f"Cannot sort the records in the temporary folder (TMPDIR): {error}. {again}"
        ) from error
