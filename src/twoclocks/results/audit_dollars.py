"""The audit of caps in dollars. It adds up the accounts' logs itself, and shares no code with the meter."""

import itertools
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from twoclocks.cost import format_dollars
from twoclocks.ledger.files import Row
from twoclocks.ledger.spend import spend_files
from twoclocks.ledger.store import Store, subfolders

_COLUMNS = ["commit", "kind", "attempt_id", "sweep", "day", "model", "nanodollars", "detail"]


def passed_caps(store: Store, sweep: str) -> Iterator[str]:
    """Each cap in dollars that this sweep's reservations or charges took its account past."""
    for folder in subfolders(store, "spend"):
        files = spend_files(store, folder)
        if any(
            row["kind"] == "account" and "dollars_" in row["detail"] for row in files.rows(["kind", "detail"])
        ):
            yield from passed_in(files.rows(_COLUMNS, files.listing(checkpoints=False).paths), sweep)


def passed_in(rows: Iterable[Row], sweep: str) -> Iterator[str]:
    """The same, from the rows of one account's log. An open reservation counts in full."""
    account, reserved, named = dict[str, Any](limits={}), dict[str, Row](), set[tuple[str, str, str]]()
    spent = Counter[tuple[str, str, str]]()
    for commit, records in itertools.groupby(rows, lambda row: row["commit"]):
        added = Counter[tuple[str, str, str]]()
        for row in records:
            charge, amount = row, row["nanodollars"] or 0
            if row["kind"] == "account":
                account = json.loads(row["detail"])
            elif row["kind"] == "reserve":
                reserved[row["attempt_id"]] = row
            elif row["kind"] == "settle" and row["attempt_id"] in reserved:
                charge = reserved.pop(row["attempt_id"])
                amount -= charge["nanodollars"] or 0
            for cap in _caps_on(charge) if charge["kind"] in ("reserve", "total") else ():
                spent[cap] += amount
                added[cap] += amount * (charge["sweep"] == sweep)
        for cap in sorted((+added).keys() - named):
            scope, name, day = cap
            ceiling = account["limits"].get(scope, {}).get(name)
            if ceiling is not None and spent[cap] > round(ceiling * 1e9):
                named.add(cap)
                yield (
                    f"{account['endpoint']} stood at {format_dollars(spent[cap] / 1e9)} in its commit {commit}, past "
                    f"{name} {format_dollars(ceiling)}{scope and f' for {scope}'}{day and f' on {day}'}"
                )


def _caps_on(charge: Row) -> Iterator[tuple[str, str, str]]:
    for scope in {"", charge["model"]}:
        yield scope, "dollars_per_day", charge["day"]
        yield scope, "dollars_total", ""
