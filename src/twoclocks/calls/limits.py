"""A provider's rate limit, and when it has room for a call. No I/O: times are monotonic seconds."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

TRANSIT_S = 0.035
"""Calls that leave this close together may reach the endpoint in either order."""
MINUTE_S = 60.0

Unit = Literal["requests", "tokens", "prompt tokens", "tokens with the output cap"]
Shape = Literal["sliding", "fixed", "bucket", "even"]


@dataclass(slots=True, eq=False)
class Ticket:
    """One call. Its tokens are expected ones until the reply, and each may be off by about its `spread`.

    `at` is infinite until it leaves, and `refused` is None until it ends. `paused` marks a refusal that was
    put down to a limit.
    """

    model: str
    prompt: float
    output: float
    output_cap: int
    prompt_spread: float = 0.0
    output_spread: float = 0.0
    at: float = math.inf
    refused: bool | None = None
    wait_s: float | None = None
    paused: bool = False

    def cost(self, unit: Unit, spreads: float = 1.0) -> float:
        if unit == "requests":
            return 1
        prompt = self.prompt + spreads * self.prompt_spread
        if unit == "tokens":
            return prompt + self.output + spreads * self.output_spread
        return prompt + (0 if unit == "prompt tokens" else self.output_cap)


History = deque[Ticket]
"""An account's latest calls, to all of its models, oldest first."""


@dataclass(slots=True)
class Limit:
    """Admits `size` of its unit in `window_s`, for `model`, or for all models together if that is None.

    A fixed window begins at `since`. A bucket refills in one window, and had `used` taken at `since`.
    An even limit is a bucket that holds a call or two, which is safe whatever the window's shape.
    """

    model: str | None
    unit: Unit
    shape: Shape
    size: float
    window_s: float
    since: float = -math.inf
    used: float = 0.0

    @property
    def per_s(self) -> float:
        return self.size / self.window_s

    def calls(self, history: History, after: float) -> Iterator[Ticket]:
        """The calls that count against it, latest first."""
        for ticket in reversed(history):
            if ticket.at <= after:
                return
            if not ticket.refused and self.model in (None, ticket.model):
                yield ticket

    def load(self, history: History, after: float, until: float = math.inf) -> float:
        return sum(ticket.cost(self.unit) for ticket in self.calls(history, after) if ticket.at <= until)

    def wait_s(self, history: History, cost: float, now: float) -> float:
        """How long until it has room for this cost. A call that is larger than all of it goes alone."""
        room = max(self.size - cost, 0.0)
        if self.shape == "fixed":
            began = now - (now - self.since) % self.window_s
            return began + self.window_s - now if self.load(history, began - TRANSIT_S) > room else 0.0
        if self.shape == "sliding":
            span_s = self.window_s + TRANSIT_S
            for ticket in self.calls(history, now - span_s):
                if (room := room - ticket.cost(self.unit)) < 0:
                    return min(ticket.at, now) + span_s - now
            return 0.0
        # To leave a part of a bucket unused costs no rate, and absorbs jitter and errors of estimate.
        spare = TRANSIT_S * self.per_s + (0 if self.unit == "requests" else self.size / 25)
        room = self.size / 20 if self.shape == "even" else max(room - spare, 0.0)
        return max(self._level(history, now) - room - 1e-6, 0.0) / self.per_s

    def _level(self, history: History, now: float) -> float:
        """How much of the bucket is taken. Calls that have ended are folded into `since` and `used`."""
        at, level, ended = max(self.since, now - 10 * self.window_s), self.used, True
        for ticket in reversed(list(self.calls(history, at))):
            left = min(ticket.at, now)
            before = max(level - (left - at) * self.per_s, 0.0)
            at, level = left, before + ticket.cost(self.unit)
            if ended := ended and ticket.refused is not None and left < now - 1:
                self.since, self.used = at, level
        return max(level - (now - at) * self.per_s, 0.0)
