"""Rows to and from the bytes of one ledger file."""

import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from twoclocks.errors import LedgerDamaged
from twoclocks.text import storable

FORMAT_VERSION = 2
ROWS_PER_BATCH = 256
_GROUP_ROWS, _GROUP_BYTES = 4096, 4 << 20
_ZSTD_FROM_BYTES = 1 << 17
"""zstd packs better than Snappy, but doubles the time of a small commit."""
_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}

Row = dict[str, Any]
"""A record. A column that it leaves out is null."""


class _NoPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def leave_pandas_out() -> None:
    """Arrow imports pandas at its first conversion, only to ask whether the rows are a data frame.

    That costs 35 MB and 0.15 s. After this it takes pandas for absent, until something needs a data frame.
    """
    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)


class Layout:
    """The columns of one kind of log. Every log also has `commit`, the number of the record's file."""

    def __init__(self, **columns: type) -> None:
        fields = [(name, _TYPES[kind]) for name, kind in {"commit": int, **columns}.items()]
        self.schema = pa.schema(fields)
        self._struct = pa.struct(fields)

    def batches(self, rows: Sequence[Row]) -> Iterator[pa.RecordBatch]:
        return (self._batch(rows[i : i + ROWS_PER_BATCH]) for i in range(0, len(rows), ROWS_PER_BATCH))

    def _batch(self, rows: Sequence[Row]) -> pa.RecordBatch:
        try:
            return pa.RecordBatch.from_struct_array(pa.array(rows, self._struct))
        except UnicodeEncodeError:
            return self._batch(
                [{k: storable(v) if isinstance(v, str) else v for k, v in r.items()} for r in rows]
            )

    def encode(self, batches: Iterable[pa.RecordBatch]) -> bytes:
        """The random `write` mark lets a writer know its own file after a lost acknowledgement."""
        groups = grouped(batches)
        first = next(groups)
        sink = pa.BufferOutputStream()
        with pq.ParquetWriter(
            sink,
            self.schema,
            compression="zstd" if first.get_total_buffer_size() >= _ZSTD_FROM_BYTES else "snappy",
            use_dictionary=False,
            write_statistics=False,
            write_page_checksum=True,
            store_schema=False,
        ) as writer:
            for group in itertools.chain([first], groups):
                writer.write_batch(group)
            writer.add_key_value_metadata(
                {"twoclocks.format": str(FORMAT_VERSION), "twoclocks.write": os.urandom(12).hex()}
            )
        return bytes(sink.getvalue())

    def decode(
        self, data: bytes, name: str, columns: Sequence[str] | None = None
    ) -> Iterator[pa.RecordBatch]:
        try:
            file = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
            version = int((file.metadata.metadata or {}).get(b"twoclocks.format", 0))
            if version > FORMAT_VERSION:
                raise LedgerDamaged(
                    f"{name} has ledger format {version}, and this twoclocks reads up to format "
                    f"{FORMAT_VERSION}. Upgrade twoclocks."
                )
            if version < 1 or not set(self.schema.names[:2]) <= set(file.schema_arrow.names):
                raise ValueError("it is not a file of this log")
            wanted = pa.schema(map(self.schema.field, columns)) if columns else self.schema
            for group in range(file.num_row_groups):
                table = file.read_row_group(group, wanted.names, use_threads=False)
                table = pa.concat_tables([wanted.empty_table(), table], promote_options="default")
                yield from table.to_batches()
        except (pa.ArrowException, OSError, ValueError) as error:
            raise LedgerDamaged(
                f"{name} is damaged ({error}). Restore it from a copy of the ledger."
            ) from error


def grouped(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Join small batches, since each has a fixed cost, but never hold much at once."""
    waiting, rows, size = list[pa.RecordBatch](), 0, 0
    for batch in batches:
        if rows >= _GROUP_ROWS or size >= _GROUP_BYTES:
            yield pa.concat_batches(waiting)
            waiting, rows, size = [], 0, 0
        waiting.append(batch)
        rows, size = rows + len(batch), size + batch.get_total_buffer_size()
    if waiting:
        yield pa.concat_batches(waiting) if len(waiting) > 1 else waiting[0]
