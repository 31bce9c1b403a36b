"""An account as its log shows it: the limits, what is spent, and what runs have reserved and booked."""

import operator
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from datetime import datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from twoclocks.cost import format_dollars
from twoclocks.ledger.log import SummedState
from twoclocks.ledger.records import Record
from twoclocks.ledger.spend import (
    AccountDetail,
    AccountRecord,
    BookingRecord,
    ChargeRecord,
    LatencyRecord,
    LearntRecord,
    ReserveRecord,
    SettleRecord,
    TotalRecord,
)

ALL_MODELS = ""
NANO = 10**9
"""Money is counted in whole billionths of a dollar, so that sums are exact."""
CAPS = {
    "requests_per_day": "requests",
    "tokens_per_day": "tokens",
    "tokens_total": "tokens",
    "dollars_per_day": "nanodollars",
    "dollars_total": "nanodollars",
}
"""The limits that must never be passed, and what each counts. The others are rates."""
_BOOKINGS_KEPT_S = 120.0


@dataclass(slots=True)
class Use:
    """Requests, tokens and money. Of the tokens, no provider has reported the `estimated`, and the `priced` are
    those that `nanodollars` covers.
    """

    requests: int = 0
    tokens: int = 0
    estimated: int = 0
    nanodollars: int = 0
    priced: int = 0

    @classmethod
    def of(cls, requests: int, tokens: int, nanodollars: int | None, *, estimated: bool = False) -> "Use":
        """`nanodollars` is None where no price is known."""
        return cls(requests, tokens, tokens * estimated, nanodollars or 0, tokens * (nanodollars is not None))

    def __add__(self, other: "Use") -> "Use":
        return Use(*map(operator.add, _counts(self), _counts(other)))

    def __sub__(self, other: "Use") -> "Use":
        return Use(*map(operator.sub, _counts(self), _counts(other)))

    def __mul__(self, times: int) -> "Use":
        return Use(*(count * times for count in _counts(self)))

    def at_least_nothing(self) -> "Use":
        use = Use(*(max(count, 0) for count in _counts(self)))
        return replace(use, estimated=min(use.estimated, use.tokens), priced=min(use.priced, use.tokens))

    @property
    def dollars(self) -> float | None:
        """What the priced tokens cost, or None if there are only others."""
        return self.nanodollars / NANO if self.priced or self.nanodollars or not self.tokens else None

    @property
    def unpriced(self) -> int:
        return max(self.tokens - self.priced, 0)


_counts = operator.attrgetter("requests", "tokens", "estimated", "nanodollars", "priced")


class SpentOn(NamedTuple):
    """What use is added up by."""

    day: str
    model: str
    label: str | None
    purpose: str


class Limit(NamedTuple):
    """One declared limit. `scope` is the model that it holds for, or `ALL_MODELS`."""

    scope: str
    name: str
    ceiling: int
    """In nanodollars, for a cap in dollars."""

    @property
    def in_dollars(self) -> bool:
        return self.name.startswith("dollars")

    @property
    def for_all_time(self) -> bool:
        return self.name.endswith("total")

    def shown(self, amount: float) -> str:
        """An amount of what it counts, as text."""
        return format_dollars(amount / NANO) if self.in_dollars else f"{amount:,.0f}"


def day_of(epoch_s: float, zone: str) -> str:
    return datetime.fromtimestamp(epoch_s, ZoneInfo(zone)).date().isoformat()


def next_day(epoch_s: float, zone: str) -> float:
    today = datetime.fromtimestamp(epoch_s, ZoneInfo(zone)).date()
    return datetime.combine(today + timedelta(days=1), time(), ZoneInfo(zone)).timestamp()


class AccountState(SummedState):
    """`totals` count an open reservation in full, as estimated."""

    def __init__(self) -> None:
        self.settings = AccountDetail(endpoint="", reset_zone="UTC", limits={})
        self.learnt: dict[str, LearntRecord] = {}
        self.totals: dict[SpentOn, Use] = defaultdict(Use)
        self.open: dict[str, ReserveRecord] = {}
        self.bookings: dict[tuple[str, str], BookingRecord] = {}
        self.latencies: dict[str, deque[tuple[float, float]]] = defaultdict(lambda: deque(maxlen=40))
        self._used: Counter[tuple[str, str, str]] = Counter()

    def limits(self, model: str | None = None) -> list[Limit]:
        """The limits that a call to this model is under. With no model, all."""
        return [
            Limit(scope, name, round(ceiling * NANO if name.startswith("dollars") else ceiling))
            for scope, declared in self.settings["limits"].items()
            if model is None or scope in (ALL_MODELS, model)
            for name, ceiling in declared.items()
        ]

    def dollar_caps(self, model: str) -> list[Limit]:
        return [limit for limit in self.limits(model) if limit.in_dollars]

    def used(self, cap: Limit, day: str) -> int:
        return self._used[cap.name, cap.scope, "" if cap.for_all_time else day]

    def apply(self, records: Iterable[Record]) -> None:
        for record in records:
            match record:
                case ReserveRecord():
                    self.open[record.attempt_id] = record
                    self._charge(record, _in_full(record))
                case SettleRecord() if reserved := self.open.pop(record.attempt_id, None):
                    self._charge(reserved, Use(*_counts(record)) - _in_full(reserved))
                    if record.latency_s is not None and reserved.purpose in ("preflight", "probe"):
                        self.latencies[reserved.model].append((record.at, record.latency_s))
                case BookingRecord():
                    kept_from = record.at - _BOOKINGS_KEPT_S
                    self.bookings = {
                        whose: old for whose, old in self.bookings.items() if old.until > kept_from
                    }
                    self.bookings[record.model, record.run] = record
                case TotalRecord():
                    self._charge(record, Use(*_counts(record)))
                case LatencyRecord():
                    self.latencies[record.model].append((record.at, record.latency_s))
                case AccountRecord():
                    self.settings = record.detail
                case LearntRecord() if record.model:
                    self.learnt[record.model] = record

    def _charge(self, record: ChargeRecord, use: Use) -> None:
        self.totals[_spent_on(record)] += use
        for scope in {ALL_MODELS, record.model}:
            self._used["requests_per_day", scope, record.day] += use.requests
            self._used["tokens_per_day", scope, record.day] += use.tokens
            self._used["tokens_total", scope, ""] += use.tokens
            self._used["dollars_per_day", scope, record.day] += use.nanodollars
            self._used["dollars_total", scope, ""] += use.nanodollars

    def summed(self) -> list[Record]:
        settled = dict(self.totals)
        for reserved in self.open.values():
            settled[_spent_on(reserved)] -= _in_full(reserved)
        return [
            AccountRecord(detail=self.settings),
            *map(replace, self.learnt.values()),
            *(TotalRecord(**spent_on._asdict(), **asdict(use)) for spent_on, use in settled.items()),
            *map(replace, self.open.values()),
            *sorted(self.bookings.values(), key=lambda booking: booking.at, reverse=True),
            *(
                LatencyRecord(model=model, at=at, latency_s=seconds)
                for model, samples in self.latencies.items()
                for at, seconds in samples
            ),
        ]


def _spent_on(record: ChargeRecord) -> SpentOn:
    return SpentOn(record.day, record.model, record.label, record.purpose)


def most_used_under(reserved: ReserveRecord) -> Use:
    """All that can have been used under a reservation's id: what was settled before, and the whole of it."""
    return Use(*reserved.detail) + _in_full(reserved)


def _in_full(reserved: ReserveRecord) -> Use:
    return Use(reserved.requests, reserved.tokens, reserved.tokens, reserved.nanodollars, reserved.priced)
