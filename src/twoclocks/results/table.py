"""The table of a sweep's units as they stand, from which every summary, gate, report and export is made."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from twoclocks.errors import NoSuchSweep, Reason
from twoclocks.ledger.files import LogFiles, Row
from twoclocks.ledger.parquet import grouped
from twoclocks.ledger.sweeps import State
from twoclocks.results import format1
from twoclocks.results.unit_value import cut_before_answer, own_cap, unit_value

MOVES = (State.INTENT, State.ANSWER, State.TERMINAL, State.DEFERRED)
"""The records that change a unit's state. Those of a judge's call bear its key too, but do not."""

_CATEGORIES = (
    *("key", "state", "run", "variant", "served_model", "reason", "message", "tags", "detail", "purpose"),
    *("score_key", "score_keys", "parts"),
)
_COUNTERS = ("commit", "revision", "position", "cluster", "attempt")
_FLAGS = ("passed", "pass_decides", "truncated", "found", "applies")
_MEASURES = ("score", "tokens", "latency_s", "not_before", "at", "answered_at")
_LARGE_BATCH_BYTES = 1 << 20
_NULLABLE = {pa.int32(): pd.Int32Dtype(), pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


@dataclass(frozen=True)
class SweepTable:
    """A sweep at one commit, without its long texts, which `read` fetches.

    `records` is the log, indexed by each record's number, with a number `unit` in place of the key.
    `units` holds the last move of each unit of the latest revision, or else its `scheduled` record, in the
    plan's order and under the same index. It has the unit's `position` and `tags`, and these columns:

    - `scheduled_record`: the number of the record that holds its case.
    - `cluster`: the position of the first case that asks the same, or of the first in its cluster.
    - `cluster_weight`: its cluster's size as a share of the largest, or 0 if the sweep names no `cluster`.
    - `value`: what it counts for in a verdict, from 0 to 1, or NaN.
    - `outcome`: passed, wrong, cut_off, not_applicable, error, decided, deferred, uncommitted or pending.

    These are the leading scorer's. `results/scores.py` gives the same for each scorer.
    """

    files: LogFiles
    paths: list[str]
    revision: int
    plan: dict[str, Any]
    records: pd.DataFrame
    units: pd.DataFrame

    def of(self, *states: State) -> pd.DataFrame:
        """The records of these kinds."""
        return self.records[self.records["state"].isin(states)]

    def read(self, columns: Sequence[str], numbers: "pd.Series[int] | pd.Index[int]") -> pd.DataFrame:
        """Any columns of the records with these numbers, read from the ledger. No other record's text is held."""
        wanted = np.unique(numbers)
        return to_frame(self.arrow(columns, wanted)).set_axis(wanted).reindex(numbers)

    def arrow(self, columns: Sequence[str], wanted: np.ndarray) -> pa.Table:
        """The same as Arrow rows, for numbers in rising order."""
        parts = list[pa.RecordBatch]()
        for batch, [rows] in picked(self.files.batches(columns, self.paths), [wanted]):
            if len(rows) or not parts:
                parts.append(rows)
            if batch.nbytes > _LARGE_BATCH_BYTES:  # The few rows that are kept stop its memory being reused.
                pa.default_memory_pool().release_unused()
        return pa.Table.from_batches(parts).combine_chunks()

    def named(self, records: pd.DataFrame) -> pd.DataFrame:
        """Some of the `records` or `units`, with each one's `key`, `case_id` and `repeat`."""
        return records.join(self.read(["key", "case_id", "repeat"], records.index))


def picked(
    batches: Iterable[pa.RecordBatch], groups: Sequence[np.ndarray]
) -> Iterator[tuple[pa.RecordBatch, list[pa.RecordBatch]]]:
    """Each batch of a log, with its rows in each group. A group holds records' numbers, in rising order."""
    start = 0
    for batch in batches:
        inside = (wanted[slice(*wanted.searchsorted([start, start + len(batch)]))] for wanted in groups)
        yield batch, [batch.take(numbers - start) for numbers in inside]
        start += len(batch)


def read_table(files: LogFiles, commit: int | None = None) -> SweepTable:
    """The sweep as it stood at a commit, by default the latest."""
    if not (paths := files.listing().paths):
        raise NoSuchSweep(f"There is no sweep named {files.name!r} in the ledger at {files.store.address}.")
    records = _read_records(files, paths)
    if commit is not None:
        records = records.iloc[: records["commit"].searchsorted(commit, side="right")]
    latest = records[records["state"] == State.PLAN].iloc[-1]
    revision, plan = int(latest["revision"]), json.loads(latest["detail"])
    table = SweepTable(files, paths, revision, plan, records, _last_moves(records, revision))
    if plan.get("lacks_clusters"):
        format1.fill_in(table.units, plan["spec"], table.read)
    sizes = table.units.groupby("cluster")["position"].transform("size").to_numpy(float)
    table.units["cluster_weight"] = sizes / sizes.max() if cluster_column(plan) else 0.0
    add_outcomes(table.units, plan, plan["score_range"])
    return table


