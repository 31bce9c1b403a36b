"""Rows to and from the bytes of one ledger file."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
from pydantic_core import PydanticSerializationError, to_json

from twoclocks.errors import LedgerDamaged
from twoclocks.text import storable

FORMAT_VERSION = 1
_ROWS_PER_GROUP = 4096
_BATCH_BYTES = 1 << 20
_COMPRESS_FROM_BYTES = 16_384
_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}

Row = dict[str, Any]
"""A record. A column that it leaves out is null."""


class Layout:
    """The columns of one kind of log. Every log also has `commit`, the number of the record's file."""

    def __init__(self, **columns: type) -> None:
        fields = [(name, _TYPES[kind]) for name, kind in {"commit": int, **columns}.items()]
        self.schema = pa.schema(fields)
        self._parsing = pyarrow.json.ParseOptions(self.schema, unexpected_field_behavior="ignore")

    def batches(self, rows: Sequence[Row]) -> list[pa.RecordBatch]:
        """By way of JSON lines, since `pa.array` imports pandas. A number that is not finite becomes null."""
        batches, lines = [], bytearray()
        for row in rows:
            lines += _line(row)
            if len(lines) >= _BATCH_BYTES:
                batches += self._parsed(lines)
                lines = bytearray()
        return batches + self._parsed(lines) if lines else batches

    def _parsed(self, lines: bytearray) -> list[pa.RecordBatch]:
        reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
        return list(pyarrow.json.read_json(pa.BufferReader(lines), reading, self._parsing).to_batches())

    def encode(self, batches: Sequence[pa.RecordBatch]) -> bytes:
        """The random `write` mark lets a writer know its own file after a lost acknowledgement."""
        table = pa.Table.from_batches(batches, self.schema)
        sink = pa.BufferOutputStream()
        with pq.ParquetWriter(
            sink,
            self.schema,
            compression="zstd" if table.get_total_buffer_size() >= _COMPRESS_FROM_BYTES else "none",
            use_dictionary=False,
            write_statistics=False,
            write_page_checksum=True,
            store_schema=False,
        ) as writer:
            writer.write_table(table, row_group_size=_ROWS_PER_GROUP)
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
            if version < 1 or not file.schema_arrow.equals(self.schema):
                raise ValueError("it is not a file of this log")
            yield from file.iter_batches(_ROWS_PER_GROUP, columns=columns, use_threads=False)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise LedgerDamaged(
                f"{name} is damaged ({error}). Restore it from a copy of the ledger."
            ) from error


def _line(row: Row) -> bytes:
    try:
        return to_json(row, inf_nan_mode="null") + b"\n"
    except PydanticSerializationError:
        spelt = {name: storable(value) if isinstance(value, str) else value for name, value in row.items()}
        return to_json(spelt, inf_nan_mode="null") + b"\n"
