"""The summary for a terminal."""

from twoclocks.report import wording
from twoclocks.report.costs import cost_notes
from twoclocks.report.labels import label_lines, label_tables
from twoclocks.report.ranking import race_finding
from twoclocks.report.rate_tables import summary_tables
from twoclocks.results.summary_types import Summary
from twoclocks.tables import aligned
from twoclocks.text import printable


def render(summary: Summary) -> str:
    paragraphs = [
        [
            wording.headline(summary),
            *wording.caveats(summary),
            *(f"{what}: {command}" for what, command in wording.next_steps(summary)),
        ],
        [f"  {line}" if number else f"{line}." for number, line in enumerate(race_finding(summary))],
        *(
            [
                f"{wording.verdict(comparison)}.",
                *(
                    f"  {line}"
                    for line in (*wording.evidence(comparison), *wording.other_verdicts(comparison))
                ),
            ]
            for comparison in wording.shown_comparisons(summary)
        ),
        *(aligned([table.header, *table.rows], table.labels) for table in summary_tables(summary)),
        label_lines(summary),
        *(aligned([table.header, *table.rows]) for table in label_tables(summary)),
        [*cost_notes(summary), *wording.notes(summary, quiet=True)],
        wording.gate_lines(summary),
    ]
    return printable("\n\n".join("\n".join(lines) for lines in paragraphs if lines))
