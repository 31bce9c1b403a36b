"""Each run of a sweep: when it called, what came of each call, and what it spent."""

import json
from collections import Counter
from dataclasses import dataclass, field

from twoclocks.report.spool import Spool
from twoclocks.results.calls import FATES, fate

SLOTS = 60
JUDGE, PREFLIGHT = "\0judge", "\0preflight"
"""Who else spends, under keys that no variant's name can be."""
KINDS = (*FATES, *(f"judge-{name}" for name in FATES))

_CALLS = """
SELECT run, at, state = 'call', variant, next_state, next_reason FROM (
    SELECT state, run, at, variant, lead(state) OVER call AS next_state, lead(reason) OVER call AS next_reason
    FROM records WHERE key IS NOT NULL AND state != 'scheduled'
    WINDOW call AS (PARTITION BY CASE WHEN state IN ('call', 'reply') THEN attempt_id ELSE key END ORDER BY rowid)
) WHERE state IN ('intent', 'call')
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
    spent = """SELECT run, variant, state = 'reply', max(at), total(tokens), max(state = 'end'),
        sum(state = 'preflight') FROM records GROUP BY 1, 2, 3"""
    for name, variant, judged, latest, tokens, ended, preflights in spool.query(spent):
        if run := runs.get(name):
            run.ended = max(run.ended, latest)
            run.tokens[JUDGE if judged else variant or PREFLIGHT] += int(tokens)
            run.calls[PREFLIGHT] += preflights
            run.status = "ended" if ended else run.status
    for name, at, judged, variant, state, reason in spool.query(_CALLS):
        if run := runs.get(name):
            slot = int(SLOTS * (at - run.began) / (run.ended - run.began or 1))
            run.slots[min(max(slot, 0), SLOTS - 1)]["judge-" * judged + fate(state, reason)] += 1
            run.calls[JUDGE if judged else variant] += 1
    return runs
