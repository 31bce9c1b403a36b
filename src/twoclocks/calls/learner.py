"""Finds a limit from refusals, and keeps to it. No I/O: times are monotonic seconds.

Calls go at full speed until refusals prove a limit, and then pause. When one is admitted again, the limit is
inferred. It is trusted for a number of calls and then tested, ever more rarely while it stays the same.
"""

import math
from collections import deque
from dataclasses import dataclass, field

from twoclocks.calls.inference import infer_limit
from twoclocks.calls.limits import MINUTE_S, History, Limit, Ticket
from twoclocks.calls.signals import Evidence

_UNSTATED_WAITS_S = (1, 3, 8, 18, 30, 60)  # The first five add up to a minute, the usual window.
_FIRST_AT_RISK = 6
_POLL_S = 0.005
_TEST_STEP, _FASTEST_TEST = 1.08, 8


@dataclass
class Traffic:
    """What the pacers of one account have in common. Models that share an unstated limit have one learner."""

    history: History = field(default_factory=lambda: deque(maxlen=20_000))
    learners: dict[str, "Learner"] = field(default_factory=dict)
    shared_in_headers: set[tuple[str, float]] = field(default_factory=set)


class Learner:
    """Learns one limit. A `remembered` one holds no call back until a refusal confirms it.

    A `thrifty` learner cannot afford refusals, so it risks one at a time, and believes each.
    """

    def __init__(self, traffic: Traffic, remembered: Limit | None = None, thrifty: bool = False) -> None:
        self.limit = remembered
        self.unjudged: deque[Ticket] = deque()
        self._traffic, self._thrifty = traffic, thrifty
        self._evidence = Evidence()
        self._refusal_s = 0.1
        """A call that has been out for this long was admitted, since refusals come back fast."""
        self._admitted = self._pauses = self._trusted_calls = 0
        self._confirmations = int(remembered is not None)
        self._paused_at = self._paused_until = -math.inf
        self._paused_model = ""
        self._began = math.inf
        """When the first admitted call left, or the first since a pause."""
        self._test_speed = math.inf
        """A limit with a short window is tested at this multiple of its rate, which rises with each call."""
        self._beyond, self._beyond_at = 0.0, -math.inf
        """By how much the calls of a test have passed the limit's rate, and when that was counted."""

    def delay(self, ticket: Ticket, now: float) -> float:
        self.judge(now)
        wait_s, history = 0.0, self._traffic.history
        if (limit := self.limit) and self._trusted_calls:
            wait_s = limit.wait_s(history, ticket.cost(limit.unit), now)
        elif limit and (last := next(limit.calls(history, now - MINUTE_S), None)):
            wait_s = min(last.at - now, 0) + ticket.cost(limit.unit) / limit.per_s / self._test_speed
        return max(wait_s, self._paused_until - now, 0.0 if self._may_risk_another() else _POLL_S)

    def refused(self, ticket: Ticket, now: float) -> None:
        self._refusal_s = max(1.5 * (now - ticket.at), 0.9 * self._refusal_s, 0.05)
        if ticket not in self.unjudged:
            self.unjudged.appendleft(ticket)

    def judge(self, now: float) -> None:
        """Weigh the calls in the order sent, as their fates become known."""
        while self.unjudged:
            ticket = self.unjudged[0]
            if ticket.refused is None and now - ticket.at < self._refusal_s:
                return
            self.unjudged.popleft()
            if not ticket.refused:
                self._admit(ticket)
            elif ticket.at < self._paused_at:
                ticket.paused = False  # It was already on its way.
            elif (
                ticket.paused
                or self._pauses
                or self._thrifty
                or self._evidence.refused(ticket.wait_s, self._expects_refusals)
            ):
                self._pause(ticket, now)

    @property
    def _expects_refusals(self) -> bool:
        if self.limit:
            return not self._trusted_calls or self.limit.shape != "even"
        return any(other._pauses for other in self._traffic.learners.values())

    def _may_risk_another(self) -> bool:
        """No more calls are at risk of refusal than it would take to prove a limit."""
        if self._pauses or self._thrifty:
            most = 1.0
        elif self.limit:
            most = 1 + (2 * self.limit.per_s * self._refusal_s if self.limit.unit == "requests" else 0)
            most = most if most > 1.2 else 1
        elif self._evidence.odds or any(call.refused for call in self.unjudged):
            most = self._evidence.needed(self._expects_refusals)
        else:
            most = max(_FIRST_AT_RISK // len(self._traffic.learners), 2) + self._admitted // 8
        return sum(call.refused is not False for call in self.unjudged) < most

    def _pause(self, ticket: Ticket, now: float) -> None:
        if ticket.wait_s is None:
            wait_s: float = _UNSTATED_WAITS_S[min(self._pauses, len(_UNSTATED_WAITS_S) - 1)]
        else:  # A stated wait that keeps proving too short gives way to doubling.
            wait_s = max(ticket.wait_s, 0 if self._pauses < 3 else 2 ** min(6, self._pauses - 2))
        ticket.paused, self._paused_model = True, ticket.model
        self._pauses, self._paused_at, self._paused_until = self._pauses + 1, now, now + wait_s

    def _admit(self, ticket: Ticket) -> None:
        self._admitted, self._began = self._admitted + 1, min(self._began, ticket.at)
        self._evidence.admitted()
        if self._pauses and ticket.at >= self._paused_at:
            self._recover(ticket)
        elif self._trusted_calls:
            self._trusted_calls -= 1
        elif self.limit and self._test_speed < _FASTEST_TEST:
            self._test_speed *= _TEST_STEP
        elif limit := self.limit:
            cost, refilled = ticket.cost(limit.unit), (ticket.at - self._beyond_at) * limit.per_s
            self._beyond, self._beyond_at = max(self._beyond - refilled, 0) + cost, ticket.at
            if self._beyond > 1.5 * limit.size + 3 * cost:
                self.limit = None  # It could not have admitted these calls.

    def _recover(self, ticket: Ticket) -> None:
        """Infer the limit, and how long to trust it."""
        learners, old = self._traffic.learners, self.limit
        new, models = infer_limit(self._traffic.history, self._paused_model, self._began, ticket.at)
        for model, learner in learners.items():
            if model in models:
                learners[model] = self
            elif learner is self and not (new and new.model is None):
                learners[model] = Learner(self._traffic, thrifty=self._thrifty)
        self.limit, self._pauses, self._began, self._beyond, self._trusted_calls = new, 0, ticket.at, 0, 0
        short = new is not None and new.window_s < MINUTE_S / 2
        self._test_speed = _TEST_STEP if short else math.inf
        if old and new:
            calls_per_s = new.per_s / ticket.cost(new.unit)
            same = 0.8 < calls_per_s / (old.per_s / ticket.cost(old.unit)) < 1.2
            self._confirmations = min(self._confirmations + 1, 3) if same else 0
            self._trusted_calls = round(max(4 if short else 15, 2 * calls_per_s) * 3**self._confirmations)
