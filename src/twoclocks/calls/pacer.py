"""Learns an endpoint's undeclared rate. No I/O: times are monotonic seconds passed in.

Go as fast as the endpoint has been seen to admit calls. Calls are unpaced until refusals prove a limit.
Each proof pauses the endpoint, and what was admitted from one recovery to the next measures the rate.
Calls are then spaced evenly just under it, with ever rarer probes for a higher one. See docs/pacing.md.
"""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile

from twoclocks.calls.signals import HISTORY, MINUTE_S, PROOF, TRANSIT_S, Evidence, Headroom, Ticket
from twoclocks.providers.exchange import Reply, ReplyKind

__all__ = ["Pacer", "Ticket"]

MARGIN = 0.96  # Jitter would push an exact pace over a window's edge.
TOKEN_MARGIN = 0.9  # Large calls fill a window in coarse steps.
SHARED_MARGIN, QUIET_SHARE = 0.9, 0.15
SAMPLE_CALLS = 10
FIRST_PATIENCE, PATIENCE_STEP, MOST_PATIENCE = 1.5, 6, 30  # Stages to hold a rate before probing.
OUTGROWN = 8
UNSTATED_WAITS_S = (1, 3, 8, 18, 30, 60)  # The first five add up to a minute, the usual window.
SHORT_WINDOW_S, BRIEF_S, BRIEF_FOR_S = 2, 0.1, 1.5  # A short window is tested this often, for this long.
FIRST_AT_RISK = 6
AT_RISK_S = 0.1
POLL_S = 0.005
OVERSLEEP_S, MOST_LAG_S = 0.01, 2.0


@dataclass(slots=True)
class _Throttle:
    began: float
    latest: float
    probing: bool
    repeats: int = 0
    wait_s: float = 0.0


@dataclass(frozen=True, slots=True)
class _Burst:
    """What the endpoint admitted at full speed, and the pause that followed."""

    per_s: float
    window_s: float
    calls: float
    pause_s: float
    sustained: float


