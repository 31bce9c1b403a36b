"""A request and its reply as a transcript's `Call`, in any dialect.

An app may send anything. What has no known shape is kept as the text of its JSON.
"""

import base64
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from twoclocks.images import read_stand_in
from twoclocks.providers.contents import Contents, joined
from twoclocks.providers.dialects import read_body
from twoclocks.providers.envelope import mapping, parsed
from twoclocks.providers.exchange import Reply, ReplyKind, Request
from twoclocks.text import excerpt
from twoclocks.transcript import Call, Image, Message, Part, Text, ToolCall, ToolResult

NameImage = Callable[[bytes], str]
"""Takes an image's bytes, and gives the name that they are stored under."""

_THINKING = ("thinking", "redacted_thinking", "reasoning")
_ATTACHMENTS = ("input_audio", "audio", "file", "input_file", "document", "video_url")
_TOOL_CALLS = ("tool_use", "function_call", "custom_tool_call")
_TOOL_RESULTS = ("tool_result", "function_call_output", "custom_tool_call_output")


class CallReader:
    """Reads the calls of one unit. What a call sends again, its images above all, is read once."""

    def __init__(self, name_image: NameImage) -> None:
        self._name_image = name_image
        self._images: dict[str, str | None] = {}
        self._last: tuple[list[Any], tuple[Message, ...]] = [], ()
        """The items of the latest request, and their messages."""

    def call(self, request: Request, reply: Reply) -> Call:
        usage, rejected = reply.usage, reply.kind is ReplyKind.REJECTED
        said, thinking = read_reply(reply, request)
        return replace(
            self.sent(request, reply.served_model),
            reply=None if request.path == "/embeddings" or (rejected and not said.parts) else said,
            thinking=thinking,
            input_tokens=usage.prompt if usage else None,
            output_tokens=usage.completion if usage else None,
            latency_s=reply.latency_s,
            truncated=reply.kind is ReplyKind.TRUNCATED,
            error=reply.message if rejected else None,
        )

    def sent(self, request: Request, served_model: str | None) -> Call:
        """The call without its reply."""
        tools = _listed(request.body.get("tools") or request.body.get("functions"))
        return Call(served_model or request.model, self._messages(request.body), tools=tuple(tools))

    def _messages(self, body: dict[str, Any]) -> tuple[Message, ...]:
        system = body.get("system") or body.get("instructions")
        given = body.get("messages", body.get("input", body.get("query")))
        # An embedding's input may be one text as a list of token numbers.
        items = [given] if _is_tokens(given) else _listed(given)
        items = [{"role": "system", "content": system}, *items] if system else items
        known = len(self._last[0]) if items[: len(self._last[0])] == self._last[0] else 0
        messages = list(self._last[1]) if known else []
        for item in items[known:]:
            message = self._message(item)
            if message.role == "assistant":
                # The Responses API gives each tool call of one reply as an item of its own.
                goes_on = "role" not in mapping(item) and messages and messages[-1].role == "assistant"
                earlier = messages.pop().parts if goes_on else ()
                message = _assistant([*earlier, *message.parts])
            if mapping(item).get("type") not in _THINKING:
                messages.append(message)
        self._last = items, tuple(messages)
        return self._last[1]

    def _message(self, item: Any) -> Message:
        if not isinstance(role := mapping(item).get("role"), str):
            kind = mapping(item).get("type")
            role = "assistant" if kind in _TOOL_CALLS else "tool" if kind in _TOOL_RESULTS else "user"
            return Message(role, tuple(self._parts([item])))
        if role in ("tool", "function"):
            return Message("tool", tuple(self._result(item.get("content"), item.get("tool_call_id"))))
        parts = list(self._parts(item.get("content") or item.get("refusal")))
        for call in map(mapping, _listed(item.get("tool_calls"))):
            parts.append(_tool_call(mapping(call.get("function") or call.get("custom")), call.get("id")))
        if older := mapping(item.get("function_call")):
            parts.append(_tool_call(older, None))
        return Message(role, tuple(parts))

    def _parts(self, content: Any) -> Iterator[Part]:
        for part in _listed(content):
            kind = mapping(part).get("type")
            if kind in _THINKING:
                continue
            if kind in _TOOL_CALLS:
                yield _tool_call(part, part.get("call_id") or part.get("id"))
            elif kind in _TOOL_RESULTS:
                id = part.get("call_id") or part.get("tool_use_id")
                yield from self._result(part.get("content", part.get("output")), id, part.get("is_error"))
            elif kind in ("image", "image_url", "input_image"):
                yield self._image(part)
            elif kind in _ATTACHMENTS:
                yield Text(f"[{kind}, not kept]")
            elif _is_tokens(part):
                yield Text(f"[{len(part):,} token numbers]")
            else:
                yield Text(_as_text(mapping(part).get("text", mapping(part).get("refusal", part))))

    def _result(self, content: Any, id: Any, is_error: Any = False) -> Iterator[Part]:
        """A tool's result, then any images that came with it."""
        parts = list(self._parts(content))
        text = "\n".join(part.text for part in parts if isinstance(part, Text))
        yield ToolResult(text, _id(id), is_error is True)
        yield from (part for part in parts if isinstance(part, Image))

    def _image(self, part: dict[str, Any]) -> Image:
        source = part.get("image_url") or part.get("source") or part
        url = (
            source
            if isinstance(source, str)
            else mapping(source).get("url") or mapping(source).get("file_id")
        )
        if isinstance(url, str) and (known := read_stand_in(url)):
            return Image(known[1].media_type, blob=known[0])
        if isinstance(url, str) and not url.startswith("data:"):
            return Image(url=url)
        if isinstance(url, str):
            header, _, data = url.removeprefix("data:").partition(",")
            media_type = header.partition(";")[0]
        else:
            media_type, data = (_as_text(mapping(source).get(name, "")) for name in ("media_type", "data"))
        if data not in self._images:
            try:
                self._images[data] = self._name_image(base64.b64decode(data)) if data else None
            except ValueError:
                self._images[data] = None
        return Image(excerpt(media_type, 80), self._images[data])


def read_reply(reply: Reply, request: Request) -> tuple[Message, str]:
    """The model's message and its thinking. Only a reply with its `body` tells tool calls from text."""
    has_message = reply.body and request.path != "/embeddings"
    found = read_body(reply.body.encode(errors="replace"), request) if has_message else Contents()
    if found.text is None and not found.calls:
        return _assistant([Text(reply.text)]), reply.thinking
    calls = [ToolCall(call.name, call.arguments, _id(call.id)) for call in found.calls]
    return _assistant([Text(joined(found.text or []) or joined(found.refusal)), *calls]), joined(
        found.thinking
    )


def _assistant(parts: list[Part]) -> Message:
    """The text as one part, then the rest. So a reply equals the copy of it that the next request quotes."""
    text = "".join(part.text for part in parts if isinstance(part, Text))
    others = (part for part in parts if not isinstance(part, Text))
    return Message("assistant", (Text(text), *others) if text else tuple(others))


def _tool_call(function: dict[str, Any], id: Any) -> ToolCall:
    arguments = function.get("arguments", function.get("input")) or {}
    if isinstance(arguments, str):
        arguments = parsed(arguments) if arguments.strip() else {}
    return ToolCall(_as_text(function.get("name", "")), arguments, _id(id))


def _id(given: Any) -> str | None:
    return None if given is None else _as_text(given)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _is_tokens(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(type(item) is int for item in value)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
