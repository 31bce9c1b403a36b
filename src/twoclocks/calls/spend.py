"""What has been spent, and what is left, from the accounts' logs."""

from collections import defaultdict
from typing import Any

from twoclocks.calls.format1 import merged
from twoclocks.calls.state import ALL_MODELS, CAPS, NANO, AccountState, Limit, Use, day_of, next_day
from twoclocks.ledger import format1
from twoclocks.ledger.spend import account_folder, spend_files
from twoclocks.ledger.store import Store, subfolders


def read_spend(store: Store, now: float) -> dict[str, Any]:
    """What `spend --json` prints. A reservation that is not settled counts in full, as estimated."""
    use, limits, in_all = [], [], Use()
    for state in read_accounts(store):
        known = {"account": state.settings["name"] or "default", "endpoint": state.settings["endpoint"]}
        for spent_on, used in state.totals.items():
            if used.requests or used.tokens:
                use.append(known | spent_on._asdict() | _amounts(used))
                in_all += used
        limits += [known | _standing(state, limit, now) for limit in state.limits()]
    use.sort(key=lambda row: (row["day"], row["endpoint"], row["model"], row["label"] or "", row["purpose"]))
    return {**_amounts(in_all), "use": use, "limits": limits}


def _amounts(use: Use) -> dict[str, Any]:
    return {name: getattr(use, name) for name in ("requests", "tokens", "estimated", "dollars", "unpriced")}


def _standing(state: AccountState, limit: Limit, now: float) -> dict[str, Any]:
    """A limit, and what is left of it. `unpriced` are the tokens that a cap in dollars could not count."""
    zone = state.settings["reset_zone"]
    today, amounts = day_of(now, zone), dict[str, Any](ceiling=limit.ceiling, used=None, left=None)
    if limit.name in CAPS:
        used = state.used(limit, today)
        amounts |= {"used": used, "left": max(limit.ceiling - used, 0)}
    if limit.in_dollars:
        amounts = {name: nanodollars / NANO for name, nanodollars in amounts.items()}
        amounts["unpriced"] = sum(
            use.unpriced
            for on, use in state.totals.items()
            if limit.scope in (ALL_MODELS, on.model) and (limit.for_all_time or on.day == today)
        )
    resets = next_day(now, zone) if limit.name.endswith("day") else None
    return {"model": limit.scope or None, "limit": limit.name, **amounts, "resets": resets}


def read_accounts(store: Store) -> list[AccountState]:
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
