"""The sheet that a person marks: a sample of answers, without the scorer's grades."""

import csv
import io
import json
import re
from pathlib import Path

import pandas as pd

from twoclocks.cases.values import as_text, variable
from twoclocks.errors import BadInput
from twoclocks.report.exports import expected_text, spreadsheet_cell
from twoclocks.report.units import clipped
from twoclocks.results.case_cells import beside_the_question
from twoclocks.results.label_sample import UNIT, Sample, answered_units, draw_sample, save_sample
from twoclocks.results.summary import summarize_table
from twoclocks.results.table import SweepTable

CELL_CHARACTERS = 30_000
"""Excel holds 32,767 in a cell, and spills the rest into the rows below."""
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_CONVERTED = re.compile(
    rf"true|false|#.*|'.*|(?=.*\d)([\d\s.,:/%$€£()+-]|e(?=[+-]?\d)|[ap]m?$|{_MONTH})+", re.IGNORECASE
)
"""What a spreadsheet may take for a number, a date or a constant, and then show and save as another text."""
_KEPT = re.compile(r"0|-?[1-9]\d{0,10}")
_LONGEST_CONVERTED = 40


def sheet_text(table: SweepTable, answered: pd.DataFrame, sample: Sample) -> str:
    """The sample as CSV. It starts with a byte-order mark, without which Excel misreads UTF-8."""
    by_unit = answered.reset_index(names="record").set_index(UNIT)
    units = by_unit.loc[[unit[:3] for unit in sample["units"]]].reset_index()
    cases = table.read(["case", "expected"], units["scheduled_record"])
    outputs = table.read(["output"], units["record"])["output"]
    spec, file = table.plan["spec"], io.StringIO()
    left_out, repeat = beside_the_question(spec), ["repeat"] * (spec.get("repeats", 1) > 1)
    columns = ["sample", "case_id", "variant", *repeat, "input", "expected", "output", "passed"]
    writer = csv.DictWriter(file, columns, extrasaction="ignore", quoting=csv.QUOTE_ALL)
    writer.writeheader()
    for unit, case, expected, output in zip(
        sample["units"], cases["case"], cases["expected"], outputs, strict=True
    ):
        row = dict(zip(UNIT, map(str, unit), strict=False)) | {"sample": sample["id"], "output": output}
        row |= {"input": _question(case, left_out), "expected": expected_text(expected)}
        writer.writerow({name: _as_text(text) for name, text in row.items()})
    return "\ufeff" + file.getvalue()


def _question(case: str, left_out: set[str]) -> str:
    """The input, and under it the case's other columns, such as the choices or a context."""
    cells = {name: as_text(cell) for name, cell in json.loads(case).items() if cell not in (None, "")}
    lines = [cells["input"]] if "input" in cells else []
    others = {
        name: text for name, text in cells.items() if variable(name) not in left_out and text not in lines
    }
    return "\n\n".join([*lines, *(f"{name}: {text}" for name, text in others.items())])


def _as_text(text: str) -> str:
    cell = spreadsheet_cell(clipped(text, CELL_CHARACTERS))
    converted = (
        len(text) <= _LONGEST_CONVERTED and _CONVERTED.fullmatch(text.strip()) and not _KEPT.fullmatch(text)
    )
    return f"'{cell}" if converted and cell == text else cell


def write_sheet(path: Path, text: str) -> None:
    """Write a new file. One that holds anything else may hold a person's work, so it is never replaced."""
    data = text.encode("utf-8", "backslashreplace")
    try:
        if path.is_file() and path.stat().st_size and path.read_bytes() != data:
            raise BadInput(f"{path} exists, and may hold labels. Give another path, or delete it first.")
        path.write_bytes(data)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}. Give another path.") from None


def write_sample(table: SweepTable, cases: int, seed: int, path: Path) -> Sample:
    """Draw a sample of a finished sweep, keep it in the ledger, and write its sheet."""
    if cases < 1:
        raise BadInput("A sample needs at least 1 case.")
    if path.suffix.lower() != ".csv":
        raise BadInput(f"The sheet is a CSV file, so {path.name} must end in .csv to be read back.")
    answered = answered_units(table)
    if answered.empty or not summarize_table(table)["complete"]:
        state = "has no answer" if answered.empty else "is unfinished"
        raise BadInput(
            f"{table.files.name} {state}, so a sample would not stand for all of it. Finish it first."
        )
    sample = draw_sample(answered, cases, seed)
    save_sample(table.files, sample)
    write_sheet(path, sheet_text(table, answered, sample))
    return sample
