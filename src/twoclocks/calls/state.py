"""An account as its log shows it: the limits, what is spent, and what runs have reserved and booked."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from datetime import datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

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
CAPS = {"requests_per_day": "requests", "tokens_per_day": "tokens", "tokens_total": "tokens"}
"""The limits that must never be passed, and what each counts. The others are rates."""
_BOOKINGS_KEPT_S = 120.0


@dataclass(slots=True)
class Use:
    """Requests and tokens. `estimated` are those of the tokens that no provider has reported."""

    requests: int = 0
    tokens: int = 0
    estimated: int = 0

    def __add__(self, other: "Use") -> "Use":
        return Use(
            self.requests + other.requests, self.tokens + other.tokens, self.estimated + other.estimated
        )

    def __sub__(self, other: "Use") -> "Use":
        return self + Use(-other.requests, -other.tokens, -other.estimated)

    def at_least_nothing(self) -> "Use":
        return Use(
            max(self.requests, 0), max(self.tokens, 0), min(max(self.estimated, 0), max(self.tokens, 0))
        )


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
            Limit(scope, name, ceiling)
            for scope, declared in self.settings["limits"].items()
            if model is None or scope in (ALL_MODELS, model)
            for name, ceiling in declared.items()
        ]

    def used(self, cap: Limit, day: str) -> int:
        return self._used[cap.name, cap.scope, "" if cap.name == "tokens_total" else day]

    def apply(self, records: Iterable[Record]) -> None:
        for record in records:
            match record:
                case ReserveRecord():
                    self.open[record.attempt_id] = record
                    self._charge(record, _in_full(record))
                case SettleRecord() if reserved := self.open.pop(record.attempt_id, None):
                    self._charge(
                        reserved, Use(record.requests, record.tokens, record.estimated) - _in_full(reserved)
                    )
                    if record.latency_s is not None and reserved.purpose in ("preflight", "probe"):
                        self.latencies[reserved.model].append((record.at, record.latency_s))
                case BookingRecord():
                    kept_from = record.at - _BOOKINGS_KEPT_S
                    self.bookings = {
                        whose: old for whose, old in self.bookings.items() if old.until > kept_from
                    }
                    self.bookings[record.model, record.run] = record
                case TotalRecord():
                    self._charge(record, Use(record.requests, record.tokens, record.estimated))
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


def _in_full(reserved: ReserveRecord) -> Use:
    return Use(reserved.requests, reserved.tokens, reserved.tokens)
