"""What calls took, from their replies."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from twoclocks.cost import Cost, ModelUse, total
from twoclocks.providers.exchange import Exchange, Reply, Request

_ADDED_UP = ("calls", "input", "cached", "cache_write", "output", "dollars")


def call_use(request: Request, reply: Reply) -> ModelUse:
    """One call's tokens, and its dollars as the provider states them or else as the table of prices lists them."""
    if (usage := reply.usage) is None:
        return ModelUse(request.model) if reply.may_have_run else ModelUse(request.model, 1, 0, 0, 0, 0, 0.0)
    use = ModelUse(request.model)
    # A total alone cannot be split, unless the call has no output, as a rerank has none.
    if prompt := usage.prompt or (0 if request.max_tokens else usage.total):
        use = ModelUse(request.model, 1, prompt, usage.cached, usage.cache_write, usage.total - prompt)
    if usage.dollars is not None:
        return replace(use, dollars=usage.dollars, source="provider")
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
    return replace(uses[0], **{name: total(getattr(use, name) for use in uses) for name in _ADDED_UP})
