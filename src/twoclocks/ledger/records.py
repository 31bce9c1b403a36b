"""Record types, and how they map to the columns of a log."""

import dataclasses
import json
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, get_args, get_type_hints

import pyarrow as pa

from twoclocks.text import storable

_ROWS_PER_BATCH = 256
_ARROW_TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


@dataclass(kw_only=True, slots=True)
class Record:
    """One entry of a log. Each kind is a subclass, whose fields are its columns.

    A field that is not text, a number or a boolean is stored as JSON. A field that is added later needs a
    default, which older files then get. `commit` is the number of the record's file, and is set by the log.
    """

    KIND: ClassVar[str]

    at: float = 0.0
    commit: int = 0


class Layout:
    """The record types of one kind of log. `kind_column` tells them apart in its files.

    `from_format_1` rewrites the rows of an older file as today's records would hold them.
    """

    def __init__(
        self,
        kind_column: str,
        *types: type[Record],
        from_format_1: Callable[[pa.Table], pa.Table] | None = None,
    ) -> None:
        self.kind_column = kind_column
        self.from_format_1 = from_format_1
        self._types = {str(kind.KIND): kind for kind in types}
        self._fields = {kind: _field_types(kind) for kind in types}
        self._values = {kind: operator.attrgetter(*fields) for kind, fields in self._fields.items()}
        columns = {"commit": pa.int64(), kind_column: pa.string()}
        for fields in self._fields.values():
            columns |= {name: arrow_type or pa.string() for name, arrow_type in fields.items()}
        self.schema = pa.schema(columns)
        self._columns = {field.name: field for field in self.schema}

    def batches(self, records: Sequence[Record], *, every_column: bool) -> Iterator[pa.RecordBatch]:
        """The records as Arrow rows. Unless `every_column`, there are only the columns that some of them fill."""
        kinds, filled = {type(record) for record in records}, {self.kind_column}
        for kind in kinds:
            rows = [self._values[kind](record) for record in records if type(record) is kind]
            by_field = zip(self._fields[kind], zip(*rows, strict=True), strict=True)
            filled |= {name for name, values in by_field if values.count(None) < len(values)}
        schema = pa.schema(field for name, field in self._columns.items() if every_column or name in filled)
        as_json = {name for kind in kinds for name, arrow in self._fields[kind].items() if arrow is None}
        for start in range(0, len(records), _ROWS_PER_BATCH):
            some, columns = records[start : start + _ROWS_PER_BATCH], []
            for column, arrow_type in zip(schema.names, schema.types, strict=True):
                name = "KIND" if column == self.kind_column else column
                values = [getattr(record, name, None) for record in some]
                if name in as_json:
                    values = [None if value is None else json.dumps(value) for value in values]
                columns.append(_array(values, arrow_type))
            yield pa.RecordBatch.from_arrays(columns, schema=schema)

    def records(self, table: pa.Table) -> Iterator[Record]:
        """The rows as records. A column or a kind that a later release has added is passed over."""
        columns = table.to_pydict()
        present = {
            name: [
                (field, columns[field], not arrow)
                for field, arrow in self._fields[kind].items()
                if field in columns
            ]
            for name, kind in self._types.items()
        }
        for row, name in enumerate(columns[self.kind_column]):
            if name in present:
                fields = {
                    field: json.loads(value) if is_json else value
                    for field, values, is_json in present[name]
                    if (value := values[row]) is not None
                }
                yield self._types[name](**fields)


def _field_types(kind: type[Record]) -> dict[str, pa.DataType | None]:
    """Each field's Arrow type, or None where it is stored as JSON."""
    hints = get_type_hints(kind)

    def arrow_type(hint: Any) -> pa.DataType | None:
        optional = type(None) in get_args(hint)
        return _ARROW_TYPES.get(get_args(hint)[0] if optional else hint)

    return {field.name: arrow_type(hints[field.name]) for field in dataclasses.fields(kind)}


def _array(values: list[Any], arrow_type: pa.DataType) -> pa.Array:
    try:
        return pa.array(values, arrow_type)
    except UnicodeEncodeError:
        return pa.array([value and storable(value) for value in values], arrow_type)
