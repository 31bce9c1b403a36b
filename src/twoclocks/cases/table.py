"""Rows under a header, as people lay them out in CSV files and workbooks."""

import re
import warnings
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain, islice
from typing import IO, Any

from twoclocks.cases.values import MAX_CELLS, TOO_WIDE, as_text, listed, variable
from twoclocks.errors import BadInput
from twoclocks.text import count, excerpt

Row = tuple[str, Any]
TOP_ROWS = 30
MAX_SHEET_ROWS = 1_048_576


def find_header(rows: list[list[str]], wanted: set[str]) -> tuple[int, int]:
    """The header's index, and how many `wanted` columns it names. Only narrower rows count as a title."""
    widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
    for index, row in enumerate(rows):
        named = len(wanted.intersection(variable(cell) for cell in row if len(cell) < 200))
        widest_above = max(widths[:index], default=0)
        set_apart = index > 0 and widths[index - 1] == 0 and widest_above == 1
        if named and (widest_above < widths[index] or set_apart or named > 1):
            return index, named
    filled = [index for index, width in enumerate(widths) if width]
    return next((index for index in filled if widths[index] > 1), filled[0] if filled else 0), 0


def table_rows(records: Iterator[tuple[str, list[str]]], wanted: set[str]) -> Iterator[Row]:
    """A cell that a short row leaves out is None, so that using it is an error."""
    if not (top := list(islice(records, TOP_ROWS))):
        return
    index, _ = find_header([cells for _, cells in top], wanted)
    where, header = top[index]
    names = [cell.strip() for cell in header]
    while names and not names[-1]:
        names.pop()
    seen: set[str] = set()
    for name in filter(None, names):
        if name in seen:
            raise BadInput(f"{where}: two columns are called {excerpt(name, 60)!r}. Rename one.")
        seen.add(name)
    width = len(names)
    for where, cells in chain(top[index + 1 :], records):
        if not "".join(cells).strip() or (cells == header and width > 1):
            continue
        if len(cells) > width and "".join(cells[width:]).strip():
            raise BadInput(
                f"{where}: {count(len(cells), 'field')} under {count(width, 'header')} ({listed(names)}). "
                "Name every column, and put a cell that holds the separator in double quotes."
            )
        row: dict[str, str | None] = dict(zip(names, cells, strict=False))
        if len(cells) < width:
            row.update(dict.fromkeys(names[len(cells) :]))
        row.pop("", None)  # Such as the index that pandas writes.
        yield where, row


def sheet_rows(file: IO[bytes], name: str, wanted: set[str], title: str | None) -> Iterator[Row]:
    """With no `title`, the one visible sheet whose header names the wanted columns."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets

        def records(sheet: Any) -> Iterator[tuple[str, list[str]]]:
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

        if title is None:
            visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
            tops = {sheet: [cells for _, cells in islice(records(sheet), TOP_ROWS)] for sheet in visible}
            filled = [sheet for sheet in visible if any(map(any, tops[sheet]))]
            chosen = (
                [sheet for sheet in filled if find_header(tops[sheet], wanted)[1]] or filled or visible[:1]
            )
        else:
            chosen = [sheet for sheet in sheets if sheet.title.strip().casefold() == title.strip().casefold()]
        if len(chosen) != 1:
            titles = listed(sheet.title for sheet in sheets)
            raise BadInput(f"{name} has the sheets {titles}. Name one with `sheet` under `cases`.")
        yield from table_rows(records(chosen[0]), wanted)


def _cell_text(cell: Any) -> str:
    """A number keeps the zeros and the percent sign that its format shows, and is never rounded to it."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, int | float):
        return as_text(value).replace("_x000D_", "\r")
    number = Decimal(f"{value:.15g}" if isinstance(value, float) else value)
    shown = re.fullmatch(r"(0+)(?:\.(0+))?(%?)", cell.number_format or "")
    digits, places, percent = shown.groups("") if shown else ("", "", "")
    whole, _, fraction = f"{abs(number).scaleb(2 if percent else 0):f}".partition(".")
    fraction = fraction.ljust(len(places), "0")
    return f"{'-' * (number < 0)}{whole.zfill(len(digits))}{'.' * bool(fraction)}{fraction}{percent}"
