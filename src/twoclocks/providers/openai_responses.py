"""Replies of OpenAI's Responses API, which only apps call."""

from typing import Any

from twoclocks.providers.contents import Contents, ToolCall, as_pieces
from twoclocks.providers.envelope import mapping

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def read(found: Contents, event: dict[str, Any]) -> None:
    """Add a whole reply, or one event of a stream, to `found`. A stream's last event repeats all before it."""
    if event.get("type") == "error":
        found.error = event
    if found.streamed and event.get("type") not in _LAST_EVENTS:
        found.error = found.error or event.get("error")
        return
    response = mapping(event.get("response")) if found.streamed else event
    found.add_metadata(response)
    if not isinstance(output := response.get("output"), list):
        return
    found.add_parts([])
    status = response.get("status") or "completed"
    found.finish = str(mapping(response.get("incomplete_details")).get("reason") or status)[:80]
    for item in map(mapping, output):
        if item.get("type") == "message":
            found.add_parts(item.get("content"))
        elif item.get("type") == "reasoning":
            parts = item.get("content") or item.get("summary")
            for part in parts if isinstance(parts, list) else ():
                found.thinking += as_pieces(mapping(part).get("text"))
        elif str(item.get("type")).endswith("_call"):
            name, text = str(item.get("name") or item["type"]), item.get("arguments", item.get("input"))
            found.open_call(None, ToolCall(item.get("call_id"), name, item.get("action"), as_pieces(text)))
