"""Tables for a terminal."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from twoclocks.text import printable

_UNLIMITED = 1_000_000


def aligned(rows: list[list[str]], left: int = 1) -> list[str]:
    """A table's lines, never wrapped or cut. The first `left` columns are flush left, and the others flush right."""
    columns = (Column(justify="left" if n < left else "right") for n in range(len(rows[0])))
    table = Table(*columns, box=None, show_header=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    lines = Console(width=_UNLIMITED, height=_UNLIMITED).render_lines(table, pad=False)
    return ["".join(segment.text for segment in line).rstrip() for line in lines]
