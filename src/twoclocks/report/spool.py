"""A sweep's log copied to a temporary database, so that reports can sort it without holding it in memory."""

import contextlib
import json
import re
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any

from twoclocks.errors import Reason
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.sweeps import State
from twoclocks.results.calls import JUDGE_STATES
from twoclocks.results.fields import Summary

# Long text comes last, so that a query of the other columns need not read past it.
_COLUMNS = (
    *("commit", "state", "revision", "at", "run", "key", "case_id", "variant", "repeat", "attempt", "passed"),
    *("attempt_id", "found", "answered_at"),
    *("score", "truncated", "served_model", "tokens", "latency_s", "reason", "tags", "detail", "expected"),
    *("extracted", "message", "case", "output", "thinking"),
)
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Unit:
    """`last` is the unit's latest move, or its `scheduled` record. `history` also holds its judge's calls."""

    scheduled: sqlite3.Row
    history: list[sqlite3.Row]

    @cached_property
    def moves(self) -> list[sqlite3.Row]:
        return [record for record in self.history if record["state"] not in JUDGE_STATES]

    @property
    def last(self) -> sqlite3.Row:
        return self.moves[-1] if self.moves else self.scheduled

    @property
    def outcome(self) -> str:
        state, passed = self.last["state"], self.last["passed"]
        if state == State.TERMINAL:
            return "error" if passed is None else "passed" if passed else "wrong"
        if self.last["reason"] == Reason.DECIDED:
            return "decided"
        return {State.SCHEDULED: "pending", State.DEFERRED: "deferred"}.get(state, "uncommitted")

    def records(self, state: State) -> int:
        return sum(record["state"] == state for record in self.history)

    @property
    def tokens(self) -> int:
        return sum(record["tokens"] or 0 for record in self.history)

    def latest(self, column: str) -> Any:
        """An answer that waits for its judge is in an earlier record than the deferral."""
        for record in reversed(self.moves):
            if (value := record[column]) is not None:
                return value
        return None

    def listed(self, column: str) -> list[str]:
        """The case's `expected` values or `tags`."""
        return [as_text(value) for value in json.loads(self.scheduled[column] or "[]")]


class Spool:
    """`records` holds the log as far as the summary read it, with only the latest revision's plan."""

    def __init__(self, database: sqlite3.Connection, summary: Summary) -> None:
        self.query = database.execute
        self.summary = summary
        places = {name: place for place, name in enumerate(summary["variants"])}
        database.create_function("natural_order", 1, _natural)
        database.create_function("place", 1, places.get)
        self.query(
            """CREATE TABLE units AS SELECT variant, key FROM records WHERE state = 'scheduled'
            ORDER BY natural_order(case_id), case_id, place(variant), repeat"""
        )

    def units(self, variant: str | None = None) -> Iterator[Unit]:
        """By case id, then variant, then repeat."""
        records = self.query(
            """SELECT records.* FROM units CROSS JOIN records USING (key)
            WHERE units.variant = coalesce(?, units.variant) ORDER BY units.rowid, records.rowid""",
            [variant],
        )
        for _, own in groupby(records, itemgetter("key")):
            scheduled, *history = sorted(own, key=lambda record: record["state"] != State.SCHEDULED)
            yield Unit(scheduled, history)

    def cases(self) -> Iterator[Iterator[Unit]]:
        return (units for _, units in groupby(self.units(), lambda unit: unit.scheduled["case_id"]))


@contextlib.contextmanager
def spooled(files: LogFiles, summary: Summary) -> Iterator[Spool]:
    with contextlib.closing(sqlite3.connect("")) as database:
        database.row_factory = sqlite3.Row
        database.execute("PRAGMA cache_size = -16000")
        database.execute(f"CREATE TABLE records ({', '.join(map(json.dumps, _COLUMNS))})")
        insert = f"INSERT INTO records VALUES ({', '.join('?' * len(_COLUMNS))})"
        database.executemany(insert, _rows(files, summary))
        database.execute("CREATE INDEX by_key ON records (key)")
        yield Spool(database, summary)


def _rows(files: LogFiles, summary: Summary) -> Iterator[tuple[Any, ...]]:
    for batch in files.batches(_COLUMNS):
        for start in range(0, len(batch), _ROWS_AT_ONCE):
            some = batch.slice(start, _ROWS_AT_ONCE)
            for row in zip(*(some[name].to_pylist() for name in _COLUMNS), strict=True):
                commit, state, revision = row[:3]
                if commit > summary["commit"]:
                    return
                if state != State.SCHEDULED or revision == summary["revision"]:
                    yield row


def _natural(case_id: str) -> str:
    """Sorts `q2` before `q10`."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), case_id)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def clipped(text: str, limit: int) -> str:
    """Keeps the start and the end, where an answer usually is."""
    if len(text) <= limit + 80:
        return text
    note = f"[… {len(text) - limit:,} more characters are in the ledger …]"
    return f"{text[: limit // 2]}\n{note}\n{text[limit // 2 - limit :]}"
