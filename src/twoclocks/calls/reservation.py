"""A run's side of one reservation: the room that it has left, and what it has used. No I/O."""

from collections import deque
from dataclasses import dataclass, field
from statistics import fmean

from twoclocks.calls.rates import DeclaredRate, Sent
from twoclocks.calls.state import Use
from twoclocks.providers.exchange import Request, Usage


@dataclass(eq=False)
class Reservation:
    """Covers one run's calls to one model for one purpose, and is renewed as they use it up.

    `room` is still free, `held` is for calls that have not ended, `used` waits for the next settlement, and
    `settled` has had one. `call_tokens` is the most that the latest call could cost.
    """

    id: str
    model: str
    purpose: str
    sweep: str | None
    day: str = ""
    call_tokens: int = 0
    room: Use = field(default_factory=Use)
    held: Use = field(default_factory=Use)
    used: Use = field(default_factory=Use)
    settled: Use = field(default_factory=Use)
    latency_s: float | None = None
    _measured: deque[tuple[float, int]] = field(default_factory=lambda: deque(maxlen=40))

    def measure(self, request: Request, usage: Usage) -> None:
        self._measured.append((usage.prompt / request.likely_prompt_tokens, usage.total - usage.prompt))

    def expected_tokens(self, request: Request) -> int:
        """What a call will probably use, going by those before it. The first is expected to fill its output cap."""
        if not self._measured:
            return request.likely_prompt_tokens + request.max_tokens
        prompt_share, output = map(fmean, zip(*self._measured, strict=True))
        return round(request.likely_prompt_tokens * prompt_share + output)


@dataclass(slots=True)
class Hold:
    """One call's part of a reservation: the most that it may cost, and its place in each declared rate."""

    reservation: Reservation
    tokens: int
    day: str
    at: float
    paced: list[tuple[DeclaredRate, Sent]]
