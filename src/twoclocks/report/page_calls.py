"""The calls in an HTML report: as many units' as keep the page usable, and each distinct text once."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from twoclocks.ledger.sweeps import State
from twoclocks.report.calls import described, totals
from twoclocks.report.units import UnitTexts, page_text
from twoclocks.results.costs import model_variants
from twoclocks.results.table import to_list
from twoclocks.results.transcripts import calls_reader, calls_so_far, replies_of
from twoclocks.sweep.transcripts import plain_requests
from twoclocks.transcript import Call

PAGE_CALL_CHARACTERS = 8_000_000
LONGEST_TEXT = 4000
_UNREAD_CHARACTERS = 1000
"""What a reply or a prompt counts as, before it is read."""
_IMAGE_CHARACTERS = 40_000
"""What a prompt's images count as. They are not shown, but must be read to build it."""


def page_calls(texts: UnitTexts) -> dict[str, Any]:
    """The calls that fit a one-file report."""
    units = texts.units
    # A case that went wrong comes first, with all its units, so that they can be compared.
    went_well = (units["outcome"] == "passed").groupby(units["case_id"]).transform("all")
    units = units.loc[went_well.sort_values(kind="stable").index]
    return unit_calls(texts, units, PAGE_CALL_CHARACTERS, LONGEST_TEXT)


def unit_calls(texts: UnitTexts, units: pd.DataFrame, room: float, limit: int | None) -> dict[str, Any]:
    """What case.js shows of these units' calls, in about `room` characters, with texts clipped to any `limit`.

    By its number, each unit that made a call has its totals and calls, or None if those do not fit.
    A model's one call in plain text has only its request, and None for its totals.
    """
    table = texts.table
    lengths = texts.transcript_lengths.dropna()
    holders = table.records.loc[lengths.index, "unit"].drop_duplicates(keep="last")
    replies = replies_of(table, set(units["unit"]) - set(holders))
    stored = pd.concat(
        [lengths[holders.index].set_axis(holders), replies.value_counts() * _UNREAD_CHARACTERS]
    )
    was_sent = units["unit"].isin(table.of(State.INTENT, State.ANSWER, State.TERMINAL)["unit"])
    of_a_model = units["variant"].isin(model_variants(table.plan["spec"]))
    plain = units[was_sent & of_a_model & ~units["unit"].isin(stored.index)]
    prompts = _prompt_sizes(texts, plain)
    sizes = pd.concat([stored, prompts]).reindex(units["unit"]).dropna().astype(int)
    chosen = sizes.index[sizes.cumsum() - sizes < room]

    calls: dict[int, Sequence[Call]] = {**calls_so_far(table, replies[replies.isin(chosen)])}
    if len(holders := holders[holders.isin(chosen)]):
        columns = to_list(table.read(["transcript"], holders.index)["transcript"])
        calls |= zip(holders, map(calls_reader(table.files), columns), strict=True)
    requests = plain_requests(table, to_list(plain["scheduled_record"][plain["unit"].isin(chosen)]))
    page, shown = _Page(room, limit), dict[int, list[Any] | None].fromkeys(sizes.index.tolist())
    for unit in chosen.tolist():
        if unit in calls:
            shown[unit] = page.add(calls.pop(unit))
        elif unit in requests:
            shown[unit] = page.add(requests.pop(unit), with_totals=False)
        else:
            del shown[unit]
    return {"texts": list(page.texts), "units": shown}


def _prompt_sizes(texts: UnitTexts, units: pd.DataFrame) -> "pd.Series[float]":
    """By unit, what its prompt counts as before it is built."""
    records = units["scheduled_record"]
    has_images = texts.has_images[records]
    sizes = texts.lengths["case"][records].fillna(0) + _UNREAD_CHARACTERS + has_images * _IMAGE_CHARACTERS
    return sizes.set_axis(units["unit"])


class _Page:
    """Numbers each distinct text, and takes calls until its room is used."""

    def __init__(self, room: float, limit: int | None) -> None:
        self.texts: dict[str, int] = {}
        self._room, self._limit = room, limit

    def add(self, calls: Sequence[Call], *, with_totals: bool = True) -> list[Any] | None:
        if self._room < 0:
            return None
        shown = [
            [
                heading if with_totals else "",
                *([self._number(label), self._number(text)] for label, text in texts),
            ]
            for heading, texts in described(calls)
        ]
        self._room -= len(str(shown))
        return [totals(calls) if with_totals else None, shown]

    def _number(self, text: str) -> int:
        text = page_text(text, self._limit)
        self._room -= 0 if text in self.texts else len(text)
        return self.texts.setdefault(text, len(self.texts))
