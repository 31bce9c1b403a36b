"""Rows under a header, as people lay them out in CSV files and workbooks."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import Any, Literal

from twoclocks.cases.header import NO_HEADER, find_header, listed_columns, looks_like_a_case, looks_like_names
from twoclocks.cases.values import variable
from twoclocks.errors import BadInput
from twoclocks.text import count, excerpt

Row = tuple[str, Any]
Record = tuple[str, list[str]]
TOP_ROWS = 30
_FENCE = "```"


@dataclass(frozen=True)
class FileOptions:
    """What the settings say about reading a case file. The `wanted` columns help to find its header."""

    wanted: set[str]
    header: tuple[str, ...] | Literal[True] | None
    sheet: str | None
    encoding: str | None
    quoting: bool | None
    images: tuple[str, ...] = ()


def table_rows(records: Iterator[Record], options: FileOptions) -> Iterator[Row]:
    """A cell that a short row leaves out is None, so that using it is an error."""
    if not (top := list(islice(records, TOP_ROWS))):
        return
    if isinstance(options.header, tuple):
        header, start = list(options.header), _first_case(top, options.header)
    else:
        header, start = _written_header(top, options)
    names = _names(header)
    width = len(names)
    fenced = any("".join(cells).startswith(_FENCE) for _, cells in top[:start])
    for where, cells in chain(top[start:], records):
        joined = "".join(cells).strip()
        if not joined or (cells == header and width > 1) or (fenced and joined == _FENCE):
            continue
        if len(cells) > width and "".join(cells[width:]).strip():
            raise BadInput(
                f"{where}: {count(len(cells), 'field')} under {count(width, 'header')}: "
                f"{listed_columns(names)}. "
                "Name every column, and put a cell that holds the separator in double quotes."
            )
        row = dict(zip_longest(names, cells[:width]))
        row.pop("", None)  # Such as the index that pandas writes.
        yield where, row


def _names(header: list[str]) -> list[str]:
    names = [cell.strip() for cell in header]
    while names and not names[-1]:
        names.pop()
    return names


def _written_header(top: list[Record], options: FileOptions) -> tuple[list[str], int]:
    """The file's own header, and the index of the row after it."""
    rows = [cells for _, cells in top]
    index, _ = find_header(rows, options.wanted)
    where, header = top[index]
    if not options.header and looks_like_a_case(header, rows[index + 1 :], options.wanted):
        raise BadInput(
            f"{where}: this row of {count(len(_names(header)), 'cell')} looks like a case, not a header. "
            f"If the file has no header row, {NO_HEADER}. If this is the header, write `header: true`."
        )
    if repeated := [name for name, times in Counter(_names(header)).items() if name and times > 1]:
        raise BadInput(
            f"{where}: two columns are called {excerpt(repeated[0], 60)!r}. Rename one. "
            f"If the file has no header row, {NO_HEADER}."
        )
    return header, index + 1


def _first_case(top: list[Record], given: tuple[str, ...]) -> int:
    """The index of the first case, in a file whose columns the settings name."""
    index = next((index for index, (_, cells) in enumerate(top) if _names(cells)), 0)
    where, cells = top[index][0], _names(top[index][1])
    if list(map(variable, cells)) == list(map(variable, given)):
        return index + 1
    if len(cells) > 1 and looks_like_names(cells, given):
        raise BadInput(
            f"{where}: this row looks like a header, and `header` is for a file with none. "
            "Remove that setting, and choose the columns with `input` and `expected`."
        )
    if 0 < (widest := max(len(cells) for _, cells in top)) < len(given):
        raise BadInput(
            f"{where}: `header` names {count(len(given), 'column')}, but the rows have {widest}. Correct it."
        )
    return index
