"""The summary as Markdown, for a pull request, a CI job's page or a Prefect artifact."""

import re

from twoclocks.report import wording
from twoclocks.report.costs import cost_notes
from twoclocks.report.labels import label_lines, label_tables
from twoclocks.report.ranking import race_finding
from twoclocks.report.rate_tables import summary_tables
from twoclocks.results.summary_types import Summary
from twoclocks.text import printable

_MARKUP = re.compile(r"[\\`*\[\]#|]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = re.compile(r"[<>&~$]")
_LINK = re.compile(r"(?<=:)(?=//)|(?<=@)|(?<=\bwww)(?=\.)", re.IGNORECASE)


def render(summary: Summary) -> str:
    blocks = [f"## {plain(wording.headline(summary))}", *map(plain, wording.caveats(summary))]
    for what, command in wording.next_steps(summary):
        blocks.append(f"{what}:\n\n    " + printable(command).replace("\n", "\n    "))
    blocks += [f"**{plain(line)}**" for line in wording.gate_lines(summary)]
    if race := race_finding(summary):
        blocks.append(f"**{plain(race[0])}.** {plain(' '.join(race[1:]))}")
    for comparison in wording.shown_comparisons(summary):
        blocks.append(
            f"**{plain(wording.verdict(comparison))}.** {plain(' '.join(wording.evidence(comparison)))}"
        )
        blocks.append(_listed(wording.other_verdicts(comparison)))
    blocks += map(plain, label_lines(summary))
    for table in (*summary_tables(summary), *label_tables(summary)):
        header, *rows = (f"| {' | '.join(map(plain, row))} |" for row in (table.header, *table.rows))
        rule = "|:--" * table.labels + "|--:" * (len(table.header) - table.labels) + "|"
        blocks.append("\n".join([header, rule, *rows]))
    blocks.append(_listed([*cost_notes(summary), *wording.notes(summary, quiet=True)]))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _listed(lines: list[str]) -> str:
    return "\n".join(f"- {plain(line)}" for line in lines)


def plain(text: str) -> str:
    """Text that renders as itself. A word joiner keeps a bare address or @name from becoming a link."""
    line = _MARKUP.sub(r"\\\g<0>", printable(" ".join(text.split())))
    return _LINK.sub("&#8288;", _ENTITIES.sub(lambda found: f"&#{ord(found[0])};", line))
