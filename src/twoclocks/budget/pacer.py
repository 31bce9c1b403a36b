"""Learns an endpoint's undeclared rate from its replies. No I/O: times are monotonic seconds passed in."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

from twoclocks.endpoints.exchange import Kind, Reply

THROTTLE_STREAK = 8


@dataclass(slots=True)
class Ticket:
    at: float
    tokens: int


class Pacer:
    def __init__(self, remembered: Mapping[str, float] | None = None, declared_per_s: float | None = None):
        self._rate = (remembered or {}).get("requests_per_s")
        self._declared_per_s = declared_per_s
        self._next = float("-inf")
        self._streak = 0
        self._served: deque[float] = deque(maxlen=4096)

    @property
    def per_s(self) -> float | None:
        """The request rate now believed to be allowed, or None if no limit is known."""
        return self._rate or self._declared_per_s

    def delay(self, now: float, tokens: int) -> float:
        """Seconds until the next call may go."""
        return max(0.0, self._next - now)

    def sent(self, now: float, tokens: int) -> Ticket:
        self._next = max(self._next, now + (1 / self._rate if self._rate else 0))
        return Ticket(now, tokens)

    def replied(self, ticket: Ticket, now: float, reply: Reply) -> None:
        if reply.kind is not Kind.THROTTLED:
            self._streak = 0
            self._served.append(ticket.at)
            return
        self._streak += 1
        if self._streak == THROTTLE_STREAK:
            wait = reply.wait_s or 1.0
            self._next = now + wait
            self._rate = max(1, sum(at > now - wait for at in self._served)) / wait

    def withdrawn(self, ticket: Ticket) -> None:
        """The call was never sent after all."""

    def memory(self) -> dict[str, float]:
        """What was learnt, for the next run."""
        return {"requests_per_s": self._rate} if self._rate else {}
