"""Anthropic's Messages dialect."""

from typing import Any

from twoclocks.errors import BadInput
from twoclocks.providers.config import Endpoint
from twoclocks.providers.contents import Contents, index_of
from twoclocks.providers.envelope import mapping
from twoclocks.providers.exchange import Request


def headers(endpoint: Endpoint, key: str | None) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})


def request(
    endpoint: Endpoint, model: str, messages: list[dict[str, str]], cap: int, extra: dict[str, Any]
) -> Request:
    system = [extra.pop("system")] if isinstance(extra.get("system"), str) else []
    system += [message["content"] for message in messages if message["role"] in ("system", "developer")]
    if system and "system" in extra:
        raise BadInput("params: `system` is given here and in the prompt. Keep one.")
    turns = [message for message in messages if message["role"] not in ("system", "developer")]
    body = {"model": model, "messages": turns, "max_tokens": cap, **extra}
    return Request(model, "/messages", body | ({"system": "\n\n".join(system)} if system else {}), cap)


def recognizes(event: dict[str, Any]) -> bool:
    return not event.get("choices") and ("type" in event or "stop_reason" in event)


def read(found: Contents, event: dict[str, Any]) -> None:
    """Add a whole reply, or one event of a stream, to `found`."""
    if event.get("type") == "message_start":
        event = mapping(event.get("message"))
    found.add_metadata(event)
    delta, index = mapping(event.get("delta")), index_of(event)
    if isinstance(finish := (delta or event).get("stop_reason"), str):
        found.finish = finish[:80] or found.finish
    if event.get("type") == "message" or "stop_reason" in event:
        found.add_parts(event.get("content"))
    elif isinstance(piece := delta.get("partial_json"), str):
        if index in found.open_calls:  # Otherwise it is of a tool that the provider runs itself.
            found.open_calls[index].pieces.append(piece)
    elif "type" in (block := delta or mapping(event.get("content_block"))):
        found.add_parts(block, index)
