"""Sweep logs written record by record, in format 1, for tests of what reads them."""

import json
from unittest import mock

import pyarrow as pa

from twoclocks.ledger import parquet
from twoclocks.ledger.store import open_store
from twoclocks.ledger.sweeps import sweep_files
from twoclocks.text import storable


def commit_rows(files, rows):
    """A commit by a writer with no rules."""
    number = len(files.listing().sizes) + 1
    rows = [{name: storable(v) if isinstance(v, str) else v for name, v in row.items()} for row in rows]
    batch = pa.RecordBatch.from_pylist([row | {"commit": number} for row in rows], files.layout.schema)
    if parquet.FORMAT_VERSION == 1:
        batch = batch.select([name for name in batch.schema.names if name != "reservation"])
    assert files.store.create(files.commit_path(number), parquet.encode([batch]))


class Sweep:
    """Cases are numbered in their shuffled order. Records gather until `commit`."""

    def __init__(self, folder, cases, variants=("base", "cand"), name="sums", **plan):
        self.files = sweep_files(open_store(folder), name)
        self.rows, self.now, self.run, self.runs, self.revision = [], 1_800_000_000.0, None, 0, 0
        self.attempts = {}
        self.plan(cases, variants, **plan)
        self.claim()

    def add(self, state, **columns):
        self.now += 0.25
        self.rows.append({"state": state, "at": self.now, "run": self.run, **columns})

    def unit(self, case, variant, repeat=0):
        key = f"{case}/{variant}/{repeat}".rjust(64, "k")
        return {"key": key, "case_id": f"c{case}", "variant": variant, "repeat": repeat}

    def plan(
        self, cases, variants, default_cap=(), tags=lambda case: [], question="{0} + {0}?".format, **spec
    ):
        self.revision += 1
        spec["variants"] = {variant: {"model": variant} for variant in variants}
        detail = {"spec": spec, "command": "twoclocks sweep sums.yaml", "default_cap": list(default_cap)}
        self.add("plan", revision=self.revision, detail=json.dumps(detail))
        for case in range(cases):
            fields = {
                "expected": json.dumps([str(2 * case)]),
                "tags": json.dumps(tags(case)),
                "case": json.dumps({"input": question(case)}),
            }
            for variant in variants:
                for repeat in range(spec.get("repeats", 1)):
                    unit = self.unit(case, variant, repeat)
                    self.add("scheduled", revision=self.revision, position=case, **unit, **fields)

    def claim(self, **detail):
        self.runs += 1
        self.run = f"run{self.runs}"
        self.add("claim", detail=json.dumps({"shard": 0, "shards": 1, "host": {"cpu_count": 2}, **detail}))

    def intent(self, case, variant, repeat=0):
        unit = self.unit(case, variant, repeat)
        self.attempts[unit["key"]] = self.attempts.get(unit["key"], 0) + 1
        self.add("intent", attempt=self.attempts[unit["key"]], **unit)
        return {"attempt": self.attempts[unit["key"]], **unit}

    def result(self, case, variant, passed, repeat=0, **columns):
        answer = {"output": str(2 * case + (not passed)), "tokens": 10, "latency_s": 0.2, **columns}
        self.add("terminal", passed=passed, **self.intent(case, variant, repeat), **answer)

    def results(self, variant, marks):
        """One mark a case: 1 passed, 0 wrong, t truncated, e error, d throttled, i in flight, . pending."""
        for case, mark in enumerate(marks):
            if mark in "01t":
                self.result(case, variant, mark == "1", truncated=mark == "t")
            elif mark == "e":
                self.result(case, variant, None, reason="case_rejected", message="too long", output=None)
            elif mark == "d":
                self.add("deferred", reason="throttled", message="slow down", **self.intent(case, variant))
            elif mark == "i":
                self.intent(case, variant)
        return self

    def defer(self, case, variant, reason, repeat=0, **columns):
        self.add("deferred", reason=reason, **self.unit(case, variant, repeat), **columns)

    def commit(self, rows_each=None):
        size = rows_each or max(len(self.rows), 1)
        for start in range(0, len(self.rows), size):
            with mock.patch.object(parquet, "FORMAT_VERSION", 1):
                commit_rows(self.files, self.rows[start : start + size])
        self.rows = []
        return self.files
