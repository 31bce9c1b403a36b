"""How an endpoint's limits change those that its account remembers. No I/O."""

import math

from twoclocks.calls.state import ALL_MODELS
from twoclocks.ledger.spend import AccountDetail
from twoclocks.providers.config import Endpoint, Limits


def declare_limits(settings: AccountDetail, endpoint: Endpoint) -> None:
    """Give `settings` the endpoint's limits. One that its block no longer sets goes back to what it replaced."""
    limits = settings["limits"] = dict(settings["limits"])
    by_block = dict(settings.get("block_limits", {}))
    block = endpoint.block if endpoint.block_limits is not None else None
    if block:
        shared = limits[ALL_MODELS] = dict(limits.get(ALL_MODELS, {}))
        for name, (value, replaced) in by_block.pop(block, {}).items():
            if name in shared and shared[name] == value:  # Otherwise it has been declared anew since.
                del shared[name]
                shared |= {name: replaced} if replaced else {}
    for scope, declared in {ALL_MODELS: endpoint.limits, **endpoint.model_limits}.items():
        merged = limits.get(scope, {}) | declared.model_dump(exclude_none=True)
        limits[scope] = {name: value for name, value in merged.items() if value != "unlimited"}
    if block and endpoint.block_limits and (own := endpoint.block_limits.model_dump(exclude_none=True)):
        by_block[block] = {name: [value, limits[ALL_MODELS].get(name)] for name, value in own.items()}
        limits[ALL_MODELS] |= own
    if by_block or "block_limits" in settings:
        settings["block_limits"] = by_block


def only_lower(settings: AccountDetail, endpoint: Endpoint) -> Endpoint:
    """The endpoint without those of its limits that would raise or lift one that stands."""

    def lower(scope: str, declared: Limits) -> Limits:
        standing = settings["limits"].get(scope, {})
        given = {name: value for name, value in declared if isinstance(value, int | float)}
        return Limits(
            **{name: value for name, value in given.items() if value < standing.get(name, math.inf)}
        )

    by_model = {model: lower(model, limits) for model, limits in endpoint.model_limits.items()}
    return endpoint.model_copy(
        update={"limits": lower(ALL_MODELS, endpoint.limits), "model_limits": by_model}
    )
