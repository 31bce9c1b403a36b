"""Keeping to a declared rate, together with the other runs that share it. No I/O.

Requests: runs take turns. Each books a stretch of time, in which it alone sends, evenly spaced.
Tokens: a call waits until the last minute has room for what it is expected to use. Each run books the tokens
of its next few calls, and leaves room for the bookings that were made before its own.

Times here are monotonic. They become wall times only in a booking, so a step of the wall clock changes no pace.
"""

import math
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, replace

from twoclocks.calls.state import AccountState
from twoclocks.clock import Clock
from twoclocks.ledger.spend import BookingRecord

RATE_HEADROOM = 1.06
"""Calls are spaced this much wider than a declared rate needs, since they reach the endpoint with jitter."""
MINUTE_S = 60 * RATE_HEADROOM
_TURN_WHEN_ALONE_S = 5.0
_TOKENS_BOOKED_S = 120.0
_LEAST_SLACK_S = 0.1
_OVERSLEEP_S = 0.005
_LARGEST_STEP_S = 3600.0


@dataclass(slots=True)
class Sent:
    """A call, or a second's calls, with the tokens that it used or is expected to use."""

    at: float
    tokens: int


class DeclaredRate:
    """One run's part in the rates of one scope: a model, or the whole account."""

    def __init__(self, state: AccountState, scope: str, run: str, clock: Clock) -> None:
        self._state, self._scope, self._run, self._clock = state, scope, run, clock
        self._sent: deque[Sent] = deque()
        self._sent_tokens = 0
        self._paid_off_at = -math.inf
        self._next_slot = self._booked_until = -math.inf
        self._booked_tokens = 0
        self._booking: BookingRecord | None = None
        self._offered: tuple[BookingRecord, float, int] | None = None
        self._given_back = False
        self._offsets: dict[tuple[str, int], float] = {}

    @property
    def _tokens_per_minute(self) -> int:
        return int(self._state.settings["limits"].get(self._scope, {}).get("tokens_per_minute", 0))

    @property
    def booked(self) -> bool:
        """Whether this run has a booking that it has not given back."""
        return self._booking is not None and not self._given_back

    @property
    def shared(self) -> bool:
        """Whether another run has a booking that has not ended."""
        return any(other.until + offset > self._clock.monotonic() for other, offset in self._others())

    @property
    def _stands(self) -> bool:
        """False once a newer run has taken this one for dead, and ended its booking."""
        return self._booking is self._state.bookings.get((self._scope, self._run))

    def wait_s(self, tokens: int) -> float:
        """How long a call that is expected to use these tokens must wait, as far as the log has been read."""
        now = self._clock.monotonic()
        return max(self._next_slot - now, self._tokens_free_at(tokens, now) - now, 0.0)

    def covers(self, tokens: int) -> bool:
        """Whether this run's booking still has room for such a call."""
        slot_ends = max(self._clock.monotonic(), self._next_slot) + _interval_s(self._state, self._scope)
        return (
            self._stands
            and slot_ends <= self._booked_until
            and (tokens <= self._booked_tokens or not self._tokens_per_minute)
        )

    def send(self, tokens: int) -> Sent:
        now, interval_s = self._clock.monotonic(), _interval_s(self._state, self._scope)
        self._next_slot = max(self._next_slot, now - min(_OVERSLEEP_S, interval_s / 2)) + interval_s
        self._sent.append(sent := Sent(now, 0))
        self.correct(sent, tokens)
        return sent

    def correct(self, sent: Sent, tokens: int) -> None:
        """The call is now known to use these tokens. An excess delays the next calls until it is paid off."""
        more, sent.tokens = tokens - sent.tokens, tokens
        self._booked_tokens -= more
        if self._sent and sent.at >= self._sent[0].at:
            self._sent_tokens += more
        if per_minute := self._tokens_per_minute:
            self._paid_off_at = max(self._paid_off_at, self._clock.monotonic()) + more * MINUTE_S / per_minute

    def _tokens_free_at(self, tokens: int, now: float) -> float:
        while self._sent and self._sent[0].at <= now - MINUTE_S:
            self._sent_tokens -= self._sent.popleft().tokens
        if not (per_minute := self._tokens_per_minute):
            return now
        # A larger call goes alone, but for a preflight, and the provider says whether it fits.
        tokens = min(tokens, int(0.95 * per_minute))
        free_at = self._paid_off_at - (per_minute - tokens) * MINUTE_S / per_minute
        theirs = [sent for sent in self._sent_by_others() if sent.at > now - MINUTE_S]
        excess = self._sent_tokens + sum(sent.tokens for sent in theirs) + tokens - per_minute
        for sent in sorted([*self._sent, *theirs], key=lambda sent: sent.at) if excess > 0 else ():
            free_at = max(free_at, min(sent.at, now) + MINUTE_S)
            if (excess := excess - sent.tokens) <= 0:
                break
        return free_at

    def _sent_by_others(self) -> Iterable[Sent]:
        """A booking that came after ours has left room for ours, so only what it reports as sent counts."""
        own = (
            self._booking
            if self._stands and self._booked_until > self._clock.monotonic() and self._booked_tokens > 0
            else None
        )
        for other, offset in self._others():
            yield from (Sent(at + offset, tokens) for at, tokens in other.detail)
            if not own or other.commit < own.commit:
                yield Sent(other.until + offset, other.tokens)

    def _others(self) -> list[tuple[BookingRecord, float]]:
        """Other runs' bookings, each with what turns its times into ours."""
        others = [
            b for (scope, run), b in self._state.bookings.items() if scope == self._scope and run != self._run
        ]
        known, now, wall = self._offsets, self._clock.monotonic(), self._clock.wall()
        self._offsets = {
            (b.run, b.commit): known.get((b.run, b.commit), now - _age_s(b, now, wall) - b.at) for b in others
        }
        return list(zip(others, self._offsets.values(), strict=True))

    def book(self, calls: int, tokens: int, slack_s: float = 0.0) -> BookingRecord:
        """A booking for this many calls of these tokens each. With none, it gives the rest of the last one back.

        `slack_s` allows for the time that its commit takes.
        """
        now, interval_s, alone = (
            self._clock.monotonic(),
            _interval_s(self._state, self._scope),
            not self.shared,
        )
        start = max(now, self._next_slot)
        turns_end = max([start, *(b.until + offset for b, offset in self._others() if b.send_at is not None)])
        if not calls:
            start, until = now, start if self._sent else now
        elif not interval_s:
            until = now + _TOKENS_BOOKED_S
        elif turns_end > start and start + interval_s <= self._booked_until:
            until = self._booked_until  # Another run has the next turn.
        else:
            start = turns_end
            length_s = calls * interval_s + max(slack_s, _LEAST_SLACK_S)
            until = start + max(length_s, _TURN_WHEN_ALONE_S if alone and calls > 1 else 0)
        most = self._tokens_per_minute // (1 if alone else 4)
        seconds = Counter[int]()
        for sent in self._sent if most else ():
            seconds[math.ceil(sent.at)] += sent.tokens
        to_wall = self._clock.wall() - now
        booking = BookingRecord(
            at=now + to_wall,
            run=self._run,
            model=self._scope,
            send_at=start + to_wall if interval_s else None,
            until=until + to_wall,
            monotonic=now,
            tokens=max(min(calls * tokens, most), tokens) if calls and most else 0,
            detail=[(min(at, now) + to_wall, used) for at, used in seconds.items()],
        )
        self._offered, self._booked_until = (booking, to_wall, calls), -math.inf
        return booking

    def take_up_booking(self) -> None:
        """Go by the booking that was last offered, if the log has accepted it."""
        if self._offered and self._offered[0] is self._state.bookings.get((self._scope, self._run)):
            booking, to_wall, calls = self._offered
            self._booking, self._given_back = booking, not calls
            self._booked_until, self._booked_tokens = booking.until - to_wall, booking.tokens
            if calls and booking.send_at is not None:
                self._next_slot = max(self._next_slot, booking.send_at - to_wall)
        self._offered = None


def ended_bookings(state: AccountState, runs: set[str | None], now: float) -> list[BookingRecord]:
    """The bookings of runs that can send no more, cut short. Each may have sent a call just now."""
    ended = []
    for (scope, run), booking in state.bookings.items():
        if run in runs and booking.until > (until := now + _interval_s(state, scope)):
            ended.append(replace(booking, at=now, until=until, monotonic=None))
    return ended


def _age_s(booking: BookingRecord, now: float, wall: float) -> float:
    """How long ago a booking was made. The wall clock may have stepped since, so the lesser age is taken.

    One from the future is new. Monotonic clocks compare only on one machine, so one that is far off is ignored.
    """
    by_wall = max(wall - booking.at, 0.0)
    by_monotonic = math.inf if booking.monotonic is None else now - booking.monotonic
    return min(by_wall, by_monotonic) if by_monotonic >= max(by_wall - _LARGEST_STEP_S, 0) else by_wall


def _interval_s(state: AccountState, scope: str) -> float:
    per_minute = state.settings["limits"].get(scope, {}).get("requests_per_minute")
    return MINUTE_S / per_minute if per_minute else 0.0
