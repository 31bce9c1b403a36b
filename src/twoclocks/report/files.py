"""Writing a sweep's reports to files."""

from collections.abc import Mapping
from pathlib import Path

from twoclocks.errors import BadInput
from twoclocks.ledger.files import LogFiles
from twoclocks.report import markdown
from twoclocks.report.exports import write_csv, write_junit
from twoclocks.report.html import write_html
from twoclocks.report.units import UnitTexts
from twoclocks.results.summary_types import Summary
from twoclocks.results.table import SweepTable, read_table

_WRITERS = {"html": write_html, "junit": write_junit, "csv": write_csv}


def write_reports(
    files: LogFiles, summary: Summary, paths: Mapping[str, Path], table: SweepTable | None = None
) -> None:
    """Write a file for each format (`html`, `junit`, `markdown` or `csv`). All show the moment of the summary.

    Give the `table` that the summary was made from, if it is at hand.
    """
    again = f"The results are in the ledger: correct that and run `twoclocks summary {summary['sweep']}`."
    texts = UnitTexts(table or read_table(files, summary["commit"])) if paths.keys() & _WRITERS else None
    for name, path in paths.items():
        try:
            with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                if texts and name in _WRITERS:
                    _WRITERS[name](texts, summary, file)
                else:
                    file.write(markdown.render(summary))
        except OSError as error:
            raise BadInput(f"Cannot write {path}: {error.strerror}. {again}") from error
