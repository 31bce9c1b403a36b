"""What calls took, from their replies."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from twoclocks.cost import Cost, ModelUse, total
from twoclocks.providers.exchange import Exchange, Reply, Request, Usage
from twoclocks.text import storable

_ADDED_UP = ("calls", "input", "cached", "cache_write", "output", "dollars")


def with_prompt(request: Request, usage: Usage) -> Usage | None:
    """The usage, if its prompt's part is known. A total alone is all prompt where a call has no output."""
    if usage.prompt:
        return usage
    return None if request.max_tokens else replace(usage, prompt=usage.total)


def model_use(model: str, usage: Usage) -> ModelUse:
    """The tokens of one call."""
    return ModelUse(model, 1, usage.prompt, usage.cached, usage.cache_write, usage.total - usage.prompt)


def call_use(request: Request, reply: Reply) -> ModelUse:
    """One call's tokens, and its dollars as the provider states them or else as the table of prices lists them."""
    model = storable(request.model)
    if reply.usage is None:
        return ModelUse(model) if reply.may_have_run else ModelUse(model, 1, 0, 0, 0, 0, 0.0)
    use = model_use(model, usage) if (usage := with_prompt(request, reply.usage)) else ModelUse(model)
    if reply.usage.dollars is not None:
        return replace(use, dollars=reply.usage.dollars, source="provider")
    return use if reply.listed_dollars is None else replace(use, dollars=reply.listed_dollars, source="table")


def cost_of(exchanges: Iterable[Exchange], latency_s: float | None) -> Cost:
    """Calls are added up where they are to one model and as much is known of each."""
    alike: dict[object, list[ModelUse]] = defaultdict(list)
    for exchange in exchanges:
        use = call_use(exchange.request, exchange.reply)
        alike[use.model, use.source, use.input is None, use.dollars is None].append(use)
    return Cost.of(map(_added_up, alike.values()), latency_s)


def _added_up(uses: list[ModelUse]) -> ModelUse:
    if len(uses) == 1:
        return uses[0]
    sums: dict[str, Any] = {name: total(getattr(use, name) for use in uses) for name in _ADDED_UP}
    return replace(uses[0], **sums)
