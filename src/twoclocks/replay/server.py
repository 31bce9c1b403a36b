"""An OpenAI-style endpoint that serves recorded replies, with set delays, limits and faults."""

import asyncio
import contextlib
import math
import random
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route

from twoclocks.clock import Clock
from twoclocks.errors import BadInput
from twoclocks.providers.envelope import mapping, parsed
from twoclocks.providers.exchange import PREFLIGHT_PROMPT
from twoclocks.replay.bodies import EVENT_STREAM, JSON, ErrorReply, completion, read_body
from twoclocks.replay.fixed import FIXED_ROUTES
from twoclocks.replay.recording import Recorded
from twoclocks.text import excerpt


@dataclass(eq=False)
class Replay:
    """A replay endpoint. With no recording, every model answers "ready". A fault rate is a share of calls."""

    recording: Iterable[Recorded] | None = None
    _: KW_ONLY
    delay_s: float = 0.0
    latency_scale: float = 1.0
    rate_limit: int | None = None
    rate_window_s: float = 60.0
    quota_calls: int | None = None
    error_rate: float = 0.0
    throttle_rate: float = 0.0
    hang_rate: float = 0.0
    seed: int = 0
    clock: Clock = field(default_factory=Clock)

    def __post_init__(self) -> None:
        rates = (self.error_rate, self.throttle_rate, self.hang_rate)
        if not (min(rates) >= 0 and math.fsum(rates) <= 1):
            raise BadInput(
                "The error, throttle and hang rates are shares: from 0 to 1, and 1 at most in all."
            )
        if not all(
            0 <= value < math.inf for value in (self.delay_s, self.latency_scale, self.quota_calls or 0)
        ):
            raise BadInput("The delay, the latency scale and the quota must be 0 or more.")
        if (self.rate_limit is not None and self.rate_limit < 1) or self.rate_window_s <= 0:
            raise BadInput("The rate limit must be 1 or more, and its window longer than 0.")
        self._replies: dict[str, dict[str, list[Recorded]]] = {}
        for line in self.recording or ():
            self._replies.setdefault(line.model, {}).setdefault(line.prompt, []).append(line)
        self._admitted: deque[float] = deque()
        # Keyed by hash, so that prompts from callers are not kept.
        self._attempts: Counter[int] = Counter()
        self._turns: Counter[int] = Counter()
        self._counts = dict.fromkeys(("served", "distinct", "repeats", "preflights", "refused", "hung"), 0)

    def stats(self) -> dict[str, int]:
        """`served` is `distinct` plus `repeats`. Preflight calls are counted apart."""
        return dict(self._counts)

    def app(self) -> Starlette:
        routes = [
            Route("/chat/completions", self._chat, methods=["POST"]),
            Route("/stats", lambda _: JSONResponse(self.stats())),
            *FIXED_ROUTES,
        ]
        return Starlette(routes=[Mount("/v1", routes=routes), *routes])

    async def _chat(self, request: Request) -> Response:
        try:
            model, prompt, streamed = _asked(await read_body(request))
            lines, key = self._lines(model, prompt), hash((model, prompt))
            self._check_limits()
            if self._hangs(model, prompt, key):
                self._counts["hung"] += 1
                await request.receive()  # Returns when the caller hangs up.
                return Response(status_code=504)
        except ErrorReply as error:
            self._counts["refused"] += 1
            return error.response
        turn = self._turns[key]
        self._turns[key] += 1
        self._admitted.extend([self.clock.monotonic()] if self.rate_limit else [])
        for name in (
            ["preflights"]
            if prompt.startswith(PREFLIGHT_PROMPT)
            else ["served", "repeats" if turn else "distinct"]
        ):
            self._counts[name] += 1
        line, headers = lines[turn % len(lines)], self._rate_headers()
        if delay_s := self.delay_s + self.latency_scale * (line.latency_s or 0):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(delay_s):
                    await request.receive()
        body = completion(
            line.reply, line.finish_reason or "stop", streamed=streamed, model=model, usage=_usage(line)
        )
        return Response(body, headers=headers, media_type=EVENT_STREAM if streamed else JSON)

    def _lines(self, model: str, prompt: str) -> list[Recorded]:
        if self.recording is not None and model not in self._replies:
            known = excerpt(", ".join(self._replies))
            raise ErrorReply(404, "model_not_found", f"The recording has only these models: {known}.")
        if self.recording is None or prompt.startswith(PREFLIGHT_PROMPT):
            return [Recorded.model_construct(model=model, prompt=prompt, reply="ready")]
        if prompt not in self._replies[model]:
            message = f"No reply is recorded for the prompt {excerpt(prompt, 80)!r}. Record it first."
            raise ErrorReply(400, "prompt_not_recorded", message)
        return self._replies[model][prompt]

    def _check_limits(self) -> None:
        if (
            self.quota_calls is not None
            and self._counts["served"] + self._counts["preflights"] >= self.quota_calls
        ):
            raise ErrorReply(429, "rate_limit_exceeded", "The quota of requests per day is spent.")
        now = self.clock.monotonic()
        while self._admitted and self._admitted[0] <= now - self.rate_window_s:
            self._admitted.popleft()
        if self.rate_limit and len(self._admitted) >= self.rate_limit:
            wait_s = self._admitted[0] + self.rate_window_s - now
            waits = {"retry-after": str(math.ceil(wait_s)), "retry-after-ms": str(math.ceil(wait_s * 1000))}
            raise ErrorReply(429, "rate_limit_exceeded", "Rate limit reached.", self._rate_headers() | waits)

    def _rate_headers(self) -> dict[str, str]:
        if not self.rate_limit:
            return {}
        reset_s = max(self._admitted[-1] + self.rate_window_s - self.clock.monotonic(), 0)
        return {
            "x-ratelimit-limit-requests": str(self.rate_limit),
            "x-ratelimit-remaining-requests": str(self.rate_limit - len(self._admitted)),
            "x-ratelimit-reset-requests": f"{reset_s:.3f}s",
        }

    def _hangs(self, model: str, prompt: str, key: int) -> bool:
        """Draw this attempt's fault. It follows from the seed and the prompt, not from the order of calls."""
        if not (self.error_rate or self.throttle_rate or self.hang_rate):
            return False
        self._attempts[key] += 1
        draw = random.Random(ascii((self.seed, model, prompt, self._attempts[key]))).random()
        if draw < self.error_rate:
            raise ErrorReply(503, "server_error", "A seeded fault: the server is overloaded.")
        if draw < self.error_rate + self.throttle_rate:
            raise ErrorReply(429, "rate_limit_exceeded", "A seeded fault: slow down.", {"retry-after": "1"})
        return draw < self.error_rate + self.throttle_rate + self.hang_rate


def _asked(body: bytes) -> tuple[str, str, bool]:
    """The model, the last user message, and whether a stream is wanted."""
    asked = mapping(parsed(body.decode("utf-8", "replace")))
    model, messages = asked.get("model"), asked.get("messages")
    turns = [mapping(turn) for turn in messages] if isinstance(messages, list) else []
    prompt: Any = next((turn.get("content") for turn in reversed(turns) if turn.get("role") == "user"), None)
    if isinstance(prompt, list):
        prompt = "".join(str(mapping(part).get("text", "")) for part in prompt)
    if not isinstance(model, str) or not isinstance(prompt, str):
        raise ErrorReply(
            400, "invalid_request_error", "Send JSON with `model`, and a user turn in `messages`."
        )
    return model, prompt, asked.get("stream") is True


def _usage(line: Recorded) -> dict[str, int]:
    prompt, reply = (
        math.ceil(len(text or "") / 4) if tokens is None else tokens
        for tokens, text in ((line.prompt_tokens, line.prompt), (line.completion_tokens, line.reply))
    )
    return {"prompt_tokens": prompt, "completion_tokens": reply, "total_tokens": prompt + reply}
