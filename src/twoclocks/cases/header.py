"""Which row of a table names its columns, and whether a table has such a row."""

import re
from collections.abc import Collection

from twoclocks.cases.values import listed, variable

NO_HEADER = "name the columns with `header: [input, expected]` under `cases` (--header input,expected)"

_USUAL_NAMES = {
    *("id", "input", "expected", "tags", "question", "answer", "answers", "prompt", "query", "text"),
    *("label", "target", "output", "response", "ideal", "category", "context", "choices", "messages"),
}
_NUMBER = re.compile(r"[-+$]?[0-9][0-9,.]*+%?")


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


def looks_like_a_case(header: list[str], below: list[list[str]], wanted: set[str]) -> bool:
    """Whether a supposed name is like the cells under it. If the settings name columns, only those count."""
    names = [cell.strip() for cell in header]
    numbered_by_pandas = list(filter(None, names)) == [str(n) for n in range(sum(map(bool, names)))]
    if numbered_by_pandas or _USUAL_NAMES.intersection(map(variable, names)):
        return False
    named = [at for at, name in enumerate(names) if variable(name) in wanted]
    return any(
        _is_like(names[at], [row[at].strip() for row in below if at < len(row) and row != header])
        for at in named or range(len(names))
        if names[at]
    )


def _is_like(name: str, cells: list[str]) -> bool:
    kind = _kind(name)
    return name in cells or (kind is not None and 2 * list(map(_kind, cells)).count(kind) > len(cells))


def _kind(cell: str) -> str | None:
    """What a cell holds, if a column's name seldom does."""
    if _NUMBER.fullmatch(cell):
        return "number"
    return "sentence" if cell.endswith(("?", "\uff1f", "。")) or cell.count(" ") >= 7 else None


def looks_like_names(row: list[str], given: Collection[str]) -> bool:
    """Whether every cell is one of the `given` names, or a usual name for a column."""
    return set(map(variable, row)) <= _USUAL_NAMES.union(map(variable, given))


def listed_columns(names: Collection[str]) -> str:
    """The columns for a message, with the remedy if they may be the cells of a first case."""
    if _USUAL_NAMES.intersection(map(variable, names)):
        return listed(names)
    return f"{listed(names)}. If the file has no header row, {NO_HEADER}"
