"""What replies say about a rate limit: the room that headers state, and whether refusals prove one."""

import math
from dataclasses import replace

from twoclocks.calls.limits import MINUTE_S, TRANSIT_S, History, Limit, Ticket, Unit
from twoclocks.providers.exchange import Allowance

QUOTA_WINDOW_S = 3600.0
LONG_WAIT_S = 1.5
"""A stated wait above this is no fraction of a second rounded up, nor a busy server's habit."""
_MOST_NOISE = 0.3
_PRIOR = 10 * _MOST_NOISE, 10.0  # Refusals and calls. The worst noise is assumed until calls show less.
_PROOF, _EXPECTED_PROOF = 7.0, 3.0  # Log odds. The first is about a thousand to one against chance.
_ESTIMATE_ERROR = 1.25
_LONGEST_SHORT_WINDOW_S = 10


class Evidence:
    """A CUSUM test of whether refusals are too dense to be the endpoint's usual refusals of single cases."""

    def __init__(self) -> None:
        self.odds = 0.0
        self._in_a_row = 0
        self._refusals, self._calls = _PRIOR
        self._usual = self._refusals, self._calls

    @property
    def _weight(self) -> float:
        return math.log((1 + 1 / max(0.01, self._usual[0] / self._usual[1])) / 2)

    @property
    def noisy(self) -> bool:
        """Whether the endpoint has been seen to refuse single cases."""
        return self._refusals - _PRIOR[0] > 1 + self._calls / 12

    def _proof(self, expected: bool) -> float:
        """An `expected` limit takes less proof, unless the endpoint is noisy."""
        return _EXPECTED_PROOF if expected and not self.noisy else _PROOF

    def needed(self, expected: bool) -> int:
        """How many more refusals in a row would prove a limit."""
        return max(math.ceil((self._proof(expected) - self.odds) / self._weight), 1)

    def refused(self, wait_s: float | None, expected: bool) -> bool:
        """True if this refusal completes the proof."""
        self.odds += self._weight * (4 if (wait_s or 0) > LONG_WAIT_S else 1)
        self._in_a_row += 1
        # A small bucket admits calls among its refusals, so they make no long run, only too large a share.
        too_many = self._refusals - _MOST_NOISE * self._calls > 1.5 * math.sqrt(self._calls)
        if proved := too_many or self.odds >= self._proof(expected):
            self.odds, self._in_a_row, (self._refusals, self._calls) = 0.0, 0, self._usual
        return proved

    def admitted(self) -> None:
        self.odds = max(0.0, self.odds - math.log(2))
        self._refusals += self._in_a_row
        self._calls += self._in_a_row + 1
        self._in_a_row = 0
        if not self.odds:
            self._usual = min(self._refusals, _MOST_NOISE * self._calls), self._calls


def is_rate(stated: Allowance) -> bool:
    """Whether a reply states a limit that sets a pace. A window of an hour or more is a quota."""
    return (stated.limit or 0) > 0 and max(stated.window_s or 0, stated.reset_s or 0) < QUOTA_WINDOW_S


class StatedLimit:
    """A limit whose size, and what remains of it, are in the headers of one model's answers.

    It is taken for a bucket, and a token limit is taken to count the output cap, until a reply shows otherwise.
    """

    def __init__(self, model: str, stated: Allowance, history: History) -> None:
        unit: Unit = "requests" if stated.of == "requests" else "tokens with the output cap"
        self.limit = Limit(model, unit, "bucket", 1, stated.window_s or MINUTE_S)
        self._of, self._history = stated.of, history
        self._asked: Unit = unit
        self._read_at = self._others_leave_at = -math.inf
        self._remaining = self._longest_reset_s = 0.0

    def wait_s(self, ticket: Ticket, now: float) -> float:
        limit, cost = self.limit, ticket.cost(self._asked)
        # Calls that left with the one that was read may have arrived after it.
        beside = limit.calls(self._history, self._read_at - TRANSIT_S)
        unread = [call for call in beside if call.at > self._read_at or call.refused is None]
        if sum(call.cost(limit.unit) for call in unread) + cost <= self._remaining:
            return 0.0
        if limit.shape == "bucket":
            used = limit.size - self._remaining
            used += sum(call.cost(limit.unit) for call in unread if call.at <= self._read_at)
            return replace(limit, since=self._read_at, used=used).wait_s(self._history, cost, now)
        return max(limit.wait_s(self._history, cost, now), self._others_leave_at - now)

    def read(self, stated: Allowance, size: float, remaining: float, ticket: Ticket) -> bool:
        """Take in a reply's headers. True if they show that the limit had no room for its call."""
        limit, used = self.limit, size - remaining
        limit.size = size
        refill_s = used / limit.per_s
        if stated.reset_s is None or abs(stated.reset_s - refill_s) > 1 + 1 / limit.per_s:
            limit.shape = "sliding"
        self._longest_reset_s = max(self._longest_reset_s, stated.reset_s or 0)
        if limit.shape == "sliding" and not stated.window_s:
            seen_s = math.ceil(self._longest_reset_s)
            limit.window_s = seen_s if 0 < seen_s <= _LONGEST_SHORT_WINDOW_S else max(seen_s, MINUTE_S)
        if self._of == "tokens" and not ticket.refused and used < ticket.output_cap:
            self._asked, limit.unit = self._asked if limit.unit == "tokens" else "tokens", "tokens"
        if self._of == "tokens" and ticket.refused and ticket.cost("tokens", 4) <= remaining:
            self._asked = "tokens with the output cap"  # Some want room for it, and charge only what is used.
        if ticket.at > self._read_at + (TRANSIT_S if remaining > self._remaining else -TRANSIT_S):
            self._read_at, self._remaining = max(ticket.at, self._read_at), remaining
            self._find_other_users(used, stated.reset_s or limit.window_s)
        return remaining < ticket.cost(self._asked, 4)

    def _find_other_users(self, used: float, reset_s: float) -> None:
        """What this model's calls do not account for is another model's use, or another program's."""
        limit, self._others_leave_at = self.limit, -math.inf
        if used < limit.size / 2 and len(self._history) > 200:
            return  # Far from the limit, it does not matter.
        span = self._read_at - limit.window_s - TRANSIT_S, self._read_at + TRANSIT_S
        own, every = (replace(limit, model=m).load(self._history, *span) for m in (limit.model, None))
        if used > _ESTIMATE_ERROR * every:
            self._others_leave_at = self._read_at + reset_s + TRANSIT_S
        elif used > _ESTIMATE_ERROR * own:
            limit.model = None
