"""Reading ledger format 1. Its records are today's, less some columns and some keys of their JSON."""

import itertools
import json
import re
import shlex
from typing import Any

import pyarrow as pa

_SPEND_FOLDER = re.compile(r"[0-9a-f]{16}")


def is_spend_folder(name: str) -> bool:
    """Format 1 kept one spend log for each endpoint and key, under their hash."""
    return bool(_SPEND_FOLDER.fullmatch(name))


def sweep_rows(table: pa.Table) -> pa.Table:
    """Rows of a sweep's log as they would be written today. Each call had its own reservation, under its id."""
    if "attempt_id" in table.schema.names:
        table = table.append_column("reservation", table["attempt_id"])
    if "detail" not in table.schema.names or table["detail"].null_count == len(table):
        return table
    rows = zip(table["state"].to_pylist(), table["detail"].to_pylist(), strict=True)
    details = [text and json.dumps(_detail(kind, json.loads(text))) for kind, text in rows]
    return table.set_column(table.schema.get_field_index("detail"), "detail", pa.array(details, pa.string()))


def _detail(kind: str, detail: dict[str, Any]) -> dict[str, Any]:
    if kind == "plan":
        variants = detail["spec"]["variants"].items()
        detail["holding"] = [
            n for n, v in variants if v.get("function") and v.get("on_lost", "hold") == "hold"
        ]
        detail |= {
            "pass_number": 0,
            "fresh": False,
            "lacks_clusters": True,
            "score_range": _score_range(detail["spec"]),
        }
    if kind == "claim":
        detail = {"flow_run": None, "host": None} | detail
    return detail | _origin(detail["command"]) if "command" in detail else detail


def _origin(command: str) -> dict[str, Any]:
    """Format 1 kept these only as words of the command."""
    words = shlex.split(command.replace(" --ledger=", " --ledger "))
    ledger = next((value for flag, value in itertools.pairwise(words) if flag == "--ledger"), None)
    return {"ledger": ledger, "submitted": words[:2] == ["twoclocks", "submit"]}


def _score_range(spec: dict[str, Any]) -> list[float] | None:
    scorer = spec.get("scorer", {})
    return [0.0, 1.0] if scorer.get("type") in ("python", "ranking") and "threshold" not in scorer else None
