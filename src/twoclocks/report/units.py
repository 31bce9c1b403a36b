"""The table of units with its long texts, a part at a time, for the reports that list every unit."""

import contextlib
import json
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from twoclocks.cases.values import as_text
from twoclocks.ledger.parquet import grouped
from twoclocks.results.calls import sent_calls
from twoclocks.results.costs import read_costs
from twoclocks.results.score_columns import each_score
from twoclocks.results.table import MOVES, SweepTable, picked, to_frame, to_list
from twoclocks.text import printable

_TEXTS = {
    "scheduled_record": ["case", "expected"],
    "output_record": ["output", "thinking", "stderr"],
    "last_record": ["extracted", "message", "detail"],
}
_COLUMNS = [name for names in _TEXTS.values() for name in names]
_DIGITS = re.compile(r"[0-9]+")
_HELD_CHARACTERS, _PART_CHARACTERS = 16_000_000, 1_000_000
"""How much text is in memory, and how much a report is handed at once."""
_ROW_CHARACTERS = 200
"""What a unit's other columns count as."""


class UnitTexts:
    """`units` is by case id, then variant, then repeat. `lengths` has the size of each record's texts."""

    def __init__(self, table: SweepTable) -> None:
        self.table = table
        # Filled in place: a small array kept for each batch would stop the large batches' memory being reused.
        measured = [*_COLUMNS, "transcript", "images"]
        lengths, start = np.empty((len(table.records), len(measured)), np.float32), 0
        for batch in table.files.batches(measured, table.paths):
            rows = lengths[start : (start := start + len(batch))]
            rows[:] = np.transpose([pc.utf8_length(column) for column in batch.columns])[: len(rows)]
        self.lengths = pd.DataFrame(lengths[:, :-2], columns=_COLUMNS, copy=False)
        self.transcript_lengths = pd.Series(lengths[:, -2], copy=False)
        self.has_images = pd.Series(~np.isnan(lengths[:, -1]))

    @cached_property
    def units(self) -> pd.DataFrame:
        records, units = self.table.records, self.table.named(self.table.units)
        # An answer that waits for its judge is in an earlier record than the deferral.
        moves = records.loc[records["state"].isin(MOVES), ["unit", "served_model", "latency_s", "truncated"]]
        moves["output_record"] = moves.index.to_series().where(self.lengths["output"].notna())
        calls = zip(("calls", "judge_calls"), sent_calls(self.table), strict=True)
        counts = {name: records.index.isin(sent.index) for name, sent in calls}
        totals = records[["unit", "tokens"]].assign(**counts).groupby("unit").sum()
        added = totals.join(moves.groupby("unit").last())
        units = units.drop(columns=added.columns, errors="ignore").join(added, on="unit")
        units["last_record"] = units.index
        units["output_record"] = units["output_record"].fillna(units["last_record"]).astype(int)
        units["variant"] = units["variant"].cat.set_categories(list(self.table.plan["spec"]["variants"]))
        units = units.take(_order(units))
        units["case_number"] = pd.factorize(units["case_id"])[0]
        sizes = (self.lengths[names].sum(axis=1).to_numpy(int)[units[at]] for at, names in _TEXTS.items())
        return units.assign(characters=sum(sizes, _ROW_CHARACTERS))

    @cached_property
    def priced_units(self) -> pd.DataFrame:
        """The `units`, with what each one's answer and scores cost."""
        costs = read_costs(self.table)
        units = costs.added_to(self.units)
        # A score that was carried over, or made from stored replies, has calls that were not sent for this unit.
        behind_scores = units["unit"].map(costs.judges["calls"]).fillna(0).astype(int)
        return units.assign(judge_calls=units["judge_calls"].clip(lower=behind_scores))

    @cached_property
    def scores(self) -> dict[str, pd.DataFrame]:
        """Each scorer's results, if there are several."""
        return each_score(self.table)

    def parts(self, units: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """These of the `units`, in their order, with their texts."""
        shares = list(_split(units, _HELD_CHARACTERS))
        groups = [np.unique(some[list(_TEXTS)]) for some in shares]
        read = self._texts_of(groups)
        for some, records in zip(shares, groups, strict=True):
            texts = next(read)
            for part in _split(some, _PART_CHARACTERS):
                places = {at: records.searchsorted(part[at]) for at in _TEXTS}
                own = {name: texts[name].take(places[at]) for at, names in _TEXTS.items() for name in names}
                rest = part.drop(columns=_COLUMNS, errors="ignore")
                yield pd.concat([rest, to_frame(pa.table(own)).set_axis(part.index)], axis=1)
            del texts  # Before the next are read.

    def _texts_of(self, groups: list[np.ndarray]) -> Iterator[pa.Table]:
        """The texts of each group of records. One pass over the ledger deals them out to temporary files."""
        files = self.table.files
        schema = pa.schema(map(files.layout.schema.field, _COLUMNS))
        with contextlib.ExitStack() as stack:
            spools = [stack.enter_context(tempfile.TemporaryFile()) for _ in groups]
            writers = [pa.ipc.new_stream(spool, schema) for spool in spools]
            for _, parts in picked(grouped(files.batches(_COLUMNS, self.table.paths)), groups):
                for rows, writer in zip(parts, writers, strict=True):
                    writer.write_batch(rows)
            for spool in spools:
                spool.seek(0)
                yield pa.ipc.open_stream(spool).read_all().combine_chunks()


def _split(units: pd.DataFrame, characters: int) -> Iterator[pd.DataFrame]:
    start = 0
    for _, size in sorted((units["characters"].cumsum() // characters).value_counts().items()):
        yield units.iloc[start : (start := start + size)]


def converted(column: "pd.Series[Any]", convert: Callable[[Any], Any]) -> "pd.Series[Any]":
    """The column with each distinct value converted once. It holds objects, as pandas' text has no lone surrogate."""
    return pd.Series(converted_list(column, convert), column.index, dtype=object)


def converted_list(column: "pd.Series[Any]", convert: Callable[[Any], Any]) -> list[Any]:
    """The same as a list, with None for a missing value."""
    if not column.count():
        return [None] * len(column)
    values = to_list(column)
    results = {value: convert(value) for value in set(values) - {None}}
    return list(map(results.get, values))


def _order(units: pd.DataFrame) -> np.ndarray:
    """The units' places by case id, then variant, then repeat. `q2` comes before `q10`."""
    ids = to_list(units["case_id"])
    padded = [_DIGITS.sub(lambda digits: digits[0].zfill(12), case_id) for case_id in ids]
    keys = {"padded": padded, "id": ids, "variant": units["variant"].cat.codes, "repeat": units["repeat"]}
    return np.asarray(pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys]))


def parsed(column: "pd.Series[str]") -> list[Any]:
    """The value of each JSON text in a column that lacks none."""
    values: list[Any] = json.loads(f"[{','.join(to_list(column))}]")
    return values


def listed(stored: str) -> list[str]:
    """A case's `expected` values or `tags`, from their JSON."""
    return list(map(as_text, json.loads(stored)))


def clipped(text: str, limit: int) -> str:
    """The start and the end of a long text, where an answer usually is."""
    if len(text) <= limit + 80:
        return text
    note = f"[… {len(text) - limit:,} more characters are in the ledger …]"
    return f"{text[: limit // 2]}\n{note}\n{text[limit // 2 - limit :]}"


def page_text(text: str, limit: int | None) -> str:
    """A text as a page shows it: printable, and clipped if there is a `limit`."""
    return printable((text if limit is None else clipped(text, limit)).replace("\r\n", "\n"))
