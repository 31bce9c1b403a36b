"""Two sweeps written as the log of one, in memory, so that the summary, gates and reports read it as any other.

It holds their common cases, and each paired variant twice: `A/NAME`, then `B/NAME`.
"""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa

from twoclocks.errors import LedgerError
from twoclocks.ledger import parquet
from twoclocks.ledger.files import LogFiles, Row
from twoclocks.ledger.store import Store
from twoclocks.ledger.sweeps import LAYOUT, RESULT_COLUMNS, State
from twoclocks.results.differences import Outline
from twoclocks.results.repriced import grades_at
from twoclocks.results.scores import score_tables
from twoclocks.results.summary_types import Summary
from twoclocks.results.table import SweepTable, cluster_column, to_rows

_SCORES = (State.SCORE, State.SCORE_DEFERRED)
_OF_A_SCORE = list(dict.fromkeys([*RESULT_COLUMNS, "judge_cost", "not_before"]))
_ROWS_PER_BATCH = 1024


@dataclass(frozen=True)
class Side:
    """One of the two sweeps, with its own names for the paired `variants` and `scorers`, in the pairs' order.

    The `regraded` scorers are limits in dollars, which are applied again at the prices that both sweeps get.
    """

    table: SweepTable
    outline: Outline
    summary: Summary
    variants: list[str]
    scorers: list[str]
    regraded: list[str]

    @property
    def spec(self) -> dict[str, Any]:
        spec: dict[str, Any] = self.table.plan["spec"]
        return spec

    @property
    def may_have_stopped(self) -> bool:
        return bool(self.spec.get("stop", "at_end") != "at_end")

    @cached_property
    def units(self) -> pd.DataFrame:
        return self.table.named(self.table.units)

    def label(self, variant: str) -> str:
        return f"{self.outline.name}/{variant}"


def joined_log(before: Side, after: Side, common: "pd.Index[str]") -> LogFiles:
    """Its plan also has `pairs` of a baseline and a candidate, and the variants that their own sweep has `decided`."""
    repeats = min(side.spec.get("repeats", 1) for side in (before, after))
    cases = _joined_cases(before, after, common)
    plan = _joined_plan(before, after, repeats)
    writers = [_Writer(side, cases, repeats, plan["spec"]["prices"]) for side in (before, after)]
    order = {name: place for place, name in enumerate(plan["spec"]["variants"])}
    scheduled = sorted(
        (row for writer in writers for row in writer.scheduled()),
        key=lambda row: (row["position"], row["repeat"], order[row["variant"]]),
    )
    began = min(float(side.table.records["at"].iloc[0]) for side in (before, after))
    first = {"state": State.PLAN, "at": began, "revision": 1, "detail": json.dumps(plan)}
    rows = itertools.chain([first], scheduled, *(writer.records() for writer in writers))
    parts = iter(lambda: [row | {"commit": 1} for row in itertools.islice(rows, _ROWS_PER_BATCH)], [])
    data = parquet.encode(pa.RecordBatch.from_pylist(part, LAYOUT.schema) for part in parts)
    folder = f"{before.outline.name} vs {after.outline.name}"
    return LogFiles(_OneCommit(folder, data, before.table.files, after.table.files), folder, LAYOUT)


def _joined_plan(before: Side, after: Side, repeats: int) -> dict[str, Any]:
    pairs = [
        ((before, was), (after, name)) for was, name in zip(before.variants, after.variants, strict=True)
    ]
    every = [one for pair in pairs for one in pair]
    variants = {side.label(name): side.outline.variants[name] for side, name in every}
    scorers = [after.outline.scorers[name] for name in after.scorers]
    spec = {
        "variants": variants,
        "cases": {"cluster": _cluster_column(before, after)},
        "scorer": scorers[0]["settings"],
        "scorers": {scorer["name"]: scorer["settings"] for scorer in scorers},
        "repeats": repeats,
        # A sweep that may stop has chosen its size by its results, which only the anytime-valid test allows for.
        "stop": "when_decided" if before.may_have_stopped or after.may_have_stopped else "at_end",
        "prices": before.outline.prices | after.outline.prices,
    }
    capped = [side.label(name) for side in (before, after) for name in side.table.plan.get("default_cap", [])]
    return {
        "spec": spec,
        "scorers": [scorer | {"is_copy": False} for scorer in scorers],
        "score_range": scorers[0]["score_range"],
        "default_cap": capped,
        "pairs": [[side.label(name) for side, name in pair] for pair in pairs],
        # What each variant's prompts are built from.
        "own_specs": {
            side.label(name): side.spec | {"variants": {side.label(name): side.spec["variants"][name]}}
            for side, name in every
        },
        "decided": [side.label(name) for side, name in every if side.summary["variants"][name]["not_needed"]],
        "command": None,
        "ledger": None,
    }


def _cluster_column(before: Side, after: Side) -> str | None:
    return cluster_column(after.table.plan) or cluster_column(before.table.plan)


