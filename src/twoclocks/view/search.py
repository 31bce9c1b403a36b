"""The case browser's side on the server: a page of the cases that match, and one case whole.

For a one-file report, `heldCases` in cases.js does the same.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from twoclocks.errors import BadInput
from twoclocks.report.case_filters import ALL
from twoclocks.report.cases import PAGE_SIZE, Cases, case_fields
from twoclocks.report.page_calls import unit_calls
from twoclocks.report.units import converted, listed
from twoclocks.results.table import to_list
from twoclocks.text import excerpt, printable

MAX_WORDS = 50
_LISTED_CHARACTERS = 400
"""Of each text of a case that has not been opened."""
_SAID = ["output", "thinking", "reason", "message"]


@dataclass(frozen=True)
class Wanted:
    """What the reader has chosen. If the `case` matches, its page is given in place of `page`."""

    words: tuple[str, ...]
    show: str
    variant: str
    tag: str
    page: int
    case: str


class CaseSearch:
    """Finds cases in a sweep at one commit. Texts are read from the ledger each time, and none is kept."""

    def __init__(self, cases: Cases) -> None:
        self.cases, self._units, self._ids = cases, cases.texts.units, cases.filters.case_ids
        self._found: dict[str, NDArray[np.bool_]] = {}

    def page(self, wanted: Wanted) -> dict[str, Any]:
        """The page's number and cases, and how many cases each filter would keep."""
        filters, names = self.cases.filters, list(self.cases.summary["variants"])
        variants = [names.index(wanted.variant)] if wanted.variant in names else list(range(len(names)))
        matching = self._tagged(wanted.tag)
        for found in self._holding(wanted.words):
            matching &= found[:, variants].any(axis=1)
        keeps = filters.keeps[:, variants].any(axis=1) & matching[:, None]
        ids = self._ids[keeps[:, filters.names.index(wanted.show if wanted.show in filters.names else ALL)]]
        page = ids.tolist().index(wanted.case) // PAGE_SIZE + 1 if wanted.case in ids else wanted.page
        page = max(min(page, math.ceil(len(ids) / PAGE_SIZE)), 1)
        units = self._units[self._units["case_id"].isin(ids[(page - 1) * PAGE_SIZE : page * PAGE_SIZE])]
        cases = list(self.cases.described(units, _LISTED_CHARACTERS)) if len(units) else []
        return {"counts": keeps.sum(axis=0).tolist(), "page": page, "cases": cases}

    def whole(self, case_id: str) -> dict[str, Any]:
        """One case, with every call of its units and no text clipped."""
        if (units := self._units[self._units["case_id"] == case_id]).empty:
            raise BadInput(f"The sweep has no case {excerpt(case_id)!r}.")
        (item,) = self.cases.described(units, None)
        return {"item": item, "transcripts": unit_calls(self.cases.texts, units, math.inf, None)}

    def _tagged(self, tag: str) -> NDArray[np.bool_]:
        if not tag:
            return np.ones(len(self._ids), bool)
        tags = self._units.drop_duplicates("case_id")["tags"]
        return converted(tags, lambda stored: tag in map(printable, listed(stored))).to_numpy(bool, copy=True)

    def _holding(self, words: Sequence[str]) -> list[NDArray[np.bool_]]:
        """For each word, whether it is found, by case and variant. The last search's words are remembered."""
        if len(words) > MAX_WORDS:
            raise BadInput(f"Search for at most {MAX_WORDS} words, or put a passage in double quotes.")
        shape = self.cases.filters.keeps.shape[:2]
        new = {word: np.zeros(shape, bool) for word in words if word not in self._found}
        for part in self.cases.texts.parts(self._units) if new else ():
            cases, variants = part["case_number"].to_numpy(), part["variant"].cat.codes.to_numpy()
            texts = self._searched(part)
            for word, found in new.items():
                holds = np.array([word in text for text in texts], bool)
                found[cases[holds], variants[holds]] = True
        if words:
            self._found = {word: (self._found | new)[word] for word in words}
        return [self._found[word] for word in words]

    def _searched(self, units: pd.DataFrame) -> list[str]:
        """Each unit's case and what was said of it, in lower case."""
        later = [own.loc[units.index] for own in list(self.cases.texts.scores.values())[1:]]
        columns = [
            units["case_id"],
            converted(units["case"], lambda stored: "\n".join(case_fields(json.loads(stored)).values())),
            *(
                converted(units[name], lambda stored: "\n".join(listed(stored)))
                for name in ("expected", "tags")
            ),
            *(units[name] for name in _SAID),
            *(own[name] for own in later for name in ("reason", "message")),
        ]
        return ["\n".join(filter(None, row)).lower() for row in zip(*map(to_list, columns), strict=True)]
