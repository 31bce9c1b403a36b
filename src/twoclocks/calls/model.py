"""One model of an account: its pace, slots and health, and what its calls have shown. No I/O."""

import asyncio
import math

from twoclocks.calls.health import Health
from twoclocks.calls.latency import Latency
from twoclocks.calls.learner import Traffic
from twoclocks.calls.limits import Limit, Ticket
from twoclocks.calls.pacer import Pacer
from twoclocks.calls.slots import Slots
from twoclocks.calls.state import AccountState
from twoclocks.calls.usage import TokenUse
from twoclocks.ledger.spend import LearntDetail, LearntRecord

_RECENT_S = 7 * 86400
_SMALL_DAILY_CAP = 100
_KEPT_LATENCIES = 40


class Model:
    """What one run knows of one model. It starts from what the account's log remembers of the last week."""

    def __init__(
        self, name: str, state: AccountState, traffic: Traffic, concurrency: int | None, now: float
    ) -> None:
        record = state.learnt.get(name)
        self._known = record.detail if record and record.at > now - _RECENT_S else LearntDetail()
        self.name, self._state = name, state
        remembered = None
        if kept := self._known.get("limit"):
            scope = None if kept["shared"] else name
            remembered = Limit(scope, kept["unit"], "sliding", kept["size"], kept["window_s"])
        thrifty = any(
            limit.name == "requests_per_day" and limit.ceiling <= _SMALL_DAILY_CAP
            for limit in state.limits(name)
        )
        self.pacer = Pacer(name, traffic, remembered, thrifty)
        self.slots = Slots(concurrency)
        self.health = Health()
        tiny = (seconds for at, seconds in state.latencies[name] if at > now - _RECENT_S)
        self.latency = Latency(tiny, self._known.get("latencies_s", ()))
        self.tokens = TokenUse(self._known.get("tokens", ()))
        self.queue = asyncio.Lock()
        self.in_flight: dict[Ticket, int] = {}
        """The calls that have their turn, oldest first, each with how many were in flight when it did."""
        self.latest: Ticket | None = None

    @property
    def shares_a_limit(self) -> bool:
        return any(limit.model is None for limit in self.pacer.limits)

    @property
    def has_declared_rate(self) -> bool:
        return any(limit.scope and limit.name.endswith("minute") for limit in self._state.limits(self.name))

    def open_slots_for(self, ticket: Ticket) -> None:
        """Allow as many calls like this one in flight as the tightest known rate needs."""
        rates = [limit.per_s / max(ticket.cost(limit.unit), 1) for limit in self.pacer.limits]
        for _, name, ceiling in self._state.limits(self.name):
            if name.endswith("minute"):
                rates.append(ceiling / 60 / (1 if "requests" in name else max(ticket.cost("tokens"), 1)))
        if rates:
            self.slots.allow(min(rates) * self.latency.typical_s)

    def waits_for_a_first_case(self, now: float, usable_s: float) -> bool:
        """Whether the first cases are taking so long that another might not end within the lease."""
        if usable_s == math.inf or len(self.latency.real) >= 5 or not self.in_flight:
            return False
        out_s = now - next(iter(self.in_flight)).at
        return out_s > self.latency.typical_s and 4 * out_s > usable_s

    def learnt(self, now: float) -> LearntRecord | None:
        """What the next run should start from, if that has changed."""
        if not (ticket := self.latest):
            return None
        detail = LearntDetail()
        if limits := self.pacer.limits:
            limit = min(limits, key=lambda limit: limit.per_s / max(ticket.cost(limit.unit), 1))
            detail["limit"] = {
                "unit": limit.unit,
                "size": limit.size,
                "window_s": limit.window_s,
                "shared": limit.model is None,
            }
        if latencies_s := [*(self.latency.real or self.latency.earlier)][-_KEPT_LATENCIES:]:
            detail["latencies_s"] = [round(seconds, 3) for seconds in latencies_s]
        if self.tokens.samples:
            detail["tokens"] = [[round(share, 2), output] for share, output in self.tokens.samples]
        if detail == self._known:
            return None
        self._known = detail
        return LearntRecord(at=now, model=self.name, detail=detail)
