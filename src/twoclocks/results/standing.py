"""Where each unit of a sweep stands, read from the light columns of its log."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twoclocks.cases.values import variable
from twoclocks.errors import BadInput
from twoclocks.ledger.columns import Array, Columns, read_columns
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.sweeps import State

_TEXTS = ("key", "state", "run", "variant", "served_model", "reason", "message", "tags", "detail")
_NUMBERS: dict[str, type] = {
    **dict.fromkeys(("revision", "position", "cluster", "attempt"), np.float32),
    **dict.fromkeys(("passed", "truncated", "found"), np.float32),
    **dict.fromkeys(("score", "tokens", "not_before", "at", "answered_at"), np.float64),
}
_PLANNED = ("key", "case_id", "variant", "repeat", "case", "expected", "tags")
_OUTCOME = (
    *("state", "passed", "score", "output", "extracted", "truncated", "reason", "message", "latency_s"),
    *("found", "detail", "answered_at"),
)
MOVES = (State.INTENT, State.ANSWER, State.TERMINAL, State.DEFERRED)


@dataclass(frozen=True)
class Standing:
    """`records` is the whole log in order, with `key` as a number alone, and true and false as 1 and 0.

    `planned` are the latest revision's `scheduled` records. `units` holds the last record of each, with the
    unit's position and tags, and as its `cluster` the position of the first case that asks the same.
    """

    name: str
    paths: list[str]
    commit: int
    records: Columns
    planned: Columns
    units: Columns
    revision: int
    plan: dict[str, Any]
    variants: list[str]

    def of(self, *states: State) -> Columns:
        return self.records.having("state", *states)

    def claims(self) -> list[tuple[str, dict[str, Any]]]:
        """Each run with its claim's detail, in order."""
        claims = self.of(State.CLAIM)
        details = [json.loads(detail or "{}") for detail in claims.text("detail")]
        return list(zip(claims.text("run"), details, strict=True))


def read_standing(files: LogFiles) -> Standing:
    name, listing = files.folder.rpartition("/")[2], files.listing()
    if not listing.paths:
        raise BadInput(f"There is no sweep named {name!r} in the ledger at {files.store.address}.")
    records = read_columns(map(_light, files.batches([*_TEXTS, *_NUMBERS], listing.paths)), _NUMBERS)
    last = np.full(len(records.texts.pop("key")), -1, np.int32)
    plans, moves = records.having("state", State.PLAN), records.having("state", *MOVES)
    revision, plan = int(plans["revision"][-1]), json.loads(plans.text("detail")[-1])
    planned = records.where(records.holds("state", State.SCHEDULED) & (records["revision"] == revision))
    np.maximum.at(last, moves["key"], moves.rows)
    moved = last[planned["key"]]
    units = records.where(np.where(moved >= 0, moved, planned.rows))
    for column in ("position", "tags"):
        records.arrays[column][units.rows] = planned[column]
    clusters = planned["cluster"]
    if plan.get("lacks_clusters"):
        clusters = _format1_clusters(files, listing.paths, revision, plan["spec"])
    records.arrays["cluster"][units.rows] = np.where(np.isnan(clusters), planned["position"], clusters)
    variants = list(plan["spec"]["variants"])
    return Standing(
        name, listing.paths, len(listing.sizes), records, planned, units, revision, plan, variants
    )


def _light(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A scorer's explanation and details can be long, and only those of records with no score are needed."""
    for name in ("message", "detail"):
        kept = pc.if_else(batch["passed"].is_null(), batch[name], pa.nulls(len(batch), pa.string()))
        batch = batch.set_column(batch.schema.get_field_index(name), name, kept)
    return batch


def _format1_clusters(files: LogFiles, paths: list[str], revision: int, spec: dict[str, Any]) -> Array:
    """For each scheduled unit, the position of the first case with the same columns apart from its id."""
    source = spec.get("cases")
    id_column = variable((source.get("id") if isinstance(source, dict) else None) or "id")
    first: dict[bytes, int] = {}
    clusters = []
    for row in files.rows(["state", "revision", "position", "case"], paths):
        if row["state"] == State.SCHEDULED and row["revision"] == revision:
            fields = {
                name: cell for name, cell in json.loads(row["case"]).items() if variable(name) != id_column
            }
            question = json.dumps(fields or row["case"], sort_keys=True).encode()
            clusters.append(first.setdefault(hashlib.sha256(question).digest(), row["position"]))
    return np.array(clusters, float)


def units_table(files: LogFiles) -> pa.Table:
    """Each unit of the latest revision, with the outcome in its last record. No other record's text is held."""
    standing = read_standing(files)

    def taken(columns: tuple[str, ...], rows: Array) -> pa.Table:
        wanted, start, parts = np.zeros(len(standing.records), bool), 0, []
        wanted[rows] = True
        for batch in files.batches(columns, standing.paths):
            parts.append(batch.filter(wanted[start : (start := start + len(batch))]))
        table = pa.Table.from_batches(parts)
        # Reordering joins a column's chunks, and plain strings end at 2 GiB.
        wide = (f.with_type(pa.large_string()) if f.type == pa.string() else f for f in table.schema)
        return table.cast(pa.schema(wide))

    planned = taken(_PLANNED, standing.planned.rows)
    outcomes = taken(_OUTCOME, standing.units.rows).take(standing.units.rows.argsort().argsort())
    return pa.table([*planned.columns, *outcomes.columns], [*_PLANNED, *_OUTCOME])
