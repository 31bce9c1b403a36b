"""The spend log of one endpoint and key, and the rule that admits a call. docs/ledger.md lists its records."""

import json
import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Any, Literal
from zoneinfo import ZoneInfo

from twoclocks.ledger.log import Book
from twoclocks.ledger.parquet import Layout, Row

LAYOUT = Layout(
    kind=str,
    at=float,
    attempt_id=str,
    day=str,
    model=str,
    label=str,
    purpose=str,
    requests=int,
    tokens=int,
    estimated=int,
    send_at=float,
    latency_s=float,
    sweep=str,
    run=str,
    key=str,
    attempt=int,
    detail=str,
)
ALL_MODELS = ""
RATE_HEADROOM = 1.06
"""Calls are spaced this much wider than a declared rate needs, since they reach the endpoint with jitter."""
MINUTE_S = 60 * RATE_HEADROOM
LATE_S = 3.0
"""A call may leave this long after its booked time. The headroom covers that."""
IN_FLIGHT_S = 15.0
"""How long another process's reservation is expected to be settled. After that it may be a dead one's."""
_CLOCK_AHEAD_S = 900.0
_GROUP = ("day", "model", "label", "purpose")


@dataclass(frozen=True)
class Refused:
    """`wait`: room will come by itself. `spent`: not before `until`, if ever. `never`: the call is too large."""

    why: Literal["wait", "spent", "never"]
    limit: str
    ceiling: int
    until: float | None = None


@dataclass
class Use:
    requests: int = 0
    tokens: int = 0
    estimated: int = 0


def day_of(epoch_s: float, zone: str) -> str:
    return datetime.fromtimestamp(epoch_s, ZoneInfo(zone)).date().isoformat()


def next_day(epoch_s: float, zone: str) -> float:
    today = datetime.fromtimestamp(epoch_s, ZoneInfo(zone)).date()
    return datetime.combine(today + timedelta(days=1), time(), ZoneInfo(zone)).timestamp()


