"""Each run of a sweep: when it called, what came of each call, and what it spent."""

from collections import Counter
from dataclasses import dataclass, field

from twoclocks.ledger.sweeps import State
from twoclocks.results.calls import FATES, judge_calls, variant_calls
from twoclocks.results.runs import lost_runs, read_runs
from twoclocks.results.table import SweepTable, to_list, to_rows

SLOTS = 60
JUDGE, PREFLIGHT = "\0judge", "\0preflight"
"""Who else spends, under keys that no variant's name can be."""
KINDS = (*FATES, *(f"judge-{name}" for name in FATES))


@dataclass
class Timeline:
    """One run. `slots` divides its time evenly, and counts the calls begun in each part by their fate."""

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


def read_timelines(table: SweepTable) -> dict[str, Timeline]:
    """Each run's timeline by its id, in the order that they began."""
    runs, records = read_runs(table), table.records
    lost, latest = lost_runs(runs), records.groupby("run")["at"].max().to_dict()
    timelines = {}
    for number, run in enumerate(runs, 1):
        shard = f"shard {run['shard']} of {run['shards']}" if run["shards"] > 1 else None
        where = ", ".join(filter(None, [shard, run.get("label")]))
        status = "ended" if run["ended"] else "lease lost" if run["run"] in lost else "no end recorded"
        timelines[run["run"]] = Timeline(number, where, run["started"], latest[run["run"]], status)
    spent = records[records["run"].isin(timelines)].groupby(["run", "variant", "purpose"], dropna=False)
    for row in to_rows(spent["tokens"].sum().reset_index()):
        spender = (row["variant"] or PREFLIGHT) if row["purpose"] in (None, "case") else JUDGE
        timelines[row["run"]].tokens[spender] += row["tokens"]
    for name in table.of(State.PREFLIGHT)["run"]:
        if line := timelines.get(name):
            line.calls[PREFLIGHT] += 1
    for prefix, calls in (("", variant_calls(table)), ("judge-", judge_calls(table))):
        for name, own in calls.groupby("run"):
            if line := timelines.get(str(name)):
                line.calls.update({JUDGE: len(own)} if prefix else to_list(own["variant"]))
                slots = (SLOTS * (own["at"] - line.began) / (line.ended - line.began or 1)).clip(0, SLOTS - 1)
                for (slot, fate), times in Counter(
                    zip(slots.astype(int), to_list(own["fate"]), strict=True)
                ).items():
                    line.slots[slot][prefix + fate] = times
    return timelines
