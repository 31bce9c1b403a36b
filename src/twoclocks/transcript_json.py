"""A transcript's calls as JSON values, and with every text changed, as masking needs."""

import functools
import json
from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from typing import Any

from twoclocks.masking import in_each_text
from twoclocks.transcript import Call, Image, Message, Text, ToolCall, ToolResult

_PARTS = {"text": Text, "image": Image, "tool_call": ToolCall, "tool_result": ToolResult}
_TYPES = {kind: name for name, kind in _PARTS.items()}


def call_facts(call: Call) -> dict[str, Any]:
    """All but its messages, reply and tools."""
    return {
        name: value for name, value in _values(call).items() if name not in ("messages", "reply", "tools")
    }


def call_json(call: Call) -> dict[str, Any]:
    said = {
        "messages": list(map(message_json, call.messages)),
        "reply": call.reply and message_json(call.reply),
    }
    whole = json.dumps(call_facts(call) | said | {"tools": call.tools})
    return dict(json.loads(whole, parse_constant=str))  # A model may write NaN, which JSON does not have.


def message_json(message: Message) -> dict[str, Any]:
    return {"role": message.role, "parts": [{"type": _TYPES[type(p)], **_values(p)} for p in message.parts]}


def message_from_json(value: dict[str, Any]) -> Message:
    parts = (
        _PARTS[part["type"]](**{n: v for n, v in part.items() if n != "type"}) for part in value["parts"]
    )
    return Message(value["role"], tuple(parts))


def with_each_text(change: Callable[[str], str], calls: Iterable[Call]) -> list[Call]:
    """The calls with every text changed. What several of them send is gone through once."""
    change = functools.cache(change)
    tools: tuple[tuple[Any, ...], tuple[Any, ...]] = (), ()

    def changed_fields(values: dict[str, Any]) -> dict[str, Any]:
        return {name: in_each_text(change, value) for name, value in values.items()}

    @functools.cache
    def changed(message: Message) -> Message:
        parts = (type(part)(**changed_fields(_values(part))) for part in message.parts)
        return Message(change(message.role), tuple(parts))

    result = []
    for call in calls:
        if call.tools != tools[0]:
            tools = call.tools, tuple(in_each_text(change, call.tools))
        messages, reply = tuple(map(changed, call.messages)), call.reply and changed(call.reply)
        result.append(
            replace(call, messages=messages, reply=reply, tools=tools[1], **changed_fields(call_facts(call)))
        )
    return result


def _values(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in fields(instance)}
