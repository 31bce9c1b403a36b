"""`twoclocks spend`."""

import argparse
import time
from typing import Any

from twoclocks.cli.output import emit, emit_json
from twoclocks.cost import format_dollars
from twoclocks.errors import Exit


def arguments(parser: argparse.ArgumentParser) -> None:
    """It has only the common flags."""


def run(args: argparse.Namespace) -> int:
    from twoclocks.calls.spend import read_spend
    from twoclocks.durations import format_time
    from twoclocks.ledger.store import open_store

    store = open_store(args.ledger)
    spend = read_spend(store, time.time())
    if args.json:
        emit_json(spend)
        return Exit.DONE
    accounts = {(row["endpoint"], row["account"]) for row in spend["use"] + spend["limits"]}
    several_accounts = len(accounts) > len(dict(accounts))
    where = ["endpoint", "account", "model"] if several_accounts else ["endpoint", "model"]
    limits = [row | {"resets": row["resets"] and format_time(row["resets"])} for row in spend["limits"]]
    use = [row | {"dollars": "unknown" if row["dollars"] is None else row["dollars"]} for row in spend["use"]]
    dollars = ["dollars"] if any(row["tokens"] and row["dollars"] is not None for row in spend["use"]) else []
    tables = [
        _table(use, ["day", *where, "label", "purpose"], ["requests", "tokens", "estimated", *dollars]),
        _table(limits, [*where, "limit"], ["ceiling", "used", "left", "resets"]),
        *(
            f"{row['limit']} of {row['endpoint']} leaves out {row['unpriced']:,} tokens that had no price at the time."
            for row in limits
            if row.get("unpriced")
        ),
    ]
    emit("\n\n".join(filter(None, tables)) or f"No call has been made with the ledger at {store.address}.")
    return Exit.DONE


def _table(rows: list[dict[str, Any]], names: list[str], numbers: list[str]) -> str:
    from twoclocks.tables import aligned

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return format_dollars(value)
        return f"{value:,}" if isinstance(value, int) else value or "-"

    header = [*names, *numbers]
    cells = [[cell(row[name]) for name in header] for row in rows]
    return "\n".join(aligned([header, *cells], left=len(names))) if rows else ""
