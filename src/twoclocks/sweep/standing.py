"""Where each unit of a sweep stands, read from the light columns of its log."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from twoclocks.errors import BadInput
from twoclocks.ledger.files import LogFiles
from twoclocks.sweep.records import State

_TEXTS = ("key", "state", "run", "variant", "served_model", "reason", "message", "tags", "detail")
_SMALL_NUMBERS = ("revision", "position", "attempt", "passed")
_NUMBERS = ("score", "tokens", "not_before")
_COLUMNS = (*_TEXTS, *_SMALL_NUMBERS, *_NUMBERS, "truncated")
_ROWS_AT_ONCE = 4096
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

    def claims(self) -> list[tuple[str, dict[str, Any]]]:
        """Each run with its claim's detail, in order."""
        claims = self.of(State.CLAIM, "run", "detail").itertuples(index=False)
        return [(run, {} if pd.isna(detail) else json.loads(detail)) for run, detail in claims]


def read_standing(files: LogFiles) -> Standing:
    name, listing = files.folder.rpartition("/")[2], files.listing()
    if not listing.paths:
        raise BadInput(f"There is no sweep named {name!r} in the ledger at {files.store.address}.")
    records = _records(files, listing.paths)
    plans = records[records["state"] == State.PLAN]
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
    """Each distinct text is held once, and a record holds its number."""
    parts: dict[str, list[np.ndarray]] = {name: [] for name in _COLUMNS}
    texts: dict[str, dict[str, int]] = {name: {} for name in _TEXTS}
    for batch in _joined(files.batches(_COLUMNS, paths)):
        for name in _TEXTS:
            # A scorer's explanation can be long, and only those of deferrals and errors are needed.
            column = (
                pc.if_else(batch["passed"].is_null(), batch[name], None) if name == "message" else batch[name]
            )
            parts[name].append(_numbered(column, texts[name]))
        for name in (*_SMALL_NUMBERS, *_NUMBERS):
            kind = np.float32 if name in _SMALL_NUMBERS else np.float64
            parts[name].append(batch[name].cast(pa.float64()).to_numpy(zero_copy_only=False).astype(kind))
        parts["truncated"].append(batch["truncated"].fill_null(False).to_numpy(zero_copy_only=False))
    del texts["key"]
    columns: dict[str, Any] = {name: np.concatenate(parts.pop(name)) for name in _COLUMNS}
    for name, known in texts.items():
        columns[name] = pd.Categorical.from_codes(columns[name], pd.Index(list(known), dtype=object))
    return pd.DataFrame(columns, copy=False)


def _joined(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Small commits are converted together, since each conversion has a fixed cost."""
    waiting, rows = list[pa.RecordBatch](), 0
    for batch in batches:
        if rows >= _ROWS_AT_ONCE:
            yield pa.concat_batches(waiting)
            waiting, rows = [], 0
        waiting.append(batch)
        rows += len(batch)
    yield pa.concat_batches(waiting)


def _numbered(column: pa.Array, known: dict[str, int]) -> np.ndarray:
    """A null is -1."""
    encoded = column.dictionary_encode()
    numbers = [known.setdefault(text, len(known)) for text in encoded.dictionary.to_pylist()]
    kind = np.min_scalar_type(-len(known) - 1)
    numbered: np.ndarray = np.array([*numbers, -1], kind).take(encoded.indices.fill_null(-1).to_numpy())
    return numbered
