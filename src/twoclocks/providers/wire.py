"""Requests as they are sent. Their bodies are part of every call key, so a change here buys answers again."""

import json
from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import urlsplit

from twoclocks.errors import BadInput
from twoclocks.providers.config import Endpoint
from twoclocks.providers.exchange import DEFAULT_MAX_TOKENS, Request

CAP_FIELDS = ("max_tokens", "max_completion_tokens")
_OTHER_CAPS = ("max_output_tokens", "max_new_tokens", "n_predict", "num_predict")
_NOT_FOR_CHAT = {
    "model": "name the model in the variant",
    "messages": "write `prompt`, `system` or `messages` in the sweep or the variant",
} | dict.fromkeys(_OTHER_CAPS, "write the output cap as max_tokens, so that it is metered")
_NOT_FOR_RERANK = dict.fromkeys(("model", "query", "documents", "texts"), "the variant and the case give it")


def chat_request(
    endpoint: Endpoint, model: str, messages: list[dict[str, str]], params: Mapping[str, Any]
) -> Request:
    """A chat call in the endpoint's dialect, with one answer and an output cap."""
    extra = _checked(params, _NOT_FOR_CHAT)
    for name in ("n", "best_of"):
        if extra.get(name) not in (None, 1):
            raise BadInput(f"params: {name} must be 1, since a call has one answer. Use `repeats` for more.")
    cap = _cap([extra.pop(name, None) for name in CAP_FIELDS])
    if endpoint.api == "anthropic":
        system = [extra.pop("system")] if isinstance(extra.get("system"), str) else []
        system += [message["content"] for message in messages if message["role"] in ("system", "developer")]
        if system and "system" in extra:
            raise BadInput("params: `system` is given here and in the prompt. Keep one.")
        turns = [message for message in messages if message["role"] not in ("system", "developer")]
        body = {"model": model, "messages": turns, "max_tokens": cap, **extra}
        return Request(model, "/messages", body | ({"system": "\n\n".join(system)} if system else {}), cap)
    if endpoint.provider == "openrouter" or urlsplit(endpoint.url).hostname == "openrouter.ai":
        extra["plugins"] = _without_compression(extra.get("plugins") or [])
    body = {"model": model, "messages": messages, endpoint.cap_field: cap, **extra}
    return Request(model, "/chat/completions", body, cap)


def rerank_request(
    model: str,
    query: str,
    documents: list[str],
    field: Literal["documents", "texts"],
    params: Mapping[str, Any],
) -> Request:
    """`field` is `texts` for Text Embeddings Inference, and `documents` for the rest."""
    body = {"model": model, "query": query, field: documents, **_checked(params, _NOT_FOR_RERANK)}
    return Request(model, "/rerank", body, 0)


def _checked(params: Mapping[str, Any], refused: Mapping[str, str]) -> dict[str, Any]:
    for name, value in params.items():
        if name in refused:
            raise BadInput(f"params: remove `{name}`; {refused[name]}.")
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise BadInput(f"params: `{name}` cannot be sent as JSON. Put a date or NaN in quotes.") from None
    return dict(params)


def _cap(given: list[Any]) -> int:
    caps = [cap for cap in given if cap is not None] or [DEFAULT_MAX_TOKENS]
    if not all(type(cap) in (int, float) and cap >= 1 and cap == int(cap) for cap in caps):
        raise BadInput(
            "params: max_tokens must be a whole number above 0, with no quotes, since every call reserves it."
        )
    if len(set(caps)) > 1:
        raise BadInput("params: max_tokens and max_completion_tokens differ. Keep one; either name works.")
    return int(caps[0])


def _without_compression(plugins: Any) -> list[Any]:
    """Unless told not to, OpenRouter cuts the middle out of a prompt that is long for its model."""
    if not isinstance(plugins, list):
        raise BadInput("params: `plugins` must be a list.")
    chosen = any(isinstance(plugin, dict) and plugin.get("id") == "context-compression" for plugin in plugins)
    return plugins if chosen else [*plugins, {"id": "context-compression", "enabled": False}]
