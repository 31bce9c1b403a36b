"""The processes of one function. There are only as many as help, and as the machine's memory holds."""

import asyncio
import contextlib
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable

import psutil

from twoclocks.machine import cpu_count, free_memory
from twoclocks.variants.function_process import FunctionProcess

_MEASURE_S = 0.15
_BUSY_SHARE = 0.7
"""Once the processes and twoclocks use this share of the cores, another process would only slow them."""
_ONLY_WAITING = 0.04
"""Below this many cores, more processes help even on a machine that others keep busy."""
_LEFT_IDLE, _FULL_CORE = 0.2, 0.9
_MOST_GROWTH = 4
_SPARE_BYTES = 256 << 20

Start = Callable[[], Awaitable[FunctionProcess]]


class Pool:
    """Lends each process to one unit at a time. It starts with one, and grows while units wait and cores idle."""

    def __init__(self) -> None:
        self._all: set[FunctionProcess] = set()
        self._idle: list[FunctionProcess] = []
        self._waiting: deque[asyncio.Future[FunctionProcess]] = deque()
        self._growing: asyncio.Task[None] | None = None
        self._size = 1
        """How many have been found to help. One that ends is replaced without measuring again."""
        self._may_grow = True
        self._largest_bytes = 0

    @contextlib.asynccontextmanager
    async def lend(self, start: Start) -> AsyncIterator[FunctionProcess]:
        """Raises what `start` raises, if there is no other process to wait for."""
        wanted: asyncio.Future[FunctionProcess] = asyncio.get_running_loop().create_future()
        self._waiting.append(wanted)
        self._hand_out()
        if not wanted.done() and (self._growing is None or self._growing.done()):
            self._growing = asyncio.create_task(self._grow(start))
        try:
            yield await wanted
        finally:
            if wanted.done() and not wanted.cancelled() and not wanted.exception():
                self._idle.append(wanted.result())
                self._hand_out()

    async def close(self) -> None:
        if self._growing:
            self._growing.cancel()
            await asyncio.wait([self._growing])
        processes, self._all, self._idle, self._growing = self._all, set(), [], None
        await asyncio.gather(*(process.close() for process in processes))

    def _hand_out(self) -> None:
        self._all -= {process for process in self._idle if not process.alive}
        self._idle = [process for process in self._idle if process in self._all]
        while self._waiting and (self._idle or self._waiting[0].done()):
            if not (wanted := self._waiting.popleft()).done():
                wanted.set_result(self._idle.pop())

    def _units_waiting(self) -> int:
        return sum(not wanted.done() for wanted in self._waiting)

    async def _grow(self, start: Start) -> None:
        """Measure only while nothing starts, since an import takes the cores from the processes at work."""
        while waiting := self._units_waiting():
            missing = min(self._size - len(self._all), waiting, math.ceil(cpu_count()))
            if missing > 0 and (room := self._room()) > 0:
                await asyncio.gather(*(self._add(start) for _ in range(min(missing, room))))
            else:
                self._size = await self._helpful_size()

    async def _add(self, start: Start) -> None:
        try:
            process = await start()
        except Exception as error:
            # An app that takes a lock or a port at import can have only one process. Edited code gets no new one.
            self._size, self._may_grow = max(len(self._all), 1), False
            while self._waiting and not self._all:
                if not (wanted := self._waiting.popleft()).done():
                    wanted.set_exception(error)
            return
        self._all.add(process)
        self._idle.append(process)
        self._hand_out()

    def _room(self) -> int:
        """How many more the memory holds, if each grew to twice the largest so far. There is always room for one."""
        if not self._all:
            return 1
        self._largest_bytes = max(self._largest_bytes, 1, *(process.memory_bytes() for process in self._all))
        return (free_memory() - _SPARE_BYTES) // (2 * self._largest_bytes)

    async def _helpful_size(self) -> int:
        """The number of processes that would fill the cores, judging by a moment's use of them."""
        before = {process: process.cpu_s() for process in self._all}
        began, own_s, idle_s = time.monotonic(), time.process_time(), psutil.cpu_times().idle
        await asyncio.sleep(_MEASURE_S)
        took_s, cores, size = time.monotonic() - began, cpu_count(), len(before)
        own = (time.process_time() - own_s) / took_s
        used = own + sum(max(process.cpu_s() - cpu_s, 0) for process, cpu_s in before.items()) / took_s
        idle = (psutil.cpu_times().idle - idle_s) / took_s
        if not self._may_grow:
            return max(size, 1)
        if used < _ONLY_WAITING:
            return max(size * _MOST_GROWTH, 1)
        usable = min(_BUSY_SHARE * cores, used + idle - _LEFT_IDLE)
        # twoclocks itself runs on one core, and when that is full the processes wait for it.
        growth = min(usable / used, _FULL_CORE / max(own, 0.01), _MOST_GROWTH)
        return max(round(size * growth), size + (growth > 1 and size < cores), 1)
