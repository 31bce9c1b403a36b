"""What a reply's body holds, whichever provider's JSON or event stream wraps it. Nothing here judges it."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from twoclocks.providers.exchange import Usage

MAX_NUMBER = 10**12
MAX_STREAM_EVENTS = 200_000

_STREAM = re.compile(r"\s*+(?::|data:|event:|id:|retry:|error: ?\{)")
# Only CR and LF end a line: U+2028 and its kin may sit unescaped inside a JSON string.
_EVENT_LINE = re.compile(r"^(data|error): ?(.*)|\n\n+", re.MULTILINE)
_lenient = json.JSONDecoder(strict=False).decode
_TIMINGS = ("queue", "prompt", "completion", "total")


@dataclass(slots=True)
class ToolCall:
    """A call of a tool. Its arguments come whole in `given`, or as `pieces` of JSON text."""

    id: Any = None
    name: str = ""
    given: Any = None
    pieces: list[str] = field(default_factory=list)

    @property
    def arguments(self) -> Any:
        """Parsed, or the text itself if the model wrote no valid JSON."""
        text = joined(self.pieces)
        return parsed(text) if text.strip() else self.given or {}


@dataclass(slots=True)
class Envelope:
    """`content` is None if no message came. `other` is a body of no known shape, parsed if it is JSON.

    `ranking` holds a rerank's score for each document's index. `open_calls` finds a tool call by its place in a stream.
    """

    content: list[str] | None = None
    thinking: list[str] = field(default_factory=list)
    refusal: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    open_calls: dict[int | None, ToolCall] = field(default_factory=dict)
    ranking: dict[int, float] | None = None
    finish: str = ""
    streamed: bool = False
    error: Any = None
    other: Any = None
    model: str | None = None
    counts: dict[str, Any] = field(default_factory=dict)
    timings_s: dict[str, float] = field(default_factory=dict)

    @property
    def usage(self) -> Usage | None:
        def counted(*names: str) -> int:
            return sum(int(number(self.counts.get(name)) or 0) for name in names)

        cached = ("cache_creation_input_tokens", "cache_read_input_tokens")
        prompt = (
            counted("prompt_tokens") or counted("input_tokens", *cached) or counted("prompt_n", "cache_n")
        )
        completion = counted("completion_tokens") or counted("output_tokens") or counted("predicted_n")
        # Gemini counts thinking in the total alone. All zeros is filler from a server that does not count.
        total = max(counted("total_tokens"), prompt + completion)
        return Usage(prompt, completion, total) if total else None


def number(value: Any) -> float | None:
    """A count or a length of time, from a JSON number or from text. Anything else is None."""
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,13}(\.[0-9]{1,20})?", value.strip()):
        value = float(value)
    return float(value) if type(value) in (int, float) and 0 <= value <= MAX_NUMBER else None


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def joined(pieces: list[str]) -> str:
    """A stream may split a surrogate pair between chunks; this makes it one character again."""
    text = "".join(pieces)
    return (
        text if len(pieces) < 2 else text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    )


def parsed(text: str) -> Any:
    """The JSON value, or else the text itself."""
    try:
        return _lenient(text)
    except (ValueError, RecursionError):
        return text


def read_envelope(body: bytes) -> Envelope:
    text = body.decode("utf-8-sig", "replace")
    found = Envelope(streamed=bool(_STREAM.match(text)))
    if found.streamed:
        _read_stream(found, text)
        return found
    value = parsed(text)
    found.ranking = _ranking(value.get("results", value.get("data")) if isinstance(value, dict) else value)
    _read_object(found, mapping(value[0] if isinstance(value, list) and value else value))
    if found.content is None and found.ranking is None:
        found.other = value
    return found


def _read_stream(found: Envelope, text: str) -> None:
    pending: list[str] = []
    events = 0
    for line in _EVENT_LINE.finditer(text.lstrip().replace("\r\n", "\n").replace("\r", "\n") + "\n\n"):
        if (events := events + bool(line[1])) > MAX_STREAM_EVENTS:
            found.error = f"The stream has more than {MAX_STREAM_EVENTS:,} events."
        if found.error:
            return
        if line[1] == "error":
            found.error = parsed(line[2]) or "error"
        elif line[1] and not pending and isinstance(event := parsed(line[2]), dict):
            _read_object(found, event)
        elif line[1]:
            if line[2].strip() not in ("", "[DONE]"):
                pending.append(line[2])
        elif pending:  # One event may span several data lines.
            if isinstance(event := parsed("\n".join(pending)), dict):
                _read_object(found, event)
            else:  # A chunk is lost, so the text has a hole.
                found.error = "The stream holds an event that is not JSON."
            pending = []


def _read_object(found: Envelope, event: dict[str, Any]) -> None:
    """One whole reply, or one event of a stream. Usage in a stream is a running total, so the last wins."""
    if event.get("type") == "message_start":
        event = mapping(event.get("message"))
    groq, timings = mapping(event.get("x_groq")), mapping(event.get("timings"))
    choices = event.get("choices")
    choice = mapping(choices[0]) if isinstance(choices, list) and choices else {}
    flat = event.get("error") or event.get("object") == "error"
    found.error = event if flat else choice.get("error") or groq.get("error")
    if isinstance(model := event.get("model"), str) and model:
        found.model = model[:200]

    figures = (
        timings | mapping(groq.get("usage")) | mapping(event.get("usage")) | mapping(event.get("time_info"))
    )
    found.counts.update((name, value) for name, value in figures.items() if value)
    for name in _TIMINGS if figures else ():
        if (seconds := number(figures.get(f"{name}_time"))) is not None:
            found.timings_s[name] = seconds
    for name, given in (("prompt", "prompt_ms"), ("completion", "predicted_ms")):
        if (ms := number(timings.get(given))) is not None:
            found.timings_s[name] = ms / 1000

    delta = mapping(event.get("delta"))
    if isinstance(finish := choice.get("finish_reason") or (delta or event).get("stop_reason"), str):
        found.finish = finish[:80] or found.finish
    if message := mapping(choice.get("message") or choice.get("delta")):
        thought = message.get("reasoning_content") or message.get("reasoning")
        for pieces, piece in ((found.thinking, thought), (found.refusal, message.get("refusal"))):
            if piece and isinstance(piece, str):
                pieces.append(piece)
        _read_content(found, message.get("content"))
        _read_tool_calls(found, message)
    elif isinstance(choice.get("text"), str):
        _read_content(found, choice["text"])
    elif event.get("type") == "message" or "stop_reason" in event:
        _read_content(found, event.get("content"))
    elif "type" in (block := delta or mapping(event.get("content_block"))):
        _read_content(found, [block], _place(event))


def _place(part: dict[str, Any]) -> int | None:
    return index if type(index := part.get("index")) is int else None


def _read_tool_calls(found: Envelope, message: dict[str, Any]) -> None:
    """OpenAI's `tool_calls` or its older `function_call`, whole or a piece from a stream."""
    listed = message.get("tool_calls")
    parts = listed if isinstance(listed, list) and listed else [{"function": message.get("function_call")}]
    for part in map(mapping, parts):
        if not (function := mapping(part.get("function") or part.get("custom"))):
            continue
        name, place = function.get("name"), _place(part)
        call = found.open_calls.get(place) if found.streamed else None
        if call is None or _starts_another(call, part, name):
            call = found.open_calls[place] = ToolCall(part.get("id"))
            found.calls.append(call)
        if name and isinstance(name, str):
            call.name = name
        if isinstance(arguments := function.get("arguments", function.get("input")), str):
            call.pieces.append(arguments)
        elif arguments is not None:
            call.given = arguments


