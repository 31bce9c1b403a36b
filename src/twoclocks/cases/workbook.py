"""The rows of an .xlsx workbook, with each cell as the sheet shows it."""

import datetime
import re
import warnings
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import IO, Any

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import column_index_from_string

from twoclocks.cases.header import find_header
from twoclocks.cases.table import TOP_ROWS, FileOptions, Record, Row, table_rows
from twoclocks.cases.values import MAX_CELLS, TOO_WIDE, as_text, listed, variable
from twoclocks.errors import BadInput

MAX_SHEET_ROWS = 1_048_576
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]{1,3})([0-9]{1,7}):[A-Z]{1,3}([0-9]{1,7})"')


class _FormulaError(str):
    """What a failed formula leaves in its cell, such as `#N/A`."""


def sheet_rows(file: IO[bytes], name: str, options: FileOptions) -> Iterator[Row]:
    with warnings.catch_warnings(action="ignore"):
        reader = ExcelReader(file, read_only=True, data_only=True)
        reader.read()
        sheet = _chosen(reader.wb.worksheets, name, options)
        # openpyxl tells of merged cells only when it holds the whole workbook in memory.
        path = next(link.target for one, link in reader.parser.find_sheets() if one.name == sheet.title)
        merged = _MERGED.findall(reader.archive.read(path))
        for where, row in table_rows(_filled_down(_records(sheet, name), merged), options):
            for column, cell in row.items():
                if isinstance(cell, _FormulaError) and variable(column) in options.wanted:
                    raise BadInput(
                        f"{where}: the column {column!r} holds the error {cell}. "
                        "Correct its formula, or type an apostrophe before it to make it text."
                    )
            yield where, row


def _chosen(sheets: list[Any], name: str, options: FileOptions) -> Any:
    """With no `sheet` setting, the one visible sheet whose header names the wanted columns."""
    if options.sheet is None:
        visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        tops = {sheet: [cells for _, cells in islice(_records(sheet, name), TOP_ROWS)] for sheet in visible}
        filled = [sheet for sheet in visible if any(map(any, tops[sheet]))]
        named = [sheet for sheet in filled if find_header(tops[sheet], options.wanted)[1]]
        chosen = named or filled or visible[:1]
    else:
        title = options.sheet.strip().casefold()
        chosen = [sheet for sheet in sheets if sheet.title.strip().casefold() == title]
    if len(chosen) != 1:
        titles = listed(sheet.title for sheet in sheets)
        raise BadInput(f"{name} has the sheets {titles}. Name one with `sheet` under `cases`.")
    return chosen[0]


def _records(sheet: Any, name: str) -> Iterator[Record]:
    sheet.reset_dimensions()  # Some writers state a size that leaves rows out.
    width = total = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > MAX_SHEET_ROWS:
            raise BadInput(f"{name}: a sheet has at most {MAX_SHEET_ROWS:,} rows. Save it again.")
        width = max(width, len(row))
        if (total := total + (width if row else 0)) > MAX_CELLS:
            raise BadInput(f"{name}, row {number}: {TOO_WIDE}.")
        cells = ["" if cell.value is None else _cell_text(cell) for cell in row]
        yield f"{name}, row {number}", cells + [""] * (width - len(cells) if cells else 0)


def _filled_down(records: Iterator[Record], merged: list[tuple[bytes, bytes, bytes]]) -> Iterator[Record]:
    """A cell that is merged over several rows belongs to each of them that is not empty."""
    starts: dict[int, list[tuple[int, int]]] = {}
    for letters, first, bottom in merged:
        starts.setdefault(int(first), []).append(
            (column_index_from_string(letters.decode()) - 1, int(bottom))
        )
    above: dict[int, tuple[str, int]] = {}
    for number, (where, cells) in enumerate(records, 1):
        if any(cells):
            above = {column: (text, last) for column, (text, last) in above.items() if number <= last}
            for column, (text, _) in above.items():
                cells[column] = text
        for column, last in starts.get(number, ()):
            if column < len(cells):
                above[column] = cells[column], last
        yield where, cells


def _time_text(value: datetime.time | datetime.timedelta, shown: str) -> str:
    """A time or a duration with the parts that its format shows, and any other that is not zero."""
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if value.microseconds or value.days < 0:
        return str(value)
    hours, seconds = divmod(int(value.total_seconds()), 3600)
    half = ""
    if "am/pm" in shown:
        hours, half = hours % 12 or 12, " AM" if hours < 12 else " PM"
    parts = [str(hours).zfill(shown.count("h"))] if hours or "h" in shown else []
    parts.append(f"{seconds // 60:02}")
    if seconds % 60 or ":s" in shown:
        parts.append(f"{seconds % 60:02}")
    return ":".join(parts) + half


def _cell_text(cell: Any) -> str:
    """A number keeps the zeros and the percent sign that its format shows, and is never rounded to it."""
    value = cell.value
    if cell.data_type == "e":
        return _FormulaError(value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.time | datetime.timedelta):
        return _time_text(value, cell.number_format.lower())
    if isinstance(value, datetime.datetime) and value.time() != datetime.time():
        return f"{value.date()} {_time_text(value.time(), cell.number_format.lower())}"
    if not isinstance(value, int | float):
        return as_text(value).replace("_x000D_", "\r")
    number = Decimal(f"{value:.15g}" if isinstance(value, float) else value)
    shown = re.fullmatch(r"(0+)(?:\.(0+))?(%?)", cell.number_format or "")
    digits, places, percent = shown.groups("") if shown else ("", "", "")
    whole, _, fraction = f"{abs(number).scaleb(2 if percent else 0):f}".partition(".")
    fraction = fraction.ljust(len(places), "0")
    return f"{'-' * (number < 0)}{whole.zfill(len(digits))}{'.' * bool(fraction)}{fraction}{percent}"
