"""The runs that have worked on a sweep."""

import json

from twoclocks.ledger.files import Row
from twoclocks.ledger.sweeps import State
from twoclocks.results.calls import sent_calls
from twoclocks.results.table import SweepTable, tally, to_rows

_COUNTED = {
    "attempts": State.INTENT,
    "results": State.TERMINAL,
    "deferrals": State.DEFERRED,
}


def read_runs(table: SweepTable) -> list[Row]:
    """Each run in order: when it `started` and `ended`, how many records it wrote, and its claim's detail."""
    written = table.records.groupby(["run", "state"]).size().to_dict()
    calls, judged = (tally(sent["run"]) for sent in sent_calls(table))
    ends = table.of(State.END).set_index("run")["at"].to_dict()
    return [
        {"run": claim["run"], "started": claim["at"], "ended": ends.get(claim["run"])}
        | {name: written.get((claim["run"], state), 0) for name, state in _COUNTED.items()}
        | {"calls": calls.get(claim["run"], 0), "judge_calls": judged.get(claim["run"], 0)}
        | json.loads(claim["detail"])
        for claim in to_rows(table.of(State.CLAIM)[["run", "at", "detail"]])
    ]


def lost_runs(runs: list[Row]) -> list[str]:
    """The runs that wrote no `end` before a later run took over their units. A shard's latest may be alive."""
    lost, later = [], set[tuple[int, int]]()
    for run in reversed(runs):
        if not run["ended"] and any(of != run["shards"] or shard == run["shard"] for shard, of in later):
            lost.append(run["run"])
        later.add((run["shard"], run["shards"]))
    return lost[::-1]


def made_no_call(runs: list[Row], *, complete: bool) -> bool:
    """Whether the latest run, with all its shards, is over and called no variant."""
    latest = {run["shard"]: run for run in runs if run["shards"] == runs[-1]["shards"]}
    return bool(runs) and all((complete or run["ended"]) and not run["attempts"] for run in latest.values())
