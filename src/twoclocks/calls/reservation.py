"""A run's side of one reservation: the room that it has left, and what it has used. No I/O."""

from dataclasses import dataclass, field
from typing import Any

from twoclocks.calls.rates import DeclaredRate, Sent
from twoclocks.calls.state import Use
from twoclocks.calls.usage import TokenUse
from twoclocks.providers.exchange import Request


@dataclass(eq=False)
class Reservation:
    """Covers one run's calls to one model for one purpose, and is renewed as they use it up.

    `room` is still free, `held` is for calls that have not ended, `used` waits for the next settlement, and
    `settled` has had one. `call` is the most that the latest call could cost, and `priced` says that it had a price.
    """

    id: str
    model: str
    purpose: str
    sweep: str | None
    day: str = ""
    call: Use = field(default_factory=Use)
    priced: bool = False
    room: Use = field(default_factory=Use)
    held: Use = field(default_factory=Use)
    used: Use = field(default_factory=Use)
    settled: Use = field(default_factory=Use)
    latency_s: float | None = None
    measured: TokenUse = field(default_factory=TokenUse)

    def expected_tokens(self, request: Request) -> int:
        """What a call will probably use, going by those before it. The first is expected to fill its output cap."""
        if not self.measured.samples:
            return request.likely_prompt_tokens + request.max_tokens
        return round(self.measured.expect(request).cost("tokens", spreads=0.5))


@dataclass(slots=True)
class Hold:
    """One call's part of a reservation: the most that it may cost, and its place in each declared rate."""

    reservation: Reservation
    tokens: int
    nanodollars: int | None
    day: str
    at: float
    paced: list[tuple[DeclaredRate, Sent]]

    def in_full(self) -> Use:
        """The charge of a call that may have run, and has reported nothing."""
        return Use.of(0, self.tokens, self.nanodollars, estimated=True)

    def columns(self) -> dict[str, Any]:
        """What a call's intent says of it, from which a later run can settle for a dead one."""
        reserved = {"reserved_tokens": self.tokens, "reserved_nanodollars": self.nanodollars}
        return {"reservation": self.reservation.id, **reserved}
