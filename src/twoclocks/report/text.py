"""The summary for a terminal."""

import unicodedata

from twoclocks.report import wording
from twoclocks.results.fields import Summary
from twoclocks.text import printable


def render(summary: Summary) -> str:
    tables = [wording.rates_table(summary), wording.units_table(summary), *wording.breakdowns(summary)]
    paragraphs = [
        [
            wording.headline(summary),
            *wording.old_answers(summary),
            *(f"{what}: {command}" for what, command in wording.next_steps(summary)),
        ],
        *(
            [f"{wording.verdict(comparison)}.", *(f"  {line}" for line in wording.evidence(comparison))]
            for comparison in summary["comparisons"]
        ),
        *(aligned([table.header, *table.rows]) for table in tables),
        wording.notes(summary),
        wording.gate_lines(summary),
    ]
    return printable("\n\n".join("\n".join(lines) for lines in paragraphs if lines))


def aligned(rows: list[list[str]], left: int = 1) -> list[str]:
    """A table's lines. The first `left` columns are flush left, and the others flush right."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [*map(str.__add__, row[:left], gaps), *map(str.__add__, gaps[left:], row[left:])]
        lines.append("  ".join(cells).rstrip())
    return lines


def _width(cell: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in cell)
