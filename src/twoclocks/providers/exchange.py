"""One call to a model: the request as sent, and what its reply means."""

import functools
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, Protocol

from twoclocks.providers.config import Endpoint
from twoclocks.providers.envelope import mapping
from twoclocks.providers.image_tokens import ImagePart, without_images

DEFAULT_MAX_TOKENS = 1024
PREFLIGHT_PROMPT = "Reply with the single word: ready"
_as_typed = json.JSONEncoder(ensure_ascii=False).encode
_NOT_PROMPT = ("model", "max_tokens", "max_completion_tokens")
_TOOL_TOKENS, _CLAUDE_TOOL_TOKENS, _BUILT_IN_TOOL_TOKENS = 200, 800, 1300

Path = Literal["/chat/completions", "/responses", "/embeddings", "/messages", "/rerank"]
Period = Literal["day", "month", "credit", "unstated"]


@dataclass(frozen=True)
class Request:
    """`body` is posted as JSON to the endpoint's URL plus `path`. `max_tokens` is its output cap."""

    model: str
    path: Path
    body: dict[str, Any]
    max_tokens: int
    key: str = field(default="", compare=False)
    """What the ledger knows the call by, for a transport that records calls. A preflight has none."""
    default_cap: bool = field(default=False, compare=False)
    """Whether the cap is ours, since the user set none."""
    added_plugin: bool = field(default=False, compare=False)
    """Whether the last of the body's `plugins` is ours."""
    verbatim: bool = field(default=False, compare=False)
    """Whether it is an app's own, so that the reply's body is kept to be passed on. The rest is only for those."""
    headers: Mapping[str, str] = field(default_factory=dict)
    set_by_us: frozenset[str] = field(default=frozenset(), compare=False)
    """The fields of the body that the gateway has replaced or added."""
    added_usage: bool = field(default=False, compare=False)
    """Whether the gateway has asked a stream for its usage."""

    @functools.cached_property
    def _prompt(self) -> tuple[int, int, list[ImagePart]]:
        """The bytes of its text, how many of those are ASCII, and its images."""
        body, images = without_images(self.body)
        text = _as_typed({name: value for name, value in body.items() if name not in _NOT_PROMPT})
        return len(text.encode("utf-8", "replace")), len(text.encode("ascii", "ignore")), images

    @functools.cached_property
    def most_prompt_tokens(self) -> int:
        """A bound: no token is shorter than a byte, and JSON's punctuation stands in for the chat template."""
        size, _, images = self._prompt
        return size + self._hidden_tokens + sum(image.most_tokens(self.model) for image in images)

    @property
    def _hidden_tokens(self) -> int:
        """The most that a provider adds to a request with tools: instructions, and tools of Anthropic's own."""
        if not (isinstance(tools := self.body.get("tools"), list) and tools):
            return 0
        built_in = sum(self.path == "/messages" and "input_schema" not in mapping(tool) for tool in tools)
        return (
            _CLAUDE_TOOL_TOKENS if "claude" in self.model else _TOOL_TOKENS
        ) + _BUILT_IN_TOOL_TOKENS * built_in

    @functools.cached_property
    def likely_prompt_tokens(self) -> int:
        """A cautious estimate: a token for three ASCII bytes, one for each other byte, and the images."""
        size, plain, images = self._prompt
        return max(size - plain + plain // 3, 1) + sum(image.likely_tokens(self.model) for image in images)


class ReplyKind(StrEnum):
    ANSWER = "answer"
    TRUNCATED = "truncated"
    REJECTED = "case_rejected"
    THROTTLED = "throttled"
    QUOTA = "quota"
    MISCONFIGURED = "misconfigured"
    SERVER_ERROR = "server_error"
    TIMEOUT = "timeout"


@dataclass(frozen=True, slots=True)
class Usage:
    """As the provider reported it. `total` includes thinking tokens.

    `prompt` includes the tokens that were read from a cache (`cached`) or written to one.
    """

    prompt: int
    completion: int
    total: int
    cached: int = 0
    cache_write: int = 0
    dollars: float | None = None
    cache_write_1h: int = 0
    """The part of `cache_write` that is kept for an hour, which costs more."""


@dataclass(frozen=True, slots=True)
class Allowance:
    """One limit that a reply's headers or message state. `window_s` is None if they do not say."""

    of: Literal["requests", "tokens"]
    limit: float | None = None
    remaining: float | None = None
    reset_s: float | None = None
    window_s: float | None = None


@dataclass(slots=True)
class Reply:
    """No field holds the API key.

    `text` is the answer without thinking; for a rerank, the documents' indices as a JSON list, best first.
    `message` is what the provider or the network said of a failure.
    `wait_s` is the stated wait. `may_have_run` is False when the call was definitely refused or never
    arrived, so that its tokens can be released. `quota_period` says which kind of quota is spent.
    `cause` names what is at fault in a refusal, such as `key` or `model`, where that is known. It is `crowded`
    where a server's calls in flight have used up the context that they share.
    `adapted` marks a refusal that the transport will now avoid, so the same request is to be sent again at once.
    """

    kind: ReplyKind
    text: str = ""
    thinking: str = ""
    message: str = ""
    usage: Usage | None = None
    served_model: str | None = None
    wait_s: float | None = None
    may_have_run: bool = True
    allowances: tuple[Allowance, ...] = ()
    status: int | None = None
    content_type: str = ""
    size_bytes: int = 0
    first_byte_s: float | None = None
    latency_s: float = 0.0
    provider_timings_s: Mapping[str, float] = field(default_factory=dict)
    quota_period: Period | None = None
    cause: str = ""
    adapted: bool = False
    body: str = ""
    """The response as it came, if the request is `verbatim` or the model called a tool."""
    cut_by_our_cap: bool = False
    """Whether an app's call was cut off by an output cap that the gateway added."""
    listed_dollars: float | None = None
    """What the table of prices makes of `usage`. The meter sets it."""


@dataclass(frozen=True, slots=True)
class Exchange:
    """A request to an endpoint, and the reply that its caller was given."""

    endpoint: Endpoint
    request: Request
    reply: Reply


Ask = Callable[[Endpoint, Request], Awaitable[Reply]]
"""A metered, recorded call. It returns an answer, a truncated answer or a rejection, or raises `Deferral`."""


class Transport(Protocol):
    """What carries a request to its endpoint."""

    async def send(self, endpoint: Endpoint, request: Request, timeout_s: float) -> Reply:
        """Send once, never again, and return within `timeout_s`. A failure is a `Reply` too."""
