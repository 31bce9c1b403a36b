"""What `twoclocks show` gives: a sweep's runs and unscored units, or every record of one case."""

import json
from typing import Any

from twoclocks.errors import BadInput
from twoclocks.ledger.files import Row
from twoclocks.ledger.sweeps import State
from twoclocks.results.runs import read_runs
from twoclocks.results.score_columns import each_score, score_rows
from twoclocks.results.scores import score_tables
from twoclocks.results.table import SweepTable, to_rows

_UNIT = ["key", "case_id", "variant", "repeat"]
_LEFT_OUT = [*_UNIT, "transcript", "body", "new_values"]
"""Of a record in a case's history. The unit's `calls` say what the last three hold."""
_LAST_MOVE = ["at", "run", "attempt", "passed", "reason", "message", "not_before"]


def sweep_history(table: SweepTable) -> dict[str, list[Row]]:
    """Each run, and each unit that has no score, with its last move. With several scorers, each has its own."""
    unscored, tables = [], score_tables(table).values()
    for one in tables:
        units = one.units[
            one.units["own"] & one.units["passed"].isna() & (one.units["outcome"] != "not_applicable")
        ]
        moves = table.records.loc[units["record"], _LAST_MOVE].set_axis(units.index)
        moves = moves.mask(units["outcome"] == "pending", axis=0)
        if len(units):
            rows = table.named(units[["variant", "state"]].join(moves))[[*_UNIT, "state", *_LAST_MOVE]]
            unscored += to_rows(rows.assign(scorer=one.name) if len(tables) > 1 else rows)
    return {"runs": read_runs(table), "unscored": unscored}


def case_history(table: SweepTable, case_id: str) -> dict[str, Any]:
    """The case as last scheduled, and every record of each of its units, in earlier revisions too."""
    ids = table.read(["case_id"], table.records.index)["case_id"].dropna()
    if (numbers := ids.index[ids == case_id]).empty:
        raise BadInput(
            f"The sweep has no case {case_id!r}. Its ids look like {ids.iloc[0]!r}; `summary --csv` lists them."
        )
    case: dict[str, Any] = {}
    units: dict[str, Row] = {}
    records = to_rows(table.read(table.files.layout.schema.names, numbers))
    for number, row in zip(numbers, records, strict=True):
        unit = units.setdefault(row["key"], {**{name: row[name] for name in _UNIT}, "records": []})
        if row["state"] == State.SCHEDULED:
            case = {name: json.loads(row[name]) for name in ("case", "expected", "tags")}
            unit |= {"revision": row["revision"], "current": row["revision"] == table.revision}
            unit["scheduled_record"] = number
        else:
            row["outcome"] = table.units["outcome"].get(number)
            unit["records"].append({n: v for n, v in row.items() if v is not None and n not in _LEFT_OUT})
    if scores := each_score(table):
        own = table.units["scheduled_record"][table.units["scheduled_record"].isin(numbers)]
        standing = dict(zip(own, score_rows(scores, own.index), strict=True))
        for unit in units.values():
            unit |= {"scores": standing[unit["scheduled_record"]]} if unit["current"] else {}
    return {"case_id": case_id, **case, "units": list(units.values())}
