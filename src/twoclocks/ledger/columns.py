"""A whole log in little memory: a NumPy array for each column, with each distinct text held once.

Arrow's own conversion to NumPy would import pandas.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from twoclocks.ledger.parquet import grouped

Array = NDArray[Any]


@dataclass(frozen=True)
class Columns:
    """The records numbered `rows`. A null is NaN. A text is its place in `texts`, and a null text is -1."""

    arrays: dict[str, Array]
    texts: dict[str, list[str]]
    rows: Array

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name][self.rows]

    def where(self, chosen: Array) -> "Columns":
        return replace(self, rows=self.rows[chosen])

    def holds(self, name: str, *texts: str) -> Array:
        """For each record, whether the column is one of the texts."""
        return np.array([*(text in texts for text in self.texts[name]), False])[self[name]]

    def having(self, name: str, *texts: str) -> "Columns":
        return self.where(self.holds(name, *texts))

    def text(self, name: str) -> list[str]:
        """A null is empty."""
        return [self.texts[name][number] if number >= 0 else "" for number in self[name].tolist()]

    def tally(self, name: str) -> dict[str, int]:
        """How often each text occurs, commonest first."""
        numbers = self[name]
        times = np.bincount(numbers[numbers >= 0])
        return {self.texts[name][n]: int(times[n]) for n in np.argsort(-times, kind="stable") if times[n]}


def read_columns(batches: Iterable[pa.RecordBatch], numbers: Mapping[str, type]) -> Columns:
    """`numbers` gives the type of float for each column that is not text. There must be a batch."""
    parts: dict[str, list[Array]] = {}
    known: dict[str, dict[str, int]] = {}
    for batch in grouped(batches):
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            if name in numbers:
                part = _filled(column.cast(pa.float64(), safe=False), np.nan, numbers[name])
            else:
                part = _numbered(column, known.setdefault(name, {}))
            parts.setdefault(name, []).append(part)
    texts = {name: list(known.pop(name)) for name in list(known)}
    arrays = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    return Columns(arrays, texts, np.arange(len(arrays[name]), dtype=np.int32))


def _filled(column: pa.Array, null: float, kind: type) -> Array:
    values: Array = np.full(len(column), null, kind)
    values[np.from_dlpack(column.is_valid().cast(pa.uint8())).view(bool)] = np.from_dlpack(column.drop_null())
    return values


def _numbered(column: pa.Array, known: dict[str, int]) -> Array:
    encoded = column.dictionary_encode()
    numbers = [known.setdefault(text, len(known)) for text in encoded.dictionary.to_pylist()]
    kind = np.min_scalar_type(-len(known) - 1)
    return np.array([*numbers, -1], kind).take(_filled(encoded.indices, -1, np.int32))
