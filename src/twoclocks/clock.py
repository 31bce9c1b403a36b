"""Time: the clock that tests replace, the lease, and durations as people type and read them."""

import asyncio
import contextlib
import math
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime

from twoclocks.calls.latency import Latency
from twoclocks.errors import BadInput, Deferral, Reason

_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60}
_SECONDS |= {"h": 3600, "hr": 3600, "hour": 3600, "d": 86400, "day": 86400}
_PART = re.compile(rf"(\d{{1,12}}(?:\.\d{{1,12}})?) ?({'|'.join(sorted(_SECONDS, key=len)[::-1])})s? ?")

MARGIN_FLOOR_S = 2.0
MARGIN_COMMITS = 10


class Clock:
    """Deadlines use `monotonic`; `wall` is only for records and for the provider's calendar."""

    monotonic: Callable[[], float] = staticmethod(time.monotonic)
    wall: Callable[[], float] = staticmethod(time.time)


class Lease:
    """How long this process may still start and finish work.

    It ends at a known deadline, less a margin for the last commits, or when `stop` is called.
    """

    def __init__(self, clock: Clock, ends: float = math.inf, margin_s: float | None = None) -> None:
        self.clock = clock
        self.ends = ends
        self.stopped: Deferral | None = None
        self._fixed_margin_s = margin_s
        self._commit_s = 0.0
        self._woken = asyncio.Event()
        self._length_s = self.usable_s

    @property
    def margin_s(self) -> float:
        if self._fixed_margin_s is not None:
            return self._fixed_margin_s
        return MARGIN_FLOOR_S + MARGIN_COMMITS * self._commit_s

    @property
    def usable_s(self) -> float:
        return self.ends - self.clock.monotonic() - self.margin_s

    def allowance_s(self, latency: Latency) -> float:
        """The time to leave for one call. One freak sample must not keep a short lease from all work."""
        if self.ends == math.inf:
            return 0.0
        return min(latency.p99_s, max(1.5 * latency.typical_s, self._length_s / 2))

    def commit_took(self, seconds: float) -> None:
        self._commit_s += (seconds - self._commit_s) / 8

    def stop(self, why: Deferral) -> None:
        """Start nothing more, and wake whatever is waiting. Calls in flight may land."""
        self.stopped = self.stopped or why
        self._woken.set()

    def refusal(self, needs_s: float = 0.0) -> Deferral | None:
        """Why work of this length may not start now, if it may not."""
        if self.stopped:
            return Deferral(self.stopped.reason, self.stopped.message)
        if needs_s >= self.usable_s:
            left = format_duration(max(self.usable_s, 0))
            message = (
                f"A call needs up to {format_duration(needs_s)}; the lease has {left} before its margin."
            )
            return Deferral(Reason.LEASE_ENDING, message)
        return None

    def too_late(self, latency: Latency) -> Deferral | None:
        """Why a call that was admitted may not go after all: its commits have used up its time."""
        needs_s = 0.9 * self.allowance_s(latency)
        return self.refusal(needs_s) if needs_s >= self.usable_s else None

    async def sleep(self, seconds: float) -> None:
        """Wait, but no longer than until `stop`."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._woken.wait()


def parse_duration(text: str | float) -> float:
    """Seconds in `90`, `20m`, `1h30m`, `1.5 hours` or `250ms`."""
    typed = " ".join(str(text).lower().split())
    if re.fullmatch(r"\d{1,12}(\.\d+)?", typed):
        return float(typed)
    if not typed or len(typed) > 80 or _PART.sub("", typed):
        raise BadInput(f"{str(text)[:80]!r} is not a duration. Write it like 90s, 20m or 1h30m.")
    return sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(typed))


def format_duration(seconds: float) -> str:
    for unit, size, upto in (("ms", 0.001, 0.9995), ("s", 1, 120), ("min", 60, 7200), ("h", 3600, 172800)):
        if seconds < upto:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 86400:,.1f} days"


def format_time(epoch_s: float) -> str:
    return datetime.fromtimestamp(epoch_s, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
