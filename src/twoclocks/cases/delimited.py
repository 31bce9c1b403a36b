"""The rows of a CSV or TSV file, whichever separator it was saved with."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from twoclocks.cases.header import find_header
from twoclocks.cases.table import TOP_ROWS, FileOptions, Record, Row, table_rows
from twoclocks.cases.values import MAX_CASE_CHARS, TOO_LONG
from twoclocks.errors import BadInput

_NO_QUOTING = (
    "If quotes in this file are ordinary text, write `quoting: false` under `cases` (--quoting false)"
)
_STRAY_QUOTE = (
    "a quote is out of place or unclosed. Put the whole cell in double quotes, and double each quote "
    f"inside it. {_NO_QUOTING}"
)


def delimited_rows(lines: Iterator[str], name: str, options: FileOptions, usual: str) -> Iterator[Row]:
    """`usual` is the separator that the file's name suggests."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CASE_CHARS))
    top = list(islice(lines, TOP_ROWS))
    separators = usual + ",;\t|".replace(usual, "")
    if top and (declared := re.fullmatch(r"sep=([,;|\t])\s*", top[0])):
        separators, top[0] = declared[1], "\n"
    splits = {separator: _split(top, separator, options) for separator in separators}
    if usual == "\t" and _most(len(row) > 1 for row in splits.get(usual, ()) if row):
        separator = usual
    elif isinstance(options.header, tuple):
        separator = _giving_width(splits, len(options.header), name)
    else:
        separator = _giving_names(splits, options.wanted)
    later = [cell for cell in _header(splits[separator], options.wanted)[1:] if cell]
    spaced = bool(later) and all(cell.startswith(" ") for cell in later)
    reader = _reader(chain(top, lines), separator, options, strict=True, skipinitialspace=spaced)
    return table_rows(_records(reader, name, separator == "\t" and options.quoting is None), options)


def _reader(lines: Iterable[str], separator: str, options: FileOptions, **dialect: Any) -> Any:
    quoting: Any = csv.QUOTE_NONE if options.quoting is False else csv.QUOTE_MINIMAL
    return csv.reader(lines, delimiter=separator, quoting=quoting, **dialect)


def _split(top: list[str], separator: str, options: FileOptions) -> list[list[str]]:
    try:
        return list(_reader(top, separator, options))
    except csv.Error:
        return []


def _most(findings: Iterable[bool]) -> bool:
    found = list(findings)
    return 2 * sum(found) > len(found)


def _header(rows: list[list[str]], wanted: set[str]) -> list[str]:
    return rows[find_header(rows, wanted)[0]] if rows else []


def _giving_names(splits: dict[str, list[list[str]]], wanted: set[str]) -> str:
    """The separator under which the header names the most wanted columns, or else is as wide as the rows."""

    def merit(separator: str) -> tuple[int, bool, int]:
        header = _header(splits[separator], wanted)
        even = len(header) > 1 and _most(len(row) == len(header) for row in splits[separator] if row)
        return find_header([header], wanted)[1], even, len(header)

    return max(splits, key=merit)


def _giving_width(splits: dict[str, list[list[str]]], width: int, name: str) -> str:
    """The separator that gives most rows `width` cells, or else the first."""
    fitting = [one for one, rows in splits.items() if _most(len(row) == width for row in rows if row)]
    if width == 1 or not fitting:
        return next(iter(splits))
    if len(fitting) > 1:
        raise BadInput(
            f"{name}: its cells could be separated by {fitting[0]!r} or by {fitting[1]!r}. "
            "Say which in a first line such as sep=; or give the file a header row."
        )
    return fitting[0]


def _records(reader: Any, name: str, doubts_quotes: bool) -> Iterator[Record]:
    start = 1
    try:
        for cells in reader:
            if doubts_quotes and reader.line_num > start and _each_line_is_a_row(cells):
                raise BadInput(
                    f"{name}, line {start}: quotes join lines {start} to {reader.line_num} into one case, but "
                    f"each looks like a case of its own. {_NO_QUOTING}. If they are one, write `quoting: true`."
                )
            yield f"{name}, line {start}", cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise BadInput(
            f"{name}, line {start}: {TOO_LONG if 'limit' in str(error) else _STRAY_QUOTE}."
        ) from None


def _each_line_is_a_row(cells: list[str]) -> bool:
    """Many programs write tab-separated files with no quoting, so two stray quotes can swallow rows."""
    lines = [line for line in re.split("[\r\n]", "\t".join(cells)) if line.strip()]
    return (
        len(lines) > 1
        and any("\t" in cell for cell in cells)
        and all("\t" in line.lstrip() for line in lines)
    )
