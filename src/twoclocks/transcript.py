"""What a variant gave for one case: the output to grade, and the model calls that led to it."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from twoclocks.cost import Cost


@dataclass(frozen=True, slots=True)
class Text:
    """Words of a message."""

    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class Image:
    """A picture. One that was sent as data is in the ledger under its hash, `blob`. Any other has a `url`."""

    media_type: str = ""
    blob: str | None = None
    url: str | None = None

    def __str__(self) -> str:
        return self.url or self.media_type


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to run a tool. `arguments` are parsed, or the text itself if that is no valid JSON."""

    name: str
    arguments: Any = field(default=None, hash=False)
    id: str | None = None

    def __str__(self) -> str:
        return f"{self.name}({json.dumps(self.arguments, ensure_ascii=False)})"


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What the app told the model of a tool call. `id` is that call's."""

    text: str
    id: str | None = None
    is_error: bool = False

    def __str__(self) -> str:
        return f"(error) {self.text}" if self.is_error else self.text


Part = Text | Image | ToolCall | ToolResult
_LABELS = {Text: "", Image: " [image]", ToolCall: " [tool call]", ToolResult: " [tool result]"}


@dataclass(frozen=True, slots=True)
class Message:
    """One turn. `role` is as it was sent: `system`, `developer`, `user`, `assistant` or `tool`."""

    role: str
    parts: tuple[Part, ...] = ()

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    def __str__(self) -> str:
        """A line for each part. Its later lines are indented, so that no text can pass for a turn or a tool call."""
        parts = (f"{self.role}{_LABELS[type(part)]}: {part}" for part in self.parts or [Text("")])
        return "\n".join("\n  ".join(part.splitlines()) for part in parts)


@dataclass(frozen=True, slots=True)
class Call:
    """One call to a model: the `messages` and `tools` that were sent, and the `reply`.

    An embedding has no reply, nor has a call that the provider refused, whose `error` says why.
    `tools` are their definitions as sent. A count of tokens is None if the provider gave none.
    """

    model: str
    messages: tuple[Message, ...] = ()
    reply: Message | None = None
    tools: tuple[Any, ...] = ()
    thinking: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    latency_s: float | None = None
    truncated: bool = False
    error: str | None = None

    @property
    def conversation(self) -> tuple[Message, ...]:
        """The messages, then the reply."""
        return (*self.messages, self.reply) if self.reply else self.messages

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Those in the reply."""
        return self.reply.tool_calls if self.reply else []


@dataclass(frozen=True, slots=True)
class Transcript:
    """`output` is what is scored, and `truncated` means that an output cap cut it off.

    `structured` says that the output is the JSON of a value that a function returned.
    `calls` are in the order of their replies. An app that is not metered has none.
    """

    output: str
    thinking: str = ""
    truncated: bool = False
    served_model: str | None = None
    structured: bool = False
    cost: Cost = field(default_factory=Cost)
    calls: Sequence[Call] = ()
    stderr: str = ""
    """The end of what an app's process printed beside its answer."""
    stopped: str = ""
    """The limit of its variant's that stopped a looping app, if one did. Every scorer then counts it wrong."""
    diverged: str = ""
    """The first difference, if a resumed app did not repeat its earlier requests."""

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Every tool call that a model made, in order."""
        return [tool_call for call in self.calls for tool_call in call.tool_calls]

    @property
    def messages(self) -> list[Message]:
        """The whole conversation, without the earlier turns that each call sends again."""
        return [message for call in without_repeats(self.calls) for message in call.conversation]

    def as_text(self) -> str:
        """The whole conversation as plain text, for a person or a judge."""
        return "\n".join(map(str, self.messages))


class LazyCalls(Sequence[Call]):
    """Calls that are built when they are first read, since most scorers never read them."""

    def __init__(self, build: Callable[[], Sequence[Call]]) -> None:
        self._build = build

    @cached_property
    def _calls(self) -> Sequence[Call]:
        return self._build()

    def __getitem__(self, index: Any) -> Any:
        return self._calls[index]

    def __len__(self) -> int:
        return len(self._calls)


def without_repeats(calls: Sequence[Call]) -> Iterator[Call]:
    """Each call, less the messages and tools that it only sends again. Words that are said twice stay twice."""
    known: set[Message] = set()
    replies: set[Message | None] = set()
    beginnings: dict[Message, Any] = {}
    tools: list[tuple[Any, ...]] = []
    for call in calls:
        # Its history is what began an earlier call too, or all up to the last earlier reply that it quotes.
        following, history = beginnings, 0
        for number, message in enumerate(call.conversation, 1):
            if message in following or (message in replies and number <= len(call.messages)):
                history = number
            following = following.setdefault(message, {})
        new = tuple(m for number, m in enumerate(call.messages) if number >= history or m not in known)
        yield replace(call, messages=new, tools=() if call.tools in tools else call.tools)
        known.update(call.conversation)
        replies.add(call.reply)
        tools += [] if call.tools in tools else [call.tools]
