"""What happened to a sweep's runs, to its unfinished units, and to one case."""

import json
from typing import Any

import pyarrow.compute as pc

from twoclocks.errors import BadInput
from twoclocks.ledger.files import LogFiles, Row
from twoclocks.ledger.sweeps import State
from twoclocks.results.calls import JUDGE_STATES

_UNIT = ["key", "case_id", "variant", "repeat"]
_OUTCOME = ["state", "at", "run", "attempt", "passed", "reason", "message", "not_before"]
_COUNTED = {
    State.INTENT: "calls",
    State.CALL: "judge_calls",
    State.TERMINAL: "results",
    State.DEFERRED: "deferrals",
}


def sweep_history(files: LogFiles) -> dict[str, list[Row]]:
    """Each run, and each unit of the latest revision that has no score, with its last record."""
    runs: dict[str, Row] = {}
    last: dict[str, Row | None] = {}
    planned: dict[str, Row] = {}
    revision = 0
    for row in files.rows([*_UNIT, *_OUTCOME, "revision", "detail"]):
        state, run = row["state"], runs.get(row["run"], dict.fromkeys(_COUNTED.values(), 0))
        if state == State.PLAN and row["revision"] != revision:
            revision, planned = row["revision"], {}
        elif state == State.CLAIM:
            detail = json.loads(row["detail"])
            runs[row["run"]] = {"run": row["run"], "started": row["at"], "ended": None, **run, **detail}
        elif state == State.END:
            run["ended"] = row["at"]
        elif state == State.SCHEDULED:
            planned[row["key"]] = {name: row[name] for name in _UNIT}
        elif row["key"]:
            if state not in JUDGE_STATES:
                last[row["key"]] = (
                    None if row["passed"] is not None else {name: row[name] for name in _OUTCOME}
                )
            if state in _COUNTED:
                run[_COUNTED[state]] += 1
    pending = dict.fromkeys(_OUTCOME) | {"state": State.SCHEDULED}
    unscored = [unit | outcome for key, unit in planned.items() if (outcome := last.get(key, pending))]
    return {"runs": list(runs.values()), "unscored": unscored}


def case_history(files: LogFiles, case_id: str, revision: int) -> dict[str, Any]:
    """The case as last scheduled, and every record of each of its units, in earlier revisions too."""
    case: dict[str, Any] = {}
    units: dict[str, Row] = {}
    for batch in files.batches():
        for row in batch.filter(pc.equal(batch["case_id"], case_id)).to_pylist():
            if row["state"] == State.SCHEDULED:
                case = {name: json.loads(row[name]) for name in ("case", "expected", "tags")}
                unit = units.setdefault(row["key"], {**{name: row[name] for name in _UNIT}, "records": []})
                unit |= {"revision": row["revision"], "current": row["revision"] == revision}
            else:
                kept = {name: value for name, value in row.items() if value is not None and name not in _UNIT}
                units[row["key"]]["records"].append(kept)
    if not units:
        some = next(row["case_id"] for row in files.rows(["case_id"]) if row["case_id"])
        raise BadInput(
            f"The sweep has no case {case_id!r}. Its ids look like {some!r}; `summary --csv` lists them."
        )
    return {"case_id": case_id, **case, "units": list(units.values())}
