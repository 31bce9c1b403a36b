"""What has been spent, and what is left, from the accounts' logs."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

from twoclocks.calls.format1 import merged
from twoclocks.calls.state import CAPS, AccountState, day_of, next_day
from twoclocks.ledger import format1
from twoclocks.ledger.spend import account_folder, spend_files
from twoclocks.ledger.store import Store, subfolders


def read_spend(store: Store, now: float) -> dict[str, Any]:
    """What `spend --json` prints. A reservation that is not settled counts in full, as estimated."""
    use, limits = [], []
    for state in _accounts(store):
        known = {"account": state.settings["name"] or "default", "endpoint": state.settings["endpoint"]}
        for spent_on, used in state.totals.items():
            if used.requests or used.tokens:
                use.append({**known, **spent_on._asdict(), **asdict(used)})
        zone = state.settings["reset_zone"]
        for limit in state.limits():
            spent = state.used(limit, day_of(now, zone)) if limit.name in CAPS else None
            limits.append(
                known
                | {"model": limit.scope or None, "limit": limit.name, "ceiling": limit.ceiling, "used": spent}
                | {"left": None if spent is None else max(limit.ceiling - spent, 0)}
                | {"resets": next_day(now, zone) if limit.name.endswith("day") else None}
            )
    use.sort(key=lambda row: (row["day"], row["endpoint"], row["model"], row["label"] or "", row["purpose"]))
    totals = {name: sum(row[name] for row in use) for name in ("requests", "tokens", "estimated")}
    return {**totals, "use": use, "limits": limits}


def _accounts(store: Store) -> list[AccountState]:
    """Every account. Format 1 logs that none has taken over yet are merged as their account will merge them."""
    accounts: dict[str, AccountState] = defaultdict(AccountState)
    old: dict[str, dict[str, AccountState]] = defaultdict(dict)
    for folder in subfolders(store, "spend"):
        state = AccountState()
        state.apply(spend_files(store, folder).records())
        if endpoint := state.settings["endpoint"]:
            (old[endpoint] if format1.is_spend_folder(folder) else accounts)[folder] = state
    for endpoint, logs in old.items():
        if (folder := account_folder(endpoint, None)) not in accounts:
            accounts[folder].apply(merged(logs))
    return list(accounts.values())
