"""A sweep's cases as cases.js reads them, from a one-file report or from `twoclocks view`."""

import json
from collections.abc import Callable, Iterator
from itertools import compress, pairwise
from typing import Any

import pandas as pd

from twoclocks.cases.values import as_text
from twoclocks.ledger.files import Row
from twoclocks.ledger.sweeps import State
from twoclocks.report.case_filters import ALL, SCORED, baselines, case_filters
from twoclocks.report.timeline import read_timelines
from twoclocks.report.units import UnitTexts, converted, converted_list, listed, page_text, parsed
from twoclocks.results.differences import scorer_settings
from twoclocks.results.score_columns import score_rows
from twoclocks.results.summary_types import Summary
from twoclocks.results.table import to_list
from twoclocks.text import printable

PAGE_SIZE = 25
_HISTORY = ["at", "state", "attempt", "reason", "tokens", "latency_s", "run", "message"]
Shown = Callable[[str], str]


def case_fields(case: dict[str, Any]) -> dict[str, str]:
    """The text of each of a case's columns, but those that are shown apart."""
    return {name: as_text(value) for name, value in case.items() if name not in ("id", "expected", "tags")}


class Cases:
    """The cases of a sweep at one commit."""

    def __init__(self, texts: UnitTexts, summary: Summary) -> None:
        self.texts, self.summary = texts, summary
        self.runs = read_timelines(texts.table)
        self.filters = case_filters(texts, summary)

    def controls(self) -> dict[str, Any]:
        """What the browser must know before it lists a case."""
        variants, scorers = self.summary["variants"], scorer_settings(self.texts.table.plan)
        tags = {tag for stored in self.texts.units["tags"].unique() for tag in listed(stored)}
        return {
            "names": list(variants),
            "baselines": baselines(self.summary),
            "scorers": list(self.summary["scorers"]),
            "judges": [name for name, scorer in scorers.items() if scorer["settings"].get("type") == "judge"],
            "filters": self.filters.names,
            # After an early stop, most cases have nothing to show.
            "firstFilter": SCORED if any(v["not_needed"] for v in variants.values()) else ALL,
            "tags": sorted(map(printable, tags)),
            "pageSize": PAGE_SIZE,
        }

    def described(self, units: pd.DataFrame, limit: int | None) -> Iterator[Row]:
        """The cases of these of `texts.units`, with each text clipped to the `limit`, if there is one."""

        def shown(text: str) -> str:
            return page_text(text, limit)

        history, last = self._history(units), dict[int, Row]()
        for part in self.texts.parts(units.assign(place=range(len(units)))):
            begins = ~part["case_number"].duplicated() & ~part["case_number"].isin(last)
            cases = last | self._cases(part[begins], shown)
            places = zip(part["case_number"].tolist(), part["variant"].cat.codes.tolist(), strict=True)
            for (number, variant), unit in zip(places, self._units(part, history, shown), strict=True):
                cases[number]["variants"][variant].append(unit)
            last = dict([cases.popitem()])  # The next part may have more of its units.
            yield from cases.values()
        yield from last.values()

    def _cases(self, units: pd.DataFrame, shown: Shown) -> dict[int, Row]:
        """By its number, what the page says of the case of each of these units. Its `variants` are left to fill."""
        numbers, filters = units["case_number"].tolist(), range(len(self.filters.names))
        columns = (
            numbers,
            to_list(units["case_id"]),
            parsed(units["case"]),
            parsed(units["expected"]),
            converted_list(units["tags"], lambda tags: list(map(printable, listed(tags)))),
            self.filters.keeps[numbers].tolist(),
        )
        return {
            number: {
                "id": case_id,
                "fields": [[printable(name), shown(text)] for name, text in case_fields(case).items()],
                "expected": [shown(as_text(value)) for value in expected],
                "tags": tags,
                "variants": [[] for _ in keeps],
                "filters": [list(compress(filters, of_variant)) for of_variant in keeps],
            }
            for number, case_id, case, expected, tags, keeps in zip(*columns, strict=True)
        }

    def _history(self, units: pd.DataFrame) -> pd.DataFrame:
        """The units' records, indexed and sorted by their unit's place in `units`.

        A variant's own calls are shown with their messages, so only one that failed is here.
        """
        records = self.texts.table.records
        own_call = records["purpose"] == "case"
        kept = records["unit"].isin(units["unit"]) & ~records["state"].isin([State.SCHEDULED, State.SCORE])
        records = records.loc[kept & ~(own_call & records["reason"].isna()), ["unit", *_HISTORY]]
        records["state"] = records["state"].cat.add_categories("own_reply").mask(own_call, "own_reply")
        records["run"] = converted(records["run"], {name: run.number for name, run in self.runs.items()}.get)
        records["message"] = records["message"].mask(records.index.isin(units.index))
        return records.set_axis(pd.Index(units["unit"]).get_indexer(records["unit"])).sort_index(
            kind="stable"
        )

    def _units(self, units: pd.DataFrame, history: pd.DataFrame, shown: Shown) -> list[Row]:
        """What the page says of each unit."""
        by_score = bool(self.summary["score_range"]) & ~units["pass_decides"].fillna(False)
        facts = {
            name: converted_list(units[name], shown)
            for name in ("output", "thinking", "stderr", "extracted", "served_model", "message")
        }
        facts |= {
            "number": units["unit"].tolist(),
            "outcome": to_list(units["outcome"]),
            "reason": to_list(units["reason"]),
            "detail": converted_list(units["detail"], lambda detail: shown(as_text(json.loads(detail)))),
            "score": converted_list(units["score"], "{:.3g}".format),
            "value": to_list(units["score"].where(by_score)),
            "passed": to_list(units["passed"].where(units["outcome"] == "cut_off")),
            "history": _histories(units, history, shown),
            "truncated": [truncated or None for truncated in to_list(units["truncated"])],
        }
        if scores := self.texts.scores:
            facts["scores"] = [self._later_scores(row, shown) for row in score_rows(scores, units.index)]
        return _without_gaps(facts, len(units))

    def _later_scores(self, scores: dict[str, Row], shown: Shown) -> list[list[str | None]]:
        """The name, outcome, score and message of each scorer after the first."""
        return [
            [
                name,
                "scored"
                if self.summary["scorers"][name]["score_range"] and row["outcome"] in ("passed", "wrong")
                else row["outcome"],
                None if row["score"] is None else f"{row['score']:.3g}",
                shown(": ".join(filter(None, (row["reason"], row["message"])))),
            ]
            for name, row in list(scores.items())[1:]
        ]


def _histories(units: pd.DataFrame, history: pd.DataFrame, shown: Shown) -> list[list[tuple[Any, ...]]]:
    """The records of each of these units, which are consecutive among those that the `history` is of."""
    first = history.index.searchsorted(units["place"].iloc[0])
    ends = history.index.searchsorted(units["place"], side="right")
    own = history.iloc[first : ends[-1]]
    columns = (
        converted_list(own[name], shown) if name == "message" else to_list(own[name]) for name in _HISTORY
    )
    records = list(zip(*columns, strict=True))
    return [records[start:end] for start, end in pairwise([0, *(ends - first).tolist()])]


def _without_gaps(columns: dict[str, list[Any]], length: int) -> list[Row]:
    """The rows, each with only the columns that it fills."""
    rows: list[Row] = [{} for _ in range(length)]
    for name, values in columns.items():
        if values.count(None) < length:
            for row, value in zip(rows, values, strict=True):
                if value is not None:
                    row[name] = value
    return rows