class Pacer:
    """One endpoint's pace. Ask `delay` until it is 0, then call `sent`, then `replied` or `withdrawn`."""

    def __init__(self, remembered: Mapping[str, float] | None = None, declared_per_s: float | None = None):
        known = {name: value for name, value in (remembered or {}).items() if 0 < value < math.inf}
        self._declared_per_s = declared_per_s
        self._rate = self._peak = known.get("requests_per_s", 0.0)
        self._window_s = known.get("window_s", 1.0)
        self._burst = known.get("burst", self._rate * self._window_s)
        self._call_tokens = known.get("call_tokens", 0.0)  # Set only while the limit seems to be on tokens.
        self._from_headers = "from_headers" in known
        self._evidence = Evidence(token_odds=PROOF if self._call_tokens else 0)
        self._headroom = Headroom()
        self._unjudged: deque[Ticket] = deque()
        self._admitted: deque[Ticket] = deque(maxlen=HISTORY)
        self._recoveries: deque[float] = deque(maxlen=32)
        self._throttle: _Throttle | None = None
        self._first: _Burst | None = None
        self._slot = self._paused_until = -math.inf
        self._behind = False
        self._refusal_s = 0.05
        self._held, self._stage, self._patience = 0, max(3.0, self._burst), FIRST_PATIENCE

    @property
    def per_s(self) -> float | None:
        """The request rate now believed to be allowed, or None if no limit is known."""
        rates = (self.memory().get("requests_per_s"), self._declared_per_s)
        return min(filter(None, rates), default=None)

    def memory(self) -> dict[str, float]:
        """What the next run should start from. Empty if no limit was found, or the old one is gone."""
        stated = self._headroom.tightest(self._evidence.mean_tokens)
        rate = self._rate if self._growth() < OUTGROWN else 0
        if stated and not 0 < rate < stated[0]:
            return {"requests_per_s": stated[0], "window_s": stated[1], "from_headers": 1.0}
        learnt = {"requests_per_s": rate, "window_s": self._window_s, "burst": self._burst}
        learnt |= {"call_tokens": self._call_tokens, "from_headers": self._from_headers}
        return {name: float(value) for name, value in learnt.items() if value and rate}

    def delay(self, now: float, tokens: int) -> float:
        """Seconds until the next call may go; 0 if now."""
        self._judge(now)
        opens = max(self._slot + self._gap(tokens), self._paused_until, self._headroom.opens_at(tokens))
        return max(opens - now, 0.0 if self._has_room(now) else POLL_S)

    def sent(self, now: float, tokens: int) -> Ticket:
        ticket, due = Ticket(now, max(1, tokens)), self._slot + self._gap(tokens)
        self._held += bool(self._rate) and now < due + AT_RISK_S
        # Time lost to refusals is made up. That succeeds if they were of single cases, and if a limit
        # caused them it brings the run of refusals that proves it.
        self._slot = max(due, now - (MOST_LAG_S if self._behind else OVERSLEEP_S))
        self._behind &= self._slot < now - OVERSLEEP_S
        self._unjudged.append(ticket)
        self._headroom.sent(ticket)
        return ticket

    def replied(self, ticket: Ticket, now: float, reply: Reply) -> None:
        ticket.refused, ticket.wait_s = reply.kind is ReplyKind.THROTTLED, reply.wait_s
        self._headroom.ended(ticket)
        if self._headroom.read(ticket, reply):
            self._paused_until = max(self._paused_until, now + (reply.wait_s or 0))
            self.withdrawn(ticket)
        elif ticket.refused:
            self._refusal_s = max(1.5 * (now - ticket.at), 0.9 * self._refusal_s, 0.05)
            self._refund(ticket)
            self._behind = True
            if ticket not in self._unjudged:
                self._unjudged.appendleft(ticket)
        if self._from_headers and self._headroom.tightest(1):
            self._rate, self._held, self._from_headers = 0.0, 0, False
        self._judge(now)

    def withdrawn(self, ticket: Ticket) -> None:
        """The call was never sent after all."""
        ticket.refused = True
        self._headroom.ended(ticket)
        self._refund(ticket)
        if ticket in self._unjudged:
            self._unjudged.remove(ticket)

    def _refund(self, ticket: Ticket) -> None:
        self._slot -= self._gap(ticket.tokens)
        self._held = max(0, self._held - 1)

    def _cost(self, tokens: int) -> float:
        return tokens / self._call_tokens if self._call_tokens else 1

    def _growth(self) -> float:
        """1 while the rate is held; then it rises, ever faster, until a throttle ends the probe."""
        stages = max(0.0, self._held / self._stage - self._patience)
        return math.pow(2, min(10, stages**1.5 / (3 * self._patience)))

    def _probing(self) -> bool:
        return MARGIN * self._growth() > 1

    def _gap(self, tokens: int) -> float:
        pace = self._rate * self._growth() * (TOKEN_MARGIN if self._call_tokens else MARGIN)
        return self._cost(tokens) / pace if pace else 0.0

    def _has_room(self, now: float) -> bool:
        """No more calls are at risk of refusal than it would take to prove a limit."""
        if self._throttle:
            return not self._unjudged
        if self._evidence.odds or any(t.refused for t in self._unjudged):
            room = max(self._evidence.needed(self._probing()), 1, self._rate * AT_RISK_S)
            room += sum(now - at < AT_RISK_S for at in self._evidence.interleaved)
        else:
            room = FIRST_AT_RISK + len(self._admitted) // 8
        return sum(now - t.at < AT_RISK_S if t.refused is None else t.refused for t in self._unjudged) < room

    def _judge(self, now: float) -> None:
        """Weigh calls in the order sent. Refusals come back fast, so a call still out counts as admitted."""
        while self._unjudged:
            ticket = self._unjudged[0]
            if ticket.refused is None and now - ticket.at < self._refusal_s:
                return
            self._unjudged.popleft()
            if not ticket.refused:
                self._admit(ticket)
            elif not self._throttle and self._evidence.refused(ticket, self._probing()):
                self._throttle = _Throttle(now, now, self._probing())
                self._pause(self._throttle, ticket, now)
            elif self._throttle and ticket.at >= self._throttle.latest:
                self._pause(self._throttle, ticket, now)

    def _pause(self, throttle: _Throttle, ticket: Ticket, now: float) -> None:
        # A wait of 1 s is often a fraction rounded up, and sitting it out would waste a short window.
        # Until the rate is known, one such wait is kept in full.
        waited = self._first.pause_s < 2 if self._first else self._admitted and now - throttle.began >= 1
        short = self._window_s < SHORT_WINDOW_S if self._rate else waited and ticket.wait_s == 1
        brief = short and (ticket.wait_s or 0) <= 1 and now - throttle.began < BRIEF_FOR_S
        throttle.repeats += not brief and now > throttle.began
        if brief:
            soonest = 1 / self._rate if self._rate else max(self._recoveries, default=-math.inf) + 1 - now
            wait_s = min(ticket.wait_s or 1, max(BRIEF_S, soonest))
        elif ticket.wait_s is not None:
            # A stated wait that keeps proving too short gives way to doubling.
            wait_s = max(ticket.wait_s, 0 if throttle.repeats < 3 else 2 ** min(6, throttle.repeats - 2))
        elif self._first and self._first.pause_s > 2 and not (self._rate or throttle.repeats):
            wait_s = max(2, self._recoveries[-1] + min(MINUTE_S, self._first.window_s) - now)
        else:
            wait_s = UNSTATED_WAITS_S[min(throttle.repeats, len(UNSTATED_WAITS_S) - 1)]
        throttle.latest, throttle.wait_s = now, ticket.wait_s or wait_s
        self._paused_until = max(self._paused_until, now + wait_s)

    def _admit(self, ticket: Ticket) -> None:
        if self._throttle and ticket.at >= self._throttle.latest:
            if self._admitted and ticket.at > self._admitted[-1].at:
                self._learn(self._throttle, ticket.at)
            self._recoveries.append(ticket.at)
            self._throttle, self._held, self._slot, self._behind = None, 0, ticket.at, False
        self._admitted.append(ticket)
        self._evidence.admitted(ticket)
        # At many calls a second their sizes average out, and a wrong guess at the unit would cost more.
        by_tokens = self._evidence.counts_tokens and 0 < self._rate < SAMPLE_CALLS
        self._call_tokens = (self._call_tokens or self._evidence.mean_tokens) if by_tokens else 0.0
        beyond = len(self._admitted) - self._rate * (ticket.at - self._admitted[0].at)
        if self._rate and not self._recoveries and beyond > self._burst + 3:
            self._rate, self._held = 0.0, 0  # The remembered limit could not have admitted these calls.

    def _since(self, at: float) -> list[Ticket]:
        """Admitted calls, latest first."""
        return [t for t in takewhile(lambda t: t.at >= at, reversed(self._admitted)) if not t.refused]

    def _count(self, since: float) -> float:
        return sum(self._cost(t.tokens) for t in self._since(since))

    def _learn(self, throttle: _Throttle, recovered: float) -> None:
        starts = [max(at, self._admitted[0].at) for at in self._recoveries or [-math.inf]]
        if self._rate:
            self._revise(throttle, starts, recovered)
        else:
            self._measure(throttle, starts[-1], recovered)
        self._from_headers, per_window = False, self._rate * self._window_s
        self._stage = max(2, min(SAMPLE_CALLS, 2 * per_window), per_window)

    def _measure(self, throttle: _Throttle, start: float, recovered: float) -> None:
        """Take the slower of two bursts: the first may have drained a bucket or straddled two windows."""
        end, calls, pause_s = self._admitted[-1].at, self._count(start), recovered - throttle.began
        per_s, window_s = calls / (recovered - start), recovered - start
        # Only a stretch that began with the limiter spent shows a rate that can be kept up.
        sustained = per_s if self._first else 0
        if throttle.wait_s == 1:
            # The shortest whole wait says only that the window is a second or less. A burst that
            # took most of that second probably drew on two windows.
            last_second = self._count(max(start, end - 1 + TRANSIT_S))
            per_s, window_s = max(per_s, last_second * (0.75 if self._first and end - start > 0.75 else 1)), 1
        first = self._first
        if not first or calls > 2 * first.calls + SAMPLE_CALLS:
            self._first = _Burst(per_s, window_s, calls, pause_s, sustained)
            self._burst = self._burst if first else calls
            return
        if calls < first.calls / 2 and max(pause_s, first.pause_s) > MINUTE_S / 3:
            # A sliding minute had let go of only its oldest calls.
            per_s, window_s = first.calls / max(MINUTE_S, first.window_s), MINUTE_S
        per_s, window_s = min((per_s, window_s), (first.per_s, first.window_s))
        self._rate = self._peak = max(per_s, first.sustained)
        self._window_s = max(window_s if max(pause_s, first.pause_s) >= 1 else 1, 1, 1 / (self._rate or 1))

    def _revise(self, throttle: _Throttle, starts: list[float], recovered: float) -> None:
        sampled = (s for s in reversed(starts) if recovered - s > 0.9 * self._window_s)
        since = next((s for s in sampled if self._count(s) >= SAMPLE_CALLS), starts[0])
        sustained = self._count(since) / (recovered - since)
        if not throttle.probing:
            # A pause that cost many calls may have been longer than needed, so it understates the limit.
            costly = (pause_s := recovered - throttle.began) >= 1 and pause_s * sustained >= 3
            soon = throttle.began - starts[-1] < 1.5 * self._window_s
            kept = (0.67 if soon else 0.85) if costly else 0.5
            # On a quiet endpoint, others have probably taken a part of the limit, so leave them room.
            shared = self._evidence.share < QUIET_SHARE and not self._call_tokens
            self._rate = min(self._rate, max(sustained * (SHARED_MARGIN if shared else 1), kept * self._rate))
            self._patience = min(MOST_PATIENCE, self._patience * (2 if shared else 1))
            if self._rate < self._peak / 8:  # Slowing down has not helped.
                self._evidence.assume_noisy()
            return
        end, calls, shown = self._admitted[-1].at, 0.0, sustained
        for ticket in self._since(starts[-1]):
            # In any stretch a limiter admits at most its burst plus its rate times the stretch.
            calls += self._cost(ticket.tokens)
            shown = max(shown, (calls - self._burst) / max(self._window_s / 2, end - ticket.at + TRANSIT_S))
        if self._window_s < SHORT_WINDOW_S:
            # A fixed window's edge lies up to two tests before the recovery, so this covers one whole window.
            shown = max(shown, self._count(recovered - 1.3 + TRANSIT_S) / 1.3)
        if shown < 1.3 * self._rate:
            self._patience = min(MOST_PATIENCE, self._patience * PATIENCE_STEP)
        self._rate = self._peak = max(shown, self._rate)
