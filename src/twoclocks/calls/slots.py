"""How many calls may be in flight."""

import asyncio
from collections import deque
from statistics import median

DEFAULT_CONCURRENCY = 32
FIRST_CONCURRENCY = 8
_MOST_CONCURRENCY = 256


class Slots:
    """A first-come, first-served semaphore. Unless its size is given, it finds one, up to `most`.

    A small server queues its calls, so that each takes longer the more are in flight. The size rises while
    a typical call would take half of its timeout even then, and falls if typical calls come near the timeout.
    """

    def __init__(self, size: int | None) -> None:
        self._fixed = size is not None
        self.most = size or DEFAULT_CONCURRENCY
        self.size = size or FIRST_CONCURRENCY
        self.cuts = 0
        """How often the size has been cut for a crowded server."""
        self._taken = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._fit_the_timeout: deque[float] = deque(maxlen=9)

    async def take(self) -> None:
        if self._taken < self.size and not self._waiting:
            self._taken += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.give_back()
            raise

    def give_back(self) -> None:
        self._taken -= 1
        while self._waiting and self._taken < self.size:
            turn = self._waiting.popleft()
            if not turn.cancelled():
                self._taken += 1
                turn.set_result(None)

    async def __aenter__(self) -> None:
        await self.take()

    async def __aexit__(self, *_: object) -> None:
        self.give_back()

    def call_took(self, share_of_timeout: float, in_flight: int) -> None:
        """A call has ended, which was one of `in_flight` when it left."""
        if self._fixed:
            return
        slowness = 2.0 if share_of_timeout >= 1 else max(share_of_timeout, 1e-6)
        self._fit_the_timeout.append(in_flight / slowness)
        fit = median(self._fit_the_timeout)
        if self.size < fit / 2:
            self.size = min(self.size + 2, round(fit / 2), self.most)
        elif self.size > fit and share_of_timeout > 0.5:
            self.size = max(self.size - 1, 1)

    def crowded(self, in_flight: int) -> None:
        """The server had no room for this many calls at once, so no more than half as many go from now on."""
        if (half := max(in_flight // 2, 1)) < self.most:
            self.most, self.size, self.cuts = half, min(self.size, half), self.cuts + 1

    def allow(self, calls_in_flight: float) -> None:
        """Make room for what a known rate needs at the measured latency."""
        if not (self._fixed or self.cuts):
            self.most = max(self.most, int(min(calls_in_flight * 1.5, _MOST_CONCURRENCY)))