class SpendBook(Book[Refused]):
    columns = None

    def __init__(self) -> None:
        self.account: dict[str, Any] = {"endpoint": "", "reset_zone": "UTC", "limits": {}}
        self.learnt: dict[str, float] = {}
        self.totals: dict[tuple[Any, ...], Use] = defaultdict(Use)
        self.open: dict[str, Row] = {}
        self.own: set[str] = set()
        self.latencies: dict[str, deque[tuple[float, float]]] = defaultdict(lambda: deque(maxlen=40))
        self._used: Counter[tuple[str, str, str]] = Counter()
        self._recent: dict[str, Row] = {}
        self._last_slot: dict[str, float] = {}

    @property
    def limited(self) -> bool:
        return any(self.account["limits"].values())

    def limits(self, model: str) -> list[tuple[str, dict[str, int]]]:
        """The limits that a call to this model is under, each with its scope."""
        declared = self.account["limits"]
        return [
            (scope, limits) for scope, limits in declared.items() if limits and scope in (ALL_MODELS, model)
        ]

    def used(self, limit: str, scope: str, day: str) -> int:
        return self._used[limit, scope, "" if limit == "tokens_total" else day]

    def apply(self, rows: Iterable[Row]) -> None:
        for row in rows:
            match row["kind"]:
                case "reserve":
                    self.open[row["attempt_id"]] = row
                    self._charge(row, 1, row["tokens"], 0)
                    self._remember(row)
                case "settle" if reserved := self.open.pop(row["attempt_id"], None):
                    self._settle(reserved, row)
                case "total":
                    self._charge(row, row["requests"], row["tokens"], row["estimated"])
                case "recent":
                    self._remember(row)
                case "latency":
                    self.latencies[row["model"]].append((row["at"], row["latency_s"]))
                case "account":
                    self.account = json.loads(row["detail"])
                case "learnt":
                    self.learnt = json.loads(row["detail"])

    def _settle(self, reserved: Row, row: Row) -> None:
        self.own.discard(row["attempt_id"])
        self._charge(reserved, row["requests"] - 1, row["tokens"] - reserved["tokens"], row["estimated"])
        if recent := self._recent.get(row["attempt_id"]):
            recent["tokens"] = row["tokens"]
        if row.get("latency_s") is not None and reserved["purpose"] in ("preflight", "probe"):
            self.latencies[reserved["model"]].append((row["at"], row["latency_s"]))

    def _charge(self, row: Row, requests: int, tokens: int, estimated: int) -> None:
        use = self.totals[tuple(map(row.get, _GROUP))]
        use.requests += requests
        use.tokens += tokens
        use.estimated += estimated
        for scope in {ALL_MODELS, row["model"]}:
            self._used["requests_per_day", scope, row["day"]] += requests
            self._used["tokens_per_day", scope, row["day"]] += tokens
            self._used["tokens_total", scope, ""] += tokens

    def _remember(self, row: Row) -> None:
        """Keep the last minute's calls, where a rate is declared."""
        if row.get("send_at") is None:
            return
        recent = {name: row[name] for name in ("attempt_id", "model", "tokens", "send_at")}
        self._recent.pop(row["attempt_id"], None)
        self._recent[row["attempt_id"]] = {"kind": "recent", **recent}
        self._last_slot[ALL_MODELS] = self._last_slot[row["model"]] = row["send_at"]
        while True:
            oldest = next(iter(self._recent.values()))
            if -2 * MINUTE_S < oldest["send_at"] - row["send_at"] < _CLOCK_AHEAD_S:
                return
            del self._recent[oldest["attempt_id"]]

    def judge(self, rows: Sequence[Row]) -> list[Refused | None]:
        """A reservation brings `most`, a bound on its tokens, and `likely`, a cautious estimate."""
        admitted: list[Row] = []
        refusals: list[Refused | None] = []
        for row in rows:
            refusal = self._admit(row, admitted) if row["kind"] == "reserve" else None
            refusals.append(refusal)
            if row["kind"] == "reserve" and refusal is None:
                admitted.append(row)
        return refusals

    def _admit(self, row: Row, admitted: list[Row]) -> Refused | None:
        row["tokens"], row["send_at"] = row["most"], None
        refusals = []
        for scope, limits in self.limits(row["model"]):
            before = [other for other in admitted if scope in (ALL_MODELS, other["model"])]
            refusals += [self._check(row, name, ceiling, scope, before) for name, ceiling in limits.items()]
        order = ("never", "spent", "wait")
        return min(filter(None, refusals), key=lambda refusal: order.index(refusal.why), default=None)

    def _check(self, row: Row, limit: str, ceiling: int, scope: str, before: list[Row]) -> Refused | None:
        now = row["at"]
        tomorrow = next_day(now, self.account["reset_zone"]) if limit.endswith("day") else None
        if limit == "requests_per_day":
            full = self.used(limit, scope, row["day"]) + len(before) >= ceiling
            return Refused("spent", limit, ceiling, tomorrow) if full else None
        if limit == "requests_per_minute":
            last = before[-1]["send_at"] if before else self._last_slot.get(scope, -math.inf)
            slot = last + 60 * RATE_HEADROOM / ceiling if last < now + _CLOCK_AHEAD_S else now
            row["send_at"] = max(row["send_at"] or now, slot)
            return None
        if row["likely"] > ceiling:
            return Refused("never", limit, ceiling)
        if limit == "tokens_per_minute":
            row["send_at"] = row["send_at"] or now
            window = [
                recent
                for recent in self._recent.values()
                if -MINUTE_S < recent["send_at"] - now < _CLOCK_AHEAD_S
                and scope in (ALL_MODELS, recent["model"])
            ]
            used = sum(recent["tokens"] for recent in window)
            full_refusal = Refused(
                "wait", limit, ceiling, window[0]["send_at"] + MINUTE_S if window else None
            )
        else:
            used = self.used(limit, scope, row["day"])
            full_refusal = Refused("spent", limit, ceiling, tomorrow)
        pending = sum(other["tokens"] for other in before)
        room = ceiling - used - pending
        if row["tokens"] <= room:
            return None
        # The bound does not fit. Calls in flight may give some back; with none, one call may use what is left.
        if in_flight := pending + self._in_flight(scope, now):
            return Refused("wait", limit, ceiling) if row["likely"] <= room + in_flight else full_refusal
        if row["likely"] > room:
            return full_refusal
        row["tokens"] = room
        return None

    def _in_flight(self, scope: str, now: float) -> int:
        return sum(
            row["tokens"]
            for attempt_id, row in self.open.items()
            if scope in (ALL_MODELS, row["model"])
            and (attempt_id in self.own or abs(now - row["at"]) < IN_FLIGHT_S)
        )

    def compact(self) -> list[Row]:
        settled = {group: Use(**vars(use)) for group, use in self.totals.items()}
        for row in self.open.values():
            use = settled[tuple(map(row.get, _GROUP))]
            use.requests -= 1
            use.tokens -= row["tokens"]
        return [
            {"kind": "account", "detail": json.dumps(self.account)},
            {"kind": "learnt", "detail": json.dumps(self.learnt)},
            *({"kind": "total", **dict(zip(_GROUP, g, strict=True)), **vars(u)} for g, u in settled.items()),
            *({**row, "send_at": None} for row in self.open.values()),
            *(dict(row) for row in self._recent.values()),
            *(
                {"kind": "latency", "model": model, "at": at, "latency_s": seconds}
                for model, samples in self.latencies.items()
                for at, seconds in samples
            ),
        ]
