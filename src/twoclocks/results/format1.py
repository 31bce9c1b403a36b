"""What ledger format 1 did not record about a unit, worked out from its texts."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

import pandas as pd

from twoclocks.cases.values import variable
from twoclocks.errors import Reason

_RETURNED_A_NUMBER = r"the function returned -?(inf|[0-9.]+(e[+-][0-9]+)?)"
_CASES_AT_ONCE = 20_000


def fill_in(units: pd.DataFrame, spec: dict[str, Any], read: Callable[..., pd.DataFrame]) -> None:
    """Set the units' `cluster` and `pass_decides`. `read` is `SweepTable.read`."""
    units["cluster"] = units["position"].map(_clusters(units, spec, read))
    if spec.get("scorer", {}).get("type") == "python":
        # Only the message tells a bare number from a mapping, which always had its own `passed`.
        messages = read(["message"], units.index)["message"]
        units["pass_decides"] = ~messages.str.fullmatch(_RETURNED_A_NUMBER)


def judge_calls(records: pd.DataFrame) -> int:
    """Format 1 kept a judge's tokens on the record that its reply led to, which has no time of its own."""
    graded = records["passed"].notna() & records["latency_s"].isna()
    return int(((graded | (records["reason"] == Reason.JUDGE_UNREADABLE)) & (records["tokens"] > 0)).sum())


def _clusters(units: pd.DataFrame, spec: dict[str, Any], read: Callable[..., pd.DataFrame]) -> dict[int, int]:
    """For each position, that of the first case with the same columns apart from its id."""
    source = spec.get("cases")
    id_column = variable((source.get("id") if isinstance(source, dict) else None) or "id")
    records = units[["position", "scheduled_record"]].drop_duplicates("position")["scheduled_record"]
    first: dict[bytes, int] = {}
    clusters = {}
    for start in range(0, len(records), _CASES_AT_ONCE):
        cases = read(["position", "case"], records.iloc[start : start + _CASES_AT_ONCE])
        for position, case in zip(cases["position"].tolist(), cases["case"], strict=True):
            fields = {name: cell for name, cell in json.loads(case).items() if variable(name) != id_column}
            question = json.dumps(fields or case, sort_keys=True).encode()
            clusters[position] = first.setdefault(hashlib.sha256(question).digest(), position)
    return clusters
