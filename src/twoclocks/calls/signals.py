"""What replies say about a rate limit: the headroom that headers state, and whether refusals prove one."""

import math
from collections import deque
from dataclasses import dataclass, field

from twoclocks.providers.exchange import Allowance, Reply, ReplyKind

TRANSIT_S = 0.035  # Calls sent this close together may reach the endpoint in either order.
MINUTE_S = 60.0
QUOTA_WINDOW_S = 3600.0
HISTORY = 20_000
MOST_NOISE = 0.3
PRIOR = (MOST_NOISE * 10, 10.0)  # Refusals and calls. The worst noise is assumed until calls show less.
PROOF = 7.0  # Log odds: about a thousand to one against chance.
PROBE_PROOF = 3.0  # A probe expects to meet the limit, and a false alarm only ends the probe.


@dataclass(slots=True, eq=False)
class Ticket:
    """One call. `refused` is None until its reply comes."""

    at: float
    tokens: int
    refused: bool | None = None
    wait_s: float | None = None


@dataclass(slots=True)
class Evidence:
    """A CUSUM test of whether refusals are too dense to be the endpoint's usual refusals of single cases."""

    odds: float = 0.0
    token_odds: float = 0.0
    mean_tokens: float = 1.0
    admissions: int = 0
    noise: float = PRIOR[0]
    calls: float = PRIOR[1]
    usual: tuple[float, float] = PRIOR  # The two counts when no limit was last suspected.
    run: list[Ticket] = field(default_factory=list)
    interleaved: deque[float] = field(default_factory=lambda: deque(maxlen=5))

    @property
    def counts_tokens(self) -> bool:
        return self.token_odds > 3.5

    @property
    def share(self) -> float:
        """The share of calls that the endpoint refuses at any pace."""
        return max(0.01, self.usual[0] / self.usual[1])

    def needed(self, probing: bool) -> int:
        """How many more refusals in a row would prove a limit."""
        return math.ceil(((PROBE_PROOF if probing else PROOF) - self.odds) / self._weight())

    def refused(self, ticket: Ticket, probing: bool) -> bool:
        """True if this refusal completes the proof."""
        if self.admissions and not self.run:
            # A call is the first to overflow a limit on tokens in proportion to its size.
            self._weigh_tokens(min(1, math.log(ticket.tokens / self.mean_tokens)))
        # A small bucket admits calls among its refusals, so they make no long run, only too large a share.
        if self.needed(probing) <= 1 or self.noise - MOST_NOISE * self.calls > 1.5 * math.sqrt(self.calls):
            self.odds, self.run = 0.0, []
            # The refusals that made the proof were not noise, and must not hide the limit next time.
            self.noise, self.calls = self.usual
            return True
        self.odds += self._weight()
        self.run.append(ticket)
        return False

    def admitted(self, ticket: Ticket) -> None:
        self.admissions += 1
        self.mean_tokens += (ticket.tokens - self.mean_tokens) / min(self.admissions, 200)
        if self.odds:
            self.interleaved.append(ticket.at)
        run, self.run = self.run, []
        if run and TRANSIT_S < ticket.at - run[-1].at < 1:
            # Only a limit on tokens keeps admitting smaller calls just after it refused a larger one.
            smaller, inside_wait = ticket.tokens < run[-1].tokens, (run[-1].wait_s or 0) > 1
            self._weigh_tokens((1 if smaller else -1.5) * (1 + inside_wait))
            if smaller and self.counts_tokens:
                return
        self.odds = max(0.0, self.odds - math.log(2))
        self.noise += len(run)
        self.calls += len(run) + 1
        if not self.odds:
            self.usual = min(self.noise, MOST_NOISE * self.calls), self.calls

    def assume_noisy(self) -> None:
        self.noise, self.calls = self.usual = MOST_NOISE * 100, 100

    def _weigh_tokens(self, odds: float) -> None:
        self.token_odds = min(10, max(-4, self.token_odds + odds))

    def _weight(self) -> float:
        return math.log((1 + 1 / self.share) / 2)


@dataclass(slots=True)
class _Reading:
    of: str
    at: float
    remaining: float
    reset_s: float
    limit: float
    window_s: float

    def cost(self, tokens: float) -> float:
        return tokens if self.of == "tokens" else 1


class Headroom:
    """Spends what the headers say remains, then waits for the reset and keeps within the stated limit."""

    def __init__(self) -> None:
        self._readings: dict[tuple[str, float | None], _Reading] = {}
        self._sent: deque[Ticket] = deque(maxlen=HISTORY)
        self._in_flight: set[Ticket] = set()

    def tightest(self, tokens: float) -> tuple[float, float] | None:
        """The lowest stated limit, as calls of this size a second, and its window."""
        return min(
            ((r.limit / r.cost(tokens) / r.window_s, r.window_s) for r in self._readings.values()),
            default=None,
        )

    def opens_at(self, tokens: int) -> float:
        return max((self._opens_at(r, tokens) for r in self._readings.values()), default=-math.inf)

    def sent(self, ticket: Ticket) -> None:
        self._sent.append(ticket)
        self._in_flight.add(ticket)

    def ended(self, ticket: Ticket) -> None:
        self._in_flight.discard(ticket)

    def read(self, ticket: Ticket, reply: Reply) -> bool:
        """True if the reply is a refusal that a stated limit accounts for."""
        refused, explained = reply.kind is ReplyKind.THROTTLED, False
        stated = {(a.of, a.window_s): a for a in reply.allowances}
        for key, reading in self._readings.items():
            # Some endpoints state their limit only when they refuse.
            if key not in stated and not refused and ticket.at > reading.at:
                reading.remaining -= reading.cost(reply.usage.total if reply.usage else ticket.tokens)
        for key, allowance in stated.items():
            old = self._readings.get(key)
            if new := _reading(allowance, ticket, old):
                explained |= (
                    refused and allowance.remaining is not None and new.remaining < new.cost(ticket.tokens)
                )
                if not old or new.at > old.at + (TRANSIT_S if new.remaining > old.remaining else -TRANSIT_S):
                    self._readings[key] = new
        return explained

    def _opens_at(self, r: _Reading, tokens: int) -> float:
        left = r.remaining - sum(r.cost(t.tokens) for t in self._in_flight if t.at > r.at - TRANSIT_S)
        used = r.cost(tokens)
        if left >= used:
            return -math.inf
        opens = r.at + TRANSIT_S + r.reset_s + min(1, max(0, -left) / r.limit) * r.window_s
        # The reset of a sliding window frees only its oldest call.
        for ticket in reversed(self._sent):
            used += 0 if ticket.refused else r.cost(ticket.tokens)
            if used > r.limit or ticket.at + r.window_s + TRANSIT_S < opens:
                return max(opens, ticket.at + r.window_s + TRANSIT_S)
        return opens


def _reading(stated: Allowance, ticket: Ticket, old: _Reading | None) -> _Reading | None:
    remaining, reset_s = stated.remaining, stated.reset_s
    if remaining is None and ticket.refused and stated.window_s:
        remaining, reset_s = 0, ticket.wait_s or 0
    if reset_s is None:
        reset_s = ticket.wait_s or stated.window_s or MINUTE_S
    window_s = stated.window_s or max(reset_s, old.window_s if old else TRANSIT_S)
    if remaining is None or not (stated.limit or 0) > 0 or max(window_s, reset_s) >= QUOTA_WINDOW_S:
        return None
    return _Reading(stated.of, ticket.at, remaining, reset_s, stated.limit or 0, window_s)
