"""Each run of a sweep: when it called, what came of each call, and what it spent."""

import json
from collections import Counter
from dataclasses import dataclass, field

from twoclocks.errors import Reason
from twoclocks.ledger.sweeps import State
from twoclocks.report.spool import Spool

SLOTS = 60
FATES = ("answered", "throttled", "failed", "lost")

_CALLS = """
SELECT run, at, variant, next_state, next_reason FROM (
    SELECT state, run, at, variant, lead(state) OVER unit AS next_state, lead(reason) OVER unit AS next_reason
    FROM records WHERE key IS NOT NULL AND state != 'scheduled'
    WINDOW unit AS (PARTITION BY key ORDER BY rowid)
) WHERE state = 'intent'
"""


@dataclass
class Run:
    """`slots` divides the run's time evenly, and counts the calls begun in each part by their fate."""

    number: int
    where: str
    began: float
    ended: float
    status: str
    slots: list[Counter[str]] = field(default_factory=lambda: [Counter() for _ in range(SLOTS)])
    calls: Counter[str] = field(default_factory=Counter)
    tokens: Counter[str] = field(default_factory=Counter)

    @property
    def fates(self) -> Counter[str]:
        return sum(self.slots, Counter())

    @property
    def busiest(self) -> int:
        return max(slot.total() for slot in self.slots)


def read_runs(spool: Spool) -> dict[str, Run]:
    """By id, in the order that they began."""
    runs: dict[str, Run] = {}
    for name, at, detail in spool.query("SELECT run, at, detail FROM records WHERE state = 'claim'"):
        claim = json.loads(detail or "{}")
        shard = f"shard {claim['shard']} of {claim['shards']}" if claim.get("shards", 1) > 1 else None
        where = ", ".join(filter(None, [shard, claim.get("label")]))
        status = "lease lost" if name in spool.summary["lost_runs"] else "no end recorded"
        runs.setdefault(name, Run(len(runs) + 1, where, at, at, status))
    spent = """SELECT run, variant, max(at), total(tokens), max(state = 'end'), sum(state = 'preflight')
        FROM records GROUP BY run, variant"""
    for name, variant, latest, tokens, ended, preflights in spool.query(spent):
        if run := runs.get(name):
            run.ended = max(run.ended, latest)
            run.tokens[variant or ""] += int(tokens)
            run.calls[variant or ""] += preflights
            run.status = "ended" if ended else run.status
    for name, at, variant, state, reason in spool.query(_CALLS):
        if run := runs.get(name):
            slot = int(SLOTS * (at - run.began) / (run.ended - run.began or 1))
            run.slots[min(max(slot, 0), SLOTS - 1)][_fate(state, reason)] += 1
            run.calls[variant] += 1
    return runs


def _fate(state: str | None, reason: str | None) -> str:
    if state in (State.TERMINAL, State.ANSWER):
        return "answered"
    if state != State.DEFERRED or reason in (Reason.LEASE_LOST, Reason.HELD):
        return "lost"
    return "throttled" if reason in (Reason.THROTTLED, Reason.QUOTA) else "failed"
