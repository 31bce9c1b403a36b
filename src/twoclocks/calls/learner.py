"""Finds a limit from refusals, and keeps to it. No I/O: times are monotonic seconds.

Calls go at full speed until refusals prove a limit, and then pause. When one is admitted again, the limit is
inferred. It is trusted for a time and then tested, ever more rarely while it stays the same.
"""

import itertools
import math
from collections import deque
from dataclasses import dataclass, field
from statistics import fmean

from twoclocks.calls.inference import infer_limit
from twoclocks.calls.limits import MINUTE_S, History, Limit, Ticket
from twoclocks.calls.signals import Evidence, StatedLimit

_UNSTATED_WAITS_S = (1, 3, 8, 18, 30, 60)  # The first five add up to a minute, the usual window.
_FIRST_AT_RISK = 4
_POLL_S = 0.005
_SURPRISES_OF_A_SHARED_KEY = 4
_TEST_STEP, _FASTEST_TEST = 1.08, 8


@dataclass
class Traffic:
    """What the pacers of one account have in common. Models that share an unstated limit have one learner."""

    history: History = field(default_factory=lambda: deque(maxlen=20_000))
    learners: dict[str, "Learner"] = field(default_factory=dict)
    stated: dict[tuple[str, str, float | None], StatedLimit] = field(default_factory=dict)
    """The limits that headers state, by model, unit and window. Models that share one have the same."""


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
        self._admitted = self._pauses = self._retests = self._surprises = 0
        self._excused = False
        self._confirmations = int(remembered is not None)
        self._paused_at = self._paused_until = self._trusted_until = self._last_free_at = -math.inf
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
        if (limit := self.limit) and now < self._trusted_until:
            wait_s = limit.wait_s(history, ticket.cost(limit.unit), now)
        elif limit and (last := next(limit.calls(history, now - MINUTE_S), None)):
            wait_s = min(last.at - now, 0) + ticket.cost(limit.unit) / limit.per_s / self._test_speed
        if self._may_risk_another(now):
            self._last_free_at = now
        else:  # Asked again less often, the longer that the replies take.
            wait_s = max(wait_s, _POLL_S, min((now - self._last_free_at) / 50, 0.1))
        return max(wait_s, self._paused_until - now)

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
            elif self._pauses and self._evidence.noisy and self._retests < 2 and not ticket.paused:
                self._retests += 1  # This case may be one of those that are refused at any pace.
            elif (
                ticket.paused
                or self._pauses
                or self._thrifty
                or self._evidence.refused(ticket.wait_s, self._expects_refusals(now))
            ):
                self._pause(ticket, now)

    def _expects_refusals(self, now: float) -> bool:
        if self.limit:
            return now >= self._trusted_until or self.limit.shape != "even"
        return any(other._pauses for other in self._traffic.learners.values())

    def _may_risk_another(self, now: float) -> bool:
        """No more calls are at risk of refusal than it would take to prove a limit."""
        if self._pauses or self._thrifty:
            most = 1
        elif self.limit:
            calls_per_s = self.limit.per_s if self.limit.unit == "requests" else 0
            most = 1 + round(2 * calls_per_s * self._refusal_s)
        elif self._evidence.odds or any(call.refused for call in self.unjudged):
            most = self._evidence.needed(self._expects_refusals(now))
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
        elif ticket.at >= self._trusted_until:
            self._passed_test(ticket)

    def _passed_test(self, ticket: Ticket) -> None:
        if self.limit and self._test_speed < _FASTEST_TEST:
            self._test_speed *= _TEST_STEP
        elif limit := self.limit:
            cost, refilled = ticket.cost(limit.unit), (ticket.at - self._beyond_at) * limit.per_s
            self._beyond, self._beyond_at = max(self._beyond - refilled, 0) + cost, ticket.at
            if self._beyond > 1.5 * limit.size + 3 * cost:
                self.limit = None  # It could not have admitted these calls.

    def _recover(self, ticket: Ticket) -> None:
        """Infer the limit, and how long to trust it."""
        history, old, began = self._traffic.history, self.limit, self._began
        shared = old is not None and old.model is None
        new, pauses = infer_limit(history, self._paused_model, began, ticket.at, shared)
        self._pauses, self._retests, self._began, self._beyond = 0, 0, ticket.at, 0
        surprise = self._paused_at < self._trusted_until or not pauses or pauses[0].at >= began
        self._surprises = self._surprises + 1 if surprise else max(self._surprises - 1, 0)
        if self._surprises >= _SURPRISES_OF_A_SHARED_KEY and (known := new or old):
            self._keep_own_share(known, ticket.at)
            return
        change = _calls_per_s(new, history) / _calls_per_s(old, history) if old and new else 1
        if change < 0.8 and pauses[0].at >= began and not self._excused:
            # One pause that contradicts all before it may be chance. A second in a row is believed.
            self._excused = True
            for call in pauses:
                call.paused = False
            return
        self.limit, self._excused = new, False
        self._regroup({self._paused_model, *(call.model for call in pauses)})
        window_s = new.window_s if new else math.inf
        self._test_speed = _TEST_STEP if window_s < MINUTE_S / 2 else math.inf
        if old and new:
            self._confirmations = min(self._confirmations + 1, 3) if 0.8 <= change < 1.2 else 0
            self._trusted_until = ticket.at + max(window_s, 2) * 3**self._confirmations
        else:
            self._trusted_until = -math.inf

    def _keep_own_share(self, known: Limit, now: float) -> None:
        """No limiter foretells the refusals, so others use the key. Go evenly, a little slower than was admitted."""
        times = [call.at for call in known.calls(self._traffic.history, -math.inf) if call.at <= now]
        count = min(max(20, sum(at > now - 3 for at in times)), len(times) - 1)
        per_s = 0.9 * max(count, 1) / max(now - times[count], 1)
        window_s = max(1 / per_s, 1)
        self.limit = Limit(known.model, "requests", "even", per_s * window_s, window_s, now, 1)
        self._test_speed, self._surprises = _TEST_STEP, _SURPRISES_OF_A_SHARED_KEY - 1
        self._trusted_until = now + min(max(20 / per_s, 3), 3 * MINUTE_S)

    def _regroup(self, refused: set[str]) -> None:
        """Serve the models that the limit has refused. If it is one model's own, the others start afresh."""
        learners, shared = self._traffic.learners, self.limit is not None and self.limit.model is None
        for model, learner in learners.items():
            if model in refused:
                learners[model] = self
            elif learner is self and not shared:
                learners[model] = Learner(self._traffic, thrifty=self._thrifty)


def _calls_per_s(limit: Limit, history: History) -> float:
    """The limit's rate, in calls like the latest."""
    latest = itertools.islice(reversed(history), 40)
    return limit.per_s / max(fmean(call.cost(limit.unit, 0) for call in latest), 1)
