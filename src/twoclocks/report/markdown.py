"""The summary as Markdown, for a pull request, a CI job's page or a Prefect artifact."""

import re

from twoclocks.report import wording
from twoclocks.report.costs import cost_notes, with_costs
from twoclocks.report.labels import label_lines, label_tables
from twoclocks.results.summary_types import Summary
from twoclocks.text import printable

_MARKUP = re.compile(r"[\\`*\[\]#|]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = re.compile(r"[<>&~$]")
_LINK = re.compile(r"(?<=:)(?=//)|(?<=@)|(?<=\bwww)(?=\.)", re.IGNORECASE)


def render(summary: Summary) -> str:
    blocks = [f"## {_plain(wording.headline(summary))}", *map(_plain, wording.old_answers(summary))]
    for what, command in wording.next_steps(summary):
        blocks.append(f"{what}:\n\n    " + printable(command).replace("\n", "\n    "))
    blocks += [f"**{_plain(line)}**" for line in wording.gate_lines(summary)]
    blocks += [
        f"**{_plain(wording.verdict(comparison))}.** {_plain(' '.join(wording.evidence(comparison)))}"
        for comparison in summary["comparisons"]
    ]
    blocks += map(_plain, label_lines(summary))
    rates = with_costs(wording.rates_table(summary), summary)
    for table in (rates, wording.units_table(summary), *wording.breakdowns(summary), *label_tables(summary)):
        header, *rows = (f"| {' | '.join(map(_plain, row))} |" for row in (table.header, *table.rows))
        blocks.append("\n".join([header, "|:--" + "|--:" * (len(table.header) - 1) + "|", *rows]))
    blocks.append("\n".join(f"- {_plain(note)}" for note in (*cost_notes(summary), *wording.notes(summary))))
    return "\n\n".join(blocks) + "\n"


def _plain(text: str) -> str:
    """Text that renders as itself. A word joiner keeps a bare address or @name from becoming a link."""
    line = _MARKUP.sub(r"\\\g<0>", printable(" ".join(text.split())))
    return _LINK.sub("&#8288;", _ENTITIES.sub(lambda found: f"&#{ord(found[0])};", line))