def _joined_cases(before: Side, after: Side, common: "pd.Index[str]") -> dict[str, Row]:
    """Each case's `position`, `cluster` and `tags`. Cases that either sweep counts as one observation are one here.

    The order is that of a sweep that may have stopped, so that its results come first.
    """
    leading = before if before.may_have_stopped and not after.may_have_stopped else after
    first = {case_id: case_id for case_id in common}

    def first_of(case_id: str) -> str:
        while first[case_id] != case_id:
            first[case_id] = first[first[case_id]]
            case_id = first[case_id]
        return case_id

    for side in (before, after):
        seen: dict[int, str] = {}
        for case_id, cluster in side.units[["case_id", "cluster"]].drop_duplicates().itertuples(index=False):
            if case_id in first:
                first[first_of(case_id)] = first_of(seen.setdefault(cluster, case_id))
    ids = [case_id for case_id in leading.outline.cells.index if case_id in first]
    if _cluster_column(before, after):
        places: dict[str, int] = {}
        ids.sort(key=lambda case_id: places.setdefault(first_of(case_id), len(places)))
    tags, starts = dict(zip(after.units["case_id"], after.units["tags"], strict=True)), dict[str, int]()
    return {
        case_id: {"position": n, "cluster": starts.setdefault(first_of(case_id), n), "tags": tags[case_id]}
        for n, case_id in enumerate(ids)
    }


class _Writer:
    """One side's rows of the joined log. Its units keep their history, and get the scores of the paired scorers."""

    def __init__(self, side: Side, cases: dict[str, Row], repeats: int, prices: dict[str, Any]) -> None:
        self._side, self._cases, self._prices, units = side, cases, prices, side.units
        paired = units["variant"].isin(side.variants) & units["case_id"].isin(list(cases))
        self._units = units[paired & (units["repeat"] < repeats)]
        self._keys = set(self._units["key"])

    def scheduled(self) -> Iterator[Row]:
        for row in to_rows(self._side.table.read(LAYOUT.schema.names, self._units["scheduled_record"])):
            row = self._renamed(row)
            later = " ".join(f"{row['key']}/{place}" for place in range(1, len(self._side.scorers)))
            yield row | self._cases[row["case_id"]] | {"revision": 1, "score_keys": later or None}

    def records(self) -> Iterator[Row]:
        table, (leading, *later) = self._side.table, self._scores()
        for number, row in zip(table.records.index, table.files.rows(paths=table.paths), strict=False):
            if row["state"] in (State.PLAN, State.SCHEDULED, *_SCORES):
                continue
            if row["key"] is None:
                yield row
            elif row["key"] in self._keys:
                row = self._renamed(row)
                if row["state"] == State.TERMINAL and number in leading:
                    yield from _with_leading_score(row, leading[number])
                else:
                    yield row
        units = to_rows(self._units[["key", "case_id", "variant", "repeat"]])
        for place, scores in enumerate(later, 1):
            for number, unit in zip(self._units.index, map(self._renamed, units), strict=True):
                if score := scores[number]:
                    yield score | unit | {"score_key": f"{unit['key']}/{place}"}

    def _renamed(self, row: Row) -> Row:
        return row | {
            "key": f"{self._side.outline.name}/{row['key']}",
            "variant": self._side.label(row["variant"]),
        }

    def _scores(self) -> Iterator[dict[int, Row | None]]:
        """For each paired scorer, each unit's result as a record of a later score, or None if it has none."""
        table, tables = self._side.table, score_tables(self._side.table)
        for name in self._side.scorers:
            units = tables[name].units.loc[self._units.index]
            rows = table.read(["state", "at", "answered_at", *_OF_A_SCORE], units["record"]).set_axis(
                units.index
            )
            rows["pass_decides"] = units["pass_decides"]  # The table has worked it out for format 1.
            rows["answered_at"] = rows["answered_at"].fillna(rows["at"])
            rows["state"] = rows["state"].replace(State.TERMINAL, State.SCORE)
            if self._side.outline.scorers[name]["is_copy"]:
                rows["judge_cost"] = None
            stands = (units["own"] | (units["state"] == State.TERMINAL)) & (units["outcome"] != "pending")
            stands &= rows["state"].isin(_SCORES)
            scores = {
                number: row | {"scorer": name} if is_there else None
                for number, row, is_there in zip(units.index, to_rows(rows), stands, strict=True)
            }
            if name in self._side.regraded:
                limit = self._side.outline.scorers[name]["settings"]["max"]
                for number, grade in grades_at(table, self._prices, limit).items():
                    if score := scores.get(number):
                        score |= grade
            yield scores


def _with_leading_score(terminal: Row, score: Row | None) -> Iterator[Row]:
    """A unit's end, by the scorer that leads here. If that has not scored it yet, its answer waits."""
    if score and score["state"] == State.SCORE:
        yield terminal | {name: score[name] for name in _OF_A_SCORE}
        return
    yield terminal | dict.fromkeys(_OF_A_SCORE) | {"state": State.ANSWER}
    if score:
        unit = {name: terminal[name] for name in ("key", "case_id", "variant", "repeat")}
        yield score | unit | {"state": State.DEFERRED}


class _OneCommit(Store):
    """A store with one log of one commit. Its blobs are those of the logs that it was made from."""

    def __init__(self, folder: str, data: bytes, *sources: LogFiles) -> None:
        self.address, self._folder, self._data, self._sources = "", folder, data, sources

    def get(self, path: str) -> bytes | None:
        if path.endswith(".parquet"):
            return self._data
        inside = path.removeprefix(self._folder)
        return next(filter(None, (files.store.get(files.folder + inside) for files in self._sources)), None)

    def create(self, path: str, data: bytes) -> bool:
        raise LedgerError("A comparison cannot be written to.")

    def list(self, folder: str) -> dict[str, int]:
        return {f"{1:010}.parquet": len(self._data)} if folder == self._folder else {}
