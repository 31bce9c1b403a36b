"""OpenAI's chat completions, the dialect that most providers and local servers speak."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from twoclocks.errors import BadInput
from twoclocks.providers.config import Endpoint
from twoclocks.providers.contents import Contents, ToolCall, as_pieces, index_of
from twoclocks.providers.envelope import mapping, number
from twoclocks.providers.exchange import Request

_TIMINGS = {f"{phase}_time": (phase, 1) for phase in ("queue", "prompt", "completion", "total")}
_TIMINGS |= {"prompt_ms": ("prompt", 1000), "predicted_ms": ("completion", 1000)}


def headers(endpoint: Endpoint, key: str | None) -> dict[str, str]:
    if not key:
        return {}
    # Azure's addresses with an api-version read a key from a header of their own.
    azure = endpoint.provider == "azure" or "api-version=" in endpoint.query
    return {"authorization": f"Bearer {key}"} | ({"api-key": key} if azure else {})


def request(
    endpoint: Endpoint, model: str, messages: list[dict[str, Any]], cap: int, extra: dict[str, Any]
) -> Request:
    own_plugins, added = extra.get("plugins") or [], False
    if endpoint.provider == "openrouter" or urlsplit(endpoint.url).hostname == "openrouter.ai":
        extra["plugins"] = _without_compression(own_plugins)
        added = extra["plugins"] != own_plugins
    body = {"model": model, "messages": messages, endpoint.cap_field: cap, **extra}
    return Request(model, "/chat/completions", body, cap, added_plugin=added)


def with_tools(extra: dict[str, Any], tools: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return extra | {"tools": list(tools)}


def _without_compression(plugins: Any) -> list[Any]:
    """Unless told not to, OpenRouter cuts the middle out of a prompt that is long for its model."""
    if not isinstance(plugins, list):
        raise BadInput("params: `plugins` must be a list.")
    chosen = any(isinstance(plugin, dict) and plugin.get("id") == "context-compression" for plugin in plugins)
    return plugins if chosen else [*plugins, {"id": "context-compression", "enabled": False}]


def read(found: Contents, event: dict[str, Any]) -> None:
    """Add a whole reply, or one event of a stream, to `found`."""
    choices, groq = event.get("choices"), mapping(event.get("x_groq"))
    choice = mapping(choices[0]) if isinstance(choices, list) and choices else {}
    found.error = choice.get("error") or groq.get("error")
    found.from_groq |= "x_groq" in event
    # llama.cpp, Groq and Cerebras give counts and timings under names of their own.
    figures = mapping(event.get("timings")) | mapping(groq.get("usage")) | mapping(event.get("usage"))
    found.add_metadata(event | {"usage": figures})
    figures |= mapping(event.get("time_info"))
    for name, (phase, per_second) in _TIMINGS.items():
        if name in figures and (taken := number(figures[name])) is not None:
            found.timings_s[phase] = taken / per_second
    if isinstance(finish := choice.get("finish_reason") or event.get("stop_reason"), str):
        found.finish = finish[:80] or found.finish
    if message := mapping(choice.get("message") or choice.get("delta")):
        found.thinking += as_pieces(message.get("reasoning_content") or message.get("reasoning"))
        found.refusal += as_pieces(message.get("refusal"))
        found.add_parts(message.get("content"))
        _read_tool_calls(found, message)
    elif isinstance(choice.get("text"), str):
        found.add_parts(choice["text"])


def _read_tool_calls(found: Contents, message: dict[str, Any]) -> None:
    """`tool_calls` or the older `function_call`, whole or a piece from a stream."""
    listed = message.get("tool_calls")
    parts = listed if isinstance(listed, list) and listed else [{"function": message.get("function_call")}]
    for part in map(mapping, parts):
        if not (function := mapping(part.get("function") or part.get("custom"))):
            continue
        name, index = function.get("name"), index_of(part)
        call = found.open_calls.get(index) if found.streamed else None
        if call is None or _starts_another(call, part, name):
            call = found.open_call(index, ToolCall(part.get("id")))
        if name and isinstance(name, str):
            call.name = name
        if isinstance(arguments := function.get("arguments", function.get("input")), str):
            call.pieces.append(arguments)
        elif arguments is not None:
            call.given = arguments


def _starts_another(call: ToolCall, part: dict[str, Any], name: Any) -> bool:
    """Whether `part` begins a new call. Some servers give all calls one index; others repeat the name."""
    if not (name and call.name):
        return False
    return name != call.name or index_of(part) is None or part.get("id") not in (call.id, None, "")
