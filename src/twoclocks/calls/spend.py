"""What has been spent, and what is left, from the spend logs."""

from typing import Any

from twoclocks.calls.book import SpendBook, day_of, next_day
from twoclocks.calls.meter import spend_files
from twoclocks.ledger.store import Store, subfolders

_CAPS = ("requests_per_day", "tokens_per_day", "tokens_total")


def read_spend(store: Store, now: float) -> dict[str, Any]:
    """An `account` is one endpoint with one key. A call that is not settled counts as estimated."""
    use, limits = [], []
    for account in subfolders(store, "spend"):
        book = SpendBook()
        book.apply(spend_files(store, account).rows())
        book.apply([{**row, "kind": "settle", "estimated": row["tokens"]} for row in book.open.values()])
        known = {"account": account, "endpoint": book.account["endpoint"]}
        for (day, model, label, purpose), used in book.totals.items():
            if used.requests or used.tokens:
                use.append(
                    {"day": day, **known, "model": model, "label": label, "purpose": purpose, **vars(used)}
                )
        zone = book.account["reset_zone"]
        for scope, declared in book.account["limits"].items():
            for name, ceiling in declared.items():
                spent = book.used(name, scope, day_of(now, zone)) if name in _CAPS else None
                left = None if spent is None else max(ceiling - spent, 0)
                resets = next_day(now, zone) if name.endswith("day") else None
                state = {"limit": name, "ceiling": ceiling, "used": spent, "left": left, "resets": resets}
                limits.append({**known, "model": scope or None, **state})
    use.sort(key=lambda row: (row["day"], row["endpoint"], row["model"], row["label"] or "", row["purpose"]))
    totals = {name: sum(row[name] for row in use) for name in ("requests", "tokens", "estimated")}
    return {**totals, "use": use, "limits": limits}
