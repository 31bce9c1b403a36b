"""Where each unit of a sweep stands, read from the light columns of its log."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from twoclocks.errors import BadInput
from twoclocks.ledger.files import LogFiles
from twoclocks.sweep.records import State

_NAMES = ("state", "run", "variant", "served_model", "reason", "tags")
_NUMBERS = ("at", "revision", "position", "attempt", "score", "tokens", "not_before")
_COLUMNS = (*_NAMES, *_NUMBERS, "key", "passed", "truncated", "message", "detail")
_MOVES = [State.INTENT, State.ANSWER, State.TERMINAL, State.DEFERRED]
_OUTCOME = ["state", "passed", "score", "truncated", "served_model", "reason", "message", "not_before"]


@dataclass(frozen=True)
class Standing:
    """`records` is the whole log in order, with `key` as a number and `passed` as 1, 0 or NaN.

    `units` are those of the latest revision, each with the outcome columns of its last record, and `record`,
    that record's number. A unit with no other record has the state `scheduled`.
    """

    name: str
    commit: int
    records: pd.DataFrame
    units: pd.DataFrame
    revision: int
    plan: dict[str, Any]
    variants: list[str]

    def of(self, state: State, *columns: str) -> pd.DataFrame:
        """Some columns of the records in one state."""
        return self.records.loc[self.records["state"] == state, list(columns)]


def read_standing(files: LogFiles) -> Standing:
    name, listing = files.folder.rpartition("/")[2], files.listing()
    records = _records(files, listing.paths)
    plans = records[records["state"] == State.PLAN]
    if plans.empty:
        raise BadInput(f"There is no sweep named {name!r} in the ledger at {files.store.address}.")
    revision, plan = int(plans["revision"].iloc[-1]), json.loads(plans["detail"].iloc[-1])
    planned = (records["state"] == State.SCHEDULED) & (records["revision"] == revision)
    units = records.loc[planned, ["key", "variant", "position", "tags"]]
    keys = records["key"].to_numpy()
    moves = np.flatnonzero(records["state"].isin(_MOVES))
    last = np.full(keys.max() + 1, -1)
    np.maximum.at(last, keys[moves], moves)
    record = np.where(last[units["key"]] >= 0, last[units["key"]], units.index)
    outcomes = records[_OUTCOME].take(record).set_axis(units.index)
    units = pd.concat([units, outcomes], axis=1).assign(record=record)
    return Standing(name, len(listing.sizes), records, units, revision, plan, list(plan["spec"]["variants"]))


def _records(files: LogFiles, paths: list[str]) -> pd.DataFrame:
    parts: dict[str, list[pa.Array]] = {name: [] for name in _COLUMNS}
    for batch in files.batches(_COLUMNS, paths):
        for name, chunks in parts.items():
            chunks.append(_light(batch, name))
    # One column at a time, so that the log is never held twice.
    columns = {
        name: _column(name, pa.chunked_array(parts.pop(name), files.layout.schema.field(name).type))
        for name in _COLUMNS
    }
    return pd.DataFrame(columns, copy=False)


def _light(batch: pa.RecordBatch, name: str) -> pa.Array:
    """A scorer's explanation can be long, and only the messages of deferrals and errors are needed."""
    column = batch[name]
    if name == "message" and column.null_count < len(column):
        return column.take(pc.if_else(batch["passed"].is_null(), np.arange(len(column)), None))
    return column


def _column(name: str, column: pa.ChunkedArray) -> Any:
    if name == "key":
        numbered = column.dictionary_encode().chunks
        return pa.chunked_array([chunk.indices for chunk in numbered], pa.int32()).fill_null(-1).to_numpy()
    if name in _NAMES:
        return column.dictionary_encode().to_pandas()
    if name == "passed":
        return column.cast(pa.float32()).to_numpy()
    return (column.fill_null(False) if name == "truncated" else column).to_pandas()