def _read_records(files: LogFiles, paths: list[str]) -> pd.DataFrame:
    """It converts a column at a time, so that the log is never held twice."""
    batches = grouped(files.batches([*_CATEGORIES, *_COUNTERS, *_FLAGS, *_MEASURES], paths))
    log = pa.Table.from_batches(map(_compact, batches))
    columns = {}
    for name in [name for name in log.column_names if name != "key"]:
        columns[name], log = to_frame(log.select([name]))[name], log.drop_columns(name)
        pa.default_memory_pool().release_unused()
    columns["unit"] = pd.Series(log["key"].combine_chunks().indices.fill_null(-1).to_numpy())
    return pd.DataFrame(columns, copy=False)


def _compact(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The rows in little memory. A scorer's `message` and `detail` can be long, so they are left out."""
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    for name in ("message", "detail"):
        columns[name] = pc.if_else(batch["passed"].is_null(), batch[name], None)
    columns |= {name: columns[name].dictionary_encode() for name in _CATEGORIES}
    return pa.record_batch(columns | {name: columns[name].cast(pa.int32()) for name in _COUNTERS})


def _last_moves(records: pd.DataFrame, revision: int) -> pd.DataFrame:
    in_plan = (records["state"] == State.SCHEDULED) & (records["revision"] == revision)
    planned = records.loc[in_plan, ["unit", "position", "cluster", "tags"]]
    last = records.loc[records["state"].isin(MOVES), "unit"].drop_duplicates(keep="last")
    moved = pd.Series(last.index, index=last).reindex(planned["unit"], fill_value=-1).to_numpy()
    planned = planned.reset_index(names="scheduled_record").set_axis(
        np.where(moved < 0, planned.index, moved)
    )
    planned["cluster"] = planned["cluster"].fillna(planned["position"])
    return records.drop(columns=planned.columns, errors="ignore").loc[planned.index].join(planned)


def add_outcomes(units: pd.DataFrame, plan: dict[str, Any], score_range: list[float] | None) -> None:
    """Set the `outcome` and `value` of one scorer's results."""
    passed, truncated, found = units[["passed", "truncated", "found"]].to_numpy(float, na_value=np.nan).T
    score = units["score"].mask(units["pass_decides"].fillna(False)).to_numpy()
    cut = np.zeros(len(units), bool)
    for name, params in variant_params(plan).items():
        cut |= cut_before_answer(truncated, found, own_cap(params)) & (units["variant"] == name).to_numpy()
    first_that_holds = {
        "cut_off": cut & ~np.isnan(passed),
        "passed": passed == 1,
        "wrong": passed == 0,
        "not_applicable": ~units["applies"].to_numpy(bool, na_value=True),
        "error": units["state"] == State.TERMINAL,
        "decided": units["reason"] == Reason.DECIDED,
        "deferred": units["state"] == State.DEFERRED,
        "pending": units["state"] == State.SCHEDULED,
        "uncommitted": np.ones(len(units), bool),
    }
    codes = np.array(list(first_that_holds.values())).argmax(axis=0)
    units["outcome"] = pd.Categorical.from_codes(codes, pd.Index(list(first_that_holds)))
    units["value"] = unit_value(passed, score, score_range)


def cluster_column(plan: dict[str, Any]) -> str | None:
    """The column that says which cases are not independent, if the sweep names one."""
    cases = plan["spec"].get("cases")
    return cases.get("cluster") if isinstance(cases, dict) else None


def variant_params(plan: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each variant's request parameters, the baseline's first."""
    spec = plan["spec"]
    return {name: spec.get("params", {}) | own.get("params", {}) for name, own in spec["variants"].items()}


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Arrow rows as a DataFrame, in which whole numbers and booleans keep their type where some are missing."""
    frame: pd.DataFrame = table.to_pandas(types_mapper=_NULLABLE.get, split_blocks=True, use_threads=False)
    return frame


def to_rows(frame: pd.DataFrame) -> list[Row]:
    """A DataFrame's rows as plain values, with None for a missing one."""
    names, columns = list(map(str, frame.columns)), map(to_list, (frame[name] for name in frame))
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def to_list(column: "pd.Series[Any]") -> list[Any]:
    """A column as plain values, with None for a missing one."""
    values: list[Any] = column.to_numpy(object, na_value=None).tolist()  # type: ignore[call-overload]
    return values


def tally(column: "pd.Series[Any]") -> dict[str, int]:
    """How often each value occurs, commonest first."""
    times = column.value_counts(sort=False).sort_values(ascending=False, kind="stable")
    return {str(value): number for value, number in times[times > 0].items()}
