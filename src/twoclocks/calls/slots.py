"""How many calls may be in flight."""

import asyncio
from collections import deque

DEFAULT_CONCURRENCY = 32
_FIRST_CONCURRENCY = 8
_MOST_CONCURRENCY = 256


class Slots:
    """A first-come, first-served semaphore. Unless its size is given, it finds one.

    It opens up while calls return well within their timeout, and closes when they come near it, as they do
    when a small server queues them.
    """

    def __init__(self, size: int | None) -> None:
        self._fixed = size is not None
        self.most = size or DEFAULT_CONCURRENCY
        self.size = size or _FIRST_CONCURRENCY
        self._taken = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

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

    def call_took(self, seconds: float, timeout_s: float) -> None:
        if self._fixed:
            return
        if seconds < timeout_s / 8:
            self.size = min(self.size + 1, self.most)
        elif seconds > timeout_s / 2:
            self.size = max(self.size - 1, 1)

    def allow(self, calls_in_flight: float) -> None:
        """Make room for what a known rate needs at the measured latency."""
        if not self._fixed:
            self.most = max(self.most, min(int(calls_in_flight * 1.5), _MOST_CONCURRENCY))