def _starts_another(call: ToolCall, part: dict[str, Any], name: Any) -> bool:
    """Some servers give every call the same index, or none. Others repeat the name with every piece."""
    if not (name and call.name):
        return False
    return name != call.name or _place(part) is None or part.get("id") not in (call.id, None, "")


def _read_content(found: Envelope, content: Any, place: int | None = None) -> None:
    if found.content is None:
        found.content = []
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, str):
            found.content.append(part)
        elif mapping(part).get("type") == "tool_use":
            found.open_calls[place] = ToolCall(part.get("id"), str(part.get("name", "")), part.get("input"))
            found.calls.append(found.open_calls[place])
        elif isinstance(piece := mapping(part).get("partial_json"), str):
            if place in found.open_calls:  # Otherwise it is of a tool that the provider runs itself.
                found.open_calls[place].pieces.append(piece)
        elif isinstance(part, dict) and part.keys() & {"type", "text"}:
            thought, text = part.get("thinking"), part.get("text")
            if isinstance(thought, list):
                thought = "".join(str(mapping(inner).get("text", "")) for inner in thought)
            if part.get("type") in ("reasoning", "reasoning_text", "thinking"):
                thought, text = thought or text, None
            for pieces, piece in (
                (found.thinking, thought),
                (found.content, text),
                (found.refusal, part.get("refusal")),
            ):
                if piece and isinstance(piece, str):
                    pieces.append(piece)
        elif part is not None:
            found.error = found.error or "The message's content is not text."


def _ranking(results: Any) -> dict[int, float] | None:
    if not isinstance(results, list) or not results:
        return None
    scores: dict[int, float] = {}
    for result in map(mapping, results):
        index, score = result.get("index"), result.get("relevance_score", result.get("score"))
        if type(index) is not int or index < 0 or index in scores:
            return None
        if isinstance(score, bool) or not isinstance(score, int | float) or score != score:
            return None
        scores[index] = score
    return scores
