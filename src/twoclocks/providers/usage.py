"""The `usage` of a reply, in any dialect's shape."""

from collections.abc import Mapping
from typing import Any

from twoclocks.providers.envelope import mapping, number
from twoclocks.providers.exchange import Usage

_MOST_DOLLARS = 1e6
"""No call costs more, and the ledger's sums must fit 64 bits."""


def read_usage(counts: Mapping[str, Any]) -> Usage | None:
    """Reads OpenAI's chat, Responses and embeddings, Anthropic's messages, and llama.cpp's timings."""

    def counted(name: str, within: Mapping[str, Any] = counts) -> int:
        return int(number(within[name]) or 0) if name in within else 0

    # Anthropic's `input_tokens` leave out what its cache served or took in. OpenAI's include that.
    read, written = counted("cache_read_input_tokens"), counted("cache_creation_input_tokens")
    details = mapping(counts.get("prompt_tokens_details") or counts.get("input_tokens_details"))
    prompt = counted("prompt_tokens") or counted("input_tokens") + read + written
    prompt = prompt or counted("prompt_n") + counted("cache_n")
    completion = counted("completion_tokens") or counted("output_tokens") or counted("predicted_n")
    # Gemini counts thinking in the total alone. All zeros is filler from a server that does not count.
    if not (total := max(counted("total_tokens"), prompt + completion)):
        return None
    elsewhere = map(counted, ("prompt_cache_hit_tokens", "cached_tokens", "cache_n"))
    cached = min(counted("cached_tokens", within=details) or read or max(elsewhere), prompt)
    written = min(counted("cache_write_tokens", within=details) or written, prompt - cached)
    for_an_hour = counted("ephemeral_1h_input_tokens", within=mapping(counts.get("cache_creation")))
    return Usage(
        prompt, completion, total, cached, written, _stated_dollars(counts), min(for_an_hour, written)
    )


def _stated_dollars(counts: Mapping[str, Any]) -> float | None:
    """With a key of the user's own, OpenRouter's `cost` is only its fee, and the upstream bills the rest."""
    dollars = number(counts.get("cost"))
    if dollars is not None and counts.get("is_byok") is True:
        upstream = number(mapping(counts.get("cost_details")).get("upstream_inference_cost"))
        dollars = None if upstream is None else dollars + upstream
    return dollars if dollars is not None and dollars < _MOST_DOLLARS else None
