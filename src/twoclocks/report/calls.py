"""A unit's model calls, as `show` and the HTML report give them."""

from collections.abc import Iterator, Sequence
from typing import Any

from twoclocks.durations import format_duration
from twoclocks.text import count, excerpt
from twoclocks.transcript import Call, Image, Message, ToolCall, ToolResult, without_repeats


def described(calls: Sequence[Call]) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """Each call's heading, and its labelled texts: only what no earlier call has shown."""
    tool_names: dict[str | None, str] = {}
    for number, (whole, call) in enumerate(zip(calls, without_repeats(calls), strict=True), 1):
        texts = [("tools", ", ".join(map(_tool_name, call.tools)))] if call.tools else []
        for message in call.messages:
            texts += _labelled(message, tool_names)
        texts += [("thinking", call.thinking)] if call.thinking else []
        texts += _labelled(call.reply, tool_names) if call.reply else []
        texts += [("error", call.error)] if call.error else []
        yield _heading(number, whole, len(whole.messages) - len(call.messages)), texts


def totals(calls: Sequence[Call]) -> str:
    tool_calls = sum(len(call.tool_calls) for call in calls)
    return count(len(calls), "model call") + (f", {count(tool_calls, 'tool call')}" if tool_calls else "")


def _heading(number: int, call: Call, repeated: int) -> str:
    facts = [
        f"call {number}",
        excerpt(call.model, 80),
        call.input_tokens is not None and f"{call.input_tokens:,} tokens in, {call.output_tokens or 0:,} out",
        call.latency_s is not None and format_duration(call.latency_s),
        call.truncated and "cut off",
        repeated and f"after {count(repeated, 'earlier message')}",
    ]
    return " · ".join(fact for fact in facts if isinstance(fact, str))


def _labelled(message: Message, tool_names: dict[str | None, str]) -> Iterator[tuple[str, str]]:
    role = excerpt(message.role, 40)
    for part in message.parts:
        match part:
            case ToolCall():
                tool_names[part.id] = part.name
                yield "tool call", str(part)
            case ToolResult():
                tool = excerpt(tool_names.get(part.id, "tool"), 60)
                yield f"{'error' if part.is_error else 'result'} of {tool}", part.text
            case Image():
                yield f"{role}'s image", part.url or f"{part.media_type} {part.blob or '(not readable)'}"
            case _:
                yield role, part.text
    if not message.parts:
        yield role, "(empty)"


def _tool_name(tool: Any) -> str:
    """Of a definition in any dialect. A provider's own tool may have only a type."""
    if not isinstance(tool, dict):
        return str(tool)
    inner = tool.get("function") or tool.get("custom")
    return _tool_name(inner) if inner else str(tool.get("name") or tool.get("type"))
