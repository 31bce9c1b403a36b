"""The calls in an HTML report: as many units' as keep the page usable, and each distinct text once."""

import json
from collections.abc import Sequence
from typing import Any

import pandas as pd
from markupsafe import Markup

from twoclocks.report.calls import described, totals
from twoclocks.report.units import UnitTexts, clipped
from twoclocks.results.table import to_list
from twoclocks.results.transcripts import calls_reader, calls_so_far, replies_of
from twoclocks.text import printable
from twoclocks.transcript import Call

PAGE_CALL_CHARACTERS = 8_000_000
LONGEST_TEXT = 4000
_REPLY_CHARACTERS = 1000
"""What a reply counts as, before it is read."""


def page_calls(texts: UnitTexts) -> Markup:
    """JSON for cases.js. `units` has each unit's totals and calls, or null if those do not fit."""
    table, units = texts.table, texts.units
    lengths = texts.transcript_lengths.dropna()
    holders = table.records.loc[lengths.index, "unit"].drop_duplicates(keep="last")
    replies = replies_of(table, set(units["unit"]) - set(holders))
    sizes = pd.concat([lengths[holders.index].set_axis(holders), replies.value_counts() * _REPLY_CHARACTERS])
    # A case that went wrong comes first, with all its units, so that they can be compared.
    went_well = (units["outcome"] == "passed").groupby(units["case_id"]).transform("all")
    sizes = sizes.reindex(units["unit"][went_well.sort_values(kind="stable").index]).dropna().astype(int)
    chosen = sizes.index[sizes.cumsum() - sizes < PAGE_CALL_CHARACTERS]

    calls: dict[int, Sequence[Call]] = {**calls_so_far(table, replies[replies.isin(chosen)])}
    if len(holders := holders[holders.isin(chosen)]):
        columns = to_list(table.read(["transcript"], holders.index)["transcript"])
        calls |= zip(holders, map(calls_reader(table.files), columns), strict=True)
    page = _Page()
    shown = {unit: page.add(calls.pop(unit)) if unit in calls else None for unit in sizes.index}
    data = json.dumps({"texts": list(page.texts), "units": shown}, ensure_ascii=False, separators=(",", ":"))
    return Markup(data.replace("<", "\\u003c"))


class _Page:
    def __init__(self) -> None:
        self.texts: dict[str, int] = {}
        self._characters = 0

    def add(self, calls: Sequence[Call]) -> list[Any] | None:
        if self._characters > PAGE_CALL_CHARACTERS:
            return None
        shown = [
            [heading, *([self._number(label), self._number(text)] for label, text in texts)]
            for heading, texts in described(calls)
        ]
        self._characters += len(str(shown))
        return [totals(calls), shown]

    def _number(self, text: str) -> int:
        text = printable(clipped(text, LONGEST_TEXT).replace("\r\n", "\n"))
        self._characters += 0 if text in self.texts else len(text)
        return self.texts.setdefault(text, len(self.texts))
