"""What a reply's body holds, in the same terms for every dialect."""

from dataclasses import dataclass, field
from typing import Any

from twoclocks.providers.envelope import mapping, parsed
from twoclocks.providers.exchange import Usage
from twoclocks.providers.usage import read_usage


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
class Contents:
    """The parts of one reply, which a dialect's `read` fills in.

    `text` is None if no message came. `other` is a body of no known shape, parsed if it is JSON.
    `open_calls` finds a tool call by its index in a stream.
    """

    text: list[str] | None = None
    thinking: list[str] = field(default_factory=list)
    refusal: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    open_calls: dict[int | None, ToolCall] = field(default_factory=dict)
    finish: str = ""
    streamed: bool = False
    from_groq: bool = False
    error: Any = None
    other: Any = None
    model: str | None = None
    counts: dict[str, Any] = field(default_factory=dict)
    timings_s: dict[str, float] = field(default_factory=dict)

    @property
    def usage(self) -> Usage | None:
        return read_usage(self.counts)

    def add_metadata(self, event: dict[str, Any]) -> None:
        """Take the error, model and usage, which all dialects put alike. A stream's last usage wins."""
        if event.get("error") or event.get("object") == "error":
            self.error = event
        if isinstance(model := event.get("model"), str) and model:
            self.model = model[:200]
        for name, value in mapping(event.get("usage")).items():
            if value or name not in self.counts:
                self.counts[name] = value

    def add_parts(self, content: Any, index: int | None = None) -> None:
        """Take a message's content: text or typed parts. Gateways pass one dialect's parts on in another."""
        if self.text is None:
            self.text = []
        for part in content if isinstance(content, list) else [content]:
            if isinstance(part, str):
                self.text.append(part)
            elif mapping(part).get("type") == "tool_use":
                self.open_call(index, ToolCall(part.get("id"), str(part.get("name", "")), part.get("input")))
            elif mapping(part).keys() & {"type", "text"}:
                thought, text = part.get("thinking"), part.get("text")
                if isinstance(thought, list):
                    thought = "".join(str(mapping(inner).get("text", "")) for inner in thought)
                if part.get("type") in ("reasoning", "reasoning_text", "thinking"):
                    thought, text = thought or text, None
                self.text += as_pieces(text)
                self.thinking += as_pieces(thought)
                self.refusal += as_pieces(part.get("refusal"))
            elif part is not None:
                self.error = self.error or "The message's content is not text."

    def open_call(self, index: int | None, call: ToolCall) -> ToolCall:
        self.open_calls[index] = call
        self.calls.append(call)
        return call


def as_pieces(value: Any) -> list[str]:
    return [value] if value and isinstance(value, str) else []


def index_of(part: dict[str, Any]) -> int | None:
    return index if type(index := part.get("index")) is int else None


def joined(pieces: list[str]) -> str:
    """The pieces as one text. A surrogate pair that a stream split is one character again."""
    text = "".join(pieces)
    return (
        text if len(pieces) < 2 else text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    )
