"""The files of one log, and reading them in order.

A log is a folder of commits, numbered from 1 with no gap. `_checkpoints/FIRST-LAST-BYTES.parquet` stands
for the commits FIRST to LAST, whose sizes add up to BYTES. It only saves time: no commit is deleted alone,
and a checkpoint whose commits no longer add up is passed over, so that the damaged one is read and named.
"""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from twoclocks.errors import LedgerDamaged
from twoclocks.ledger import parquet
from twoclocks.ledger.deletion import BEING_DELETED
from twoclocks.ledger.records import Layout, Record
from twoclocks.ledger.store import Store

_COMMIT = re.compile(r"(\d{10})\.parquet")
_CHECKPOINT = re.compile(r"(\d{10})-(\d{10})-(\d+)\.parquet")
READ_AHEAD = 8

Row = dict[str, Any]
"""A record as plain columns, for readers that take every kind alike."""


@dataclass(frozen=True)
class Listing:
    """`sizes[n - 1]` is the size of commit n. `paths` are the files that hold each commit once, in order."""

    sizes: list[int]
    paths: list[str]


@dataclass(frozen=True)
class LogFiles:
    """One log's folder in a store. The writers of a `deletable` log watch for its deletion."""

    store: Store
    folder: str
    layout: Layout
    deletable: bool = False

    @property
    def name(self) -> str:
        return self.folder.rpartition("/")[2]

    def exists(self) -> bool:
        """Subfolders do not count, since some stores go on listing them once they are emptied."""
        return any(not name.endswith("/") for name in self.store.list(self.folder)) or bool(
            self.checkpoints()
        )

    def commit_path(self, number: int) -> str:
        return f"{self.folder}/{number:010}.parquet"

    def checkpoint_path(self, first: int, last: int, size: int) -> str:
        return f"{self.folder}/_checkpoints/{first:010}-{last:010}-{size}.parquet"

    def checkpoints(self) -> list[tuple[int, int, int]]:
        """FIRST, LAST and BYTES of each, in order."""
        names = map(_CHECKPOINT.fullmatch, self.store.list(f"{self.folder}/_checkpoints"))
        return sorted((int(found[1]), int(found[2]), int(found[3])) for found in names if found)

    def listing(self, *, checkpoints: bool = True, even_if_marked: bool = False) -> Listing:
        spans, entries = self.checkpoints(), self.store.list(self.folder)
        if BEING_DELETED in entries and not even_if_marked:
            raise LedgerDamaged(
                f"{self.name} is partly deleted. To finish that, run: twoclocks delete {self.name}"
            )
        sizes = self._sizes(entries, at_least=max((last for _, last, _ in spans), default=0))
        longest = {first: (last, size) for first, last, size in spans} if checkpoints else {}
        paths, number = [], 1
        while number <= len(sizes):
            last, size = longest.get(number, (0, -1))
            if sum(sizes[number - 1 : last]) == size:
                paths.append(self.checkpoint_path(number, last, size))
                number = last + 1
            else:
                paths.append(self.commit_path(number))
                number += 1
        return Listing(sizes, paths)

    def _sizes(self, entries: dict[str, int], at_least: int) -> list[int]:
        listed = {int(found[1]): size for name, size in entries.items() if (found := _COMMIT.fullmatch(name))}
        # A listing made during a write can miss a file and still show a later one, so ask for it by name.
        return [
            listed[number] if number in listed else len(self.get(self.commit_path(number)))
            for number in range(1, max([at_least, *listed]) + 1)
        ]

    def get(self, path: str) -> bytes:
        """A file that must be there."""
        data = self.store.get(path)
        if data is None:
            raise LedgerDamaged(
                f"{self.store.address}/{path} is missing, though later records exist. "
                "Restore it from a copy of the ledger."
            )
        return data

    def fetch(self, paths: Sequence[str]) -> list[bytes]:
        """Over a network, all at once."""
        if "://" not in self.store.address or len(paths) == 1:
            return list(map(self.get, paths))
        with ThreadPoolExecutor(READ_AHEAD) as pool:
            return list(pool.map(self.get, paths))

    def decode(self, path: str, data: bytes, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        what = "The checkpoint (safe to delete) " if "/_checkpoints/" in path else ""
        return parquet.decode(data, f"{what}{self.store.address}/{path}", self.layout, columns)

    def _tables(self, columns: Sequence[str] | None, paths: Sequence[str] | None) -> Iterator[pa.Table]:
        paths = self.listing().paths if paths is None else paths
        for start in range(0, len(paths), READ_AHEAD):
            some = paths[start : start + READ_AHEAD]
            for path, data in zip(some, self.fetch(some), strict=True):
                yield from self.decode(path, data, columns)

    def records(self, paths: Sequence[str] | None = None) -> Iterator[Record]:
        """Every record in order, a few files in memory at a time. `paths` defaults to the whole log."""
        for table in self._tables(None, paths):
            yield from self.layout.records(table)

    def batches(
        self, columns: Sequence[str] | None = None, paths: Sequence[str] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """The same as Arrow rows, with exactly these columns. One that a file lacks is null."""
        schema = pa.schema(map(self.layout.schema.field, columns)) if columns else self.layout.schema
        for table in self._tables(columns, paths):
            held = set(table.schema.names)
            arrays = [table[f.name] if f.name in held else pa.nulls(len(table), f.type) for f in schema]
            yield from pa.Table.from_arrays(arrays, schema=schema).to_batches()

    def rows(self, columns: Sequence[str] | None = None, paths: Sequence[str] | None = None) -> Iterator[Row]:
        for batch in self.batches(columns, paths):
            yield from batch.to_pylist()

    def table(self) -> pa.Table:
        return pa.Table.from_batches(self.batches(), self.layout.schema)
