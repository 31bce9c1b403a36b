"""The lease: how long this process may still start and finish work."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator

from twoclocks.calls.latency import Latency
from twoclocks.clock import Clock
from twoclocks.durations import format_duration
from twoclocks.errors import Deferral, Reason

MARGIN_FLOOR_S = 2.0
MARGIN_COMMITS = 10
GAVE_UP = "The run was stopped, and the reply did not come within its grace."


class Lease:
    """This process's time. It ends at a known deadline, less a margin for the last commits, or at `stop`."""

    def __init__(self, clock: Clock, ends: float = math.inf, margin_s: float | None = None) -> None:
        self.clock = clock
        self.ends = ends
        self.stopped: Deferral | None = None
        self._fixed_margin_s = margin_s
        self._commit_s = 0.0
        self._woken = asyncio.Event()
        self._length_s = self.usable_s
        self._waits: set[asyncio.Timeout] = set()
        self.gave_up = False
        """Whether a stop's grace has run out."""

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
        # Nor must another sweep's cases, which may have been harder.
        needs_s = 1.5 * latency.typical_s
        if latency.basis == "earlier sweeps":
            needs_s = min(needs_s, 0.8 * self._length_s)
        return min(latency.p99_s, max(needs_s, self._length_s / 2))

    def commit_took(self, seconds: float) -> None:
        self._commit_s += (seconds - self._commit_s) / 8

    def stop(self, why: Deferral, grace_s: float | None = None) -> None:
        """Start nothing more, and wake whatever is waiting. Calls in flight may land, within any `grace_s`."""
        self.stopped = self.stopped or why
        self._woken.set()
        if grace_s is not None:
            asyncio.get_running_loop().call_later(grace_s, self._give_up)

    def _give_up(self) -> None:
        self.gave_up = True
        self.ends = min(self.ends, self.clock.monotonic())
        while self._waits:
            self._waits.pop().reschedule(0)

    @contextlib.asynccontextmanager
    async def within_grace(self) -> AsyncIterator[None]:
        """Leave the block, with no error, when a stop's grace runs out."""
        wait = asyncio.timeout(0 if self.gave_up else None)
        try:
            async with wait:
                if not self.gave_up:
                    self._waits.add(wait)
                try:
                    yield
                finally:
                    self._waits.discard(wait)
        except TimeoutError:
            if not wait.expired():
                raise

    def refusal(self, needs_s: float = 0.0, wait_s: float = 0.0) -> Deferral | None:
        """Why work of this length may not start after this wait, if it may not."""
        if self.stopped:
            return Deferral(self.stopped.reason, self.stopped.message)
        if wait_s + needs_s >= self.usable_s:
            wait = f" and a wait of {format_duration(wait_s)} for its turn" if wait_s >= 1 else ""
            left = format_duration(max(self.usable_s, 0))
            message = f"A call needs up to {format_duration(needs_s)}{wait}; the lease has {left} before its margin."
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
