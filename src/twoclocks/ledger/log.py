"""Appending to a log.

A commit creates file N+1 only if it is absent. A writer that loses reads what won, has its book judge the
batch again, and tries the next number. Uniqueness, shared caps and fencing all follow from that one step,
with no lock that a dead machine could hold.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, ParamSpec, TypeVar

import pyarrow as pa

from twoclocks.clock import Clock
from twoclocks.errors import LedgerError, LedgerUnwritable, StoreUnavailable
from twoclocks.ledger.files import READ_AHEAD, LogFiles
from twoclocks.ledger.parquet import ROWS_PER_BATCH, Row

COMMITS_PER_CHECKPOINT = 128
OUTAGE_S = 120.0
_GATHER_ROUNDS = 4
_TURNS_PER_REPLY = 4
"""Turns of the event loop from a reply's arrival to its record."""
_CHECKPOINT_MAX_BYTES = 32 << 20

Refusal = TypeVar("Refusal")
P = ParamSpec("P")
T = TypeVar("T")


class Book(Generic[Refusal]):
    """A log's rules, and as much of its state as they need, free of I/O. This one accepts everything."""

    columns: Sequence[str] | None = ("commit",)

    def apply(self, rows: Iterable[Row]) -> None:
        """Take in committed rows, in order."""

    def judge(self, rows: Sequence[Row]) -> list[Refusal | None]:
        """Why each row may not follow the committed ones and the accepted ones before it, or None.

        It may fill in a row's columns, but must leave the book as it is: the commit can still be lost.
        """
        return [None] * len(rows)

    def compact(self) -> list[Row] | None:
        """A few rows that stand for the whole log so far. With None, checkpoints hold every row."""
        return None


B = TypeVar("B", bound=Book[Any])


class Log(Generic[B]):
    """One writer's view of a log. Records submitted at the same time share a commit."""

    def __init__(
        self, files: LogFiles, book: B, clock: Clock, commit_took: Callable[[float], None] | None = None
    ) -> None:
        self.files = files
        self.book = book
        self._clock = clock
        self._commit_took = commit_took
        self._sizes: list[int] = []
        self._reached = False
        self._written: dict[int, list[pa.RecordBatch]] = {}
        self._waiting: list[tuple[Sequence[Row], asyncio.Future[list[Any]]]] = []
        self._writer: asyncio.Task[None] | None = None
        self._turn = asyncio.Lock()
        self.failure: Exception | None = None

    async def open(self) -> "Log[B]":
        listing = await self.io(self.files.listing)
        for start in range(0, len(listing.paths), READ_AHEAD):
            some = listing.paths[start : start + READ_AHEAD]
            for path, data in zip(some, await self.io(self.files.fetch, some), strict=True):
                self._take_in(path, data)
        self._sizes, self._reached = listing.sizes, True
        return self

    async def refresh(self) -> None:
        """Take in what other writers have committed."""
        async with self._turn:
            await self._catch_up()

    def submit(self, rows: Sequence[Row]) -> asyncio.Future[list[Any]]:
        """Put the rows that the book accepts in one commit. Once it is durable, gives each row's refusal.

        With no rows, it is done once the book holds what any writer had committed by now.
        """
        if self.failure:
            raise self.failure
        outcome: asyncio.Future[list[Any]] = asyncio.get_running_loop().create_future()
        self._waiting.append((rows, outcome))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write())
        return outcome

    async def append(self, row: Row) -> Any:
        """Commit one row. Gives its refusal, or None once it is durable."""
        return (await self.submit([row]))[0]

    async def flush(self) -> None:
        """Wait for everything submitted so far."""
        if self._writer:
            await asyncio.shield(self._writer)
        if self.failure:
            raise self.failure

    async def io(self, action: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Use the store off the event loop, through a short outage. Repeating a write is safe."""
        began, pause_s = self._clock.monotonic(), 0.1
        while True:
            try:
                return await asyncio.to_thread(action, *args, **kwargs)
            except StoreUnavailable as error:
                if not self._reached and pause_s > 1:  # More likely a wrong address than an outage.
                    raise
                if self._clock.monotonic() - began > OUTAGE_S:
                    raise LedgerUnwritable(
                        f"The ledger cannot be written, so no further call is made: {error}"
                    ) from error
            await asyncio.sleep(pause_s)
            pause_s = min(pause_s * 2, 3.0)

    async def _write(self) -> None:
        group: list[tuple[Sequence[Row], asyncio.Future[list[Any]]]] = []
        try:
            while self._waiting:
                await self._gather()
                async with self._turn:
                    group, self._waiting = self._waiting, []
                    before = len(self._sizes)
                    refusals = iter(await self._commit([row for rows, _ in group for row in rows]))
                    for rows, outcome in group:
                        own = [next(refusals) for _ in rows]
                        if not outcome.done():
                            outcome.set_result(own)
                    if len(self._sizes) > before:
                        await self._checkpoint()
        except Exception as error:
            self.failure = error
            for _, outcome in group + self._waiting:
                if not outcome.done():
                    outcome.set_exception(error)
                    outcome.exception()  # `flush` reports it for those who did not wait.

    async def _gather(self) -> None:
        """A commit costs as much for one record as for hundreds, so let work that is ready add its own."""
        for _ in range(_GATHER_ROUNDS):
            waiting = len(self._waiting)
            for _ in range(_TURNS_PER_REPLY):
                await asyncio.sleep(0)
            if len(self._waiting) == waiting:
                return

    async def _commit(self, rows: list[Row]) -> list[Any]:
        began = self._clock.monotonic()
        while True:
            refusals = self.book.judge(rows)
            accepted = [row for row, refusal in zip(rows, refusals, strict=True) if refusal is None]
            if not accepted:
                if await self._catch_up():
                    continue
                return refusals
            if await self._append(accepted):
                self.book.apply(accepted)
                if self._commit_took:
                    self._commit_took(self._clock.monotonic() - began)
                return refusals
            await self._catch_up()

    async def _append(self, rows: list[Row]) -> bool:
        """False if another writer has taken the next number."""
        number = len(self._sizes) + 1
        for row in rows:
            row["commit"] = number
        batches = self.files.layout.batches(rows)
        small = list(batches) if len(rows) <= ROWS_PER_BATCH else None
        data = self.files.layout.encode(small or batches)
        if created := await self.io(self._create, self.files.commit_path(number), data):
            self._sizes.append(len(data))
            self._keep(number, small)
        return created

    def _create(self, path: str, data: bytes) -> bool:
        store = self.files.store
        if store.create(path, data):
            return True
        if (winner := store.get(path)) is None:  # S3 refuses a write while a rival's is still under way.
            raise StoreUnavailable(f"{store.address} refuses to create {path}, which it does not hold.")
        return winner == data

    async def _catch_up(self) -> bool:
        before = len(self._sizes)
        while (data := await self.io(self.files.store.get, path := self._next_path())) is not None:
            self._take_in(path, data)
            self._sizes.append(len(data))
        return len(self._sizes) > before

    def _take_in(self, path: str, data: bytes) -> None:
        for batch in self.files.decode(path, data, self.book.columns):
            self.book.apply(batch.to_pylist())

    def _next_path(self) -> str:
        return self.files.commit_path(len(self._sizes) + 1)

    def _keep(self, number: int, batches: list[pa.RecordBatch] | None) -> None:
        """Hold on to small commits, so that the next checkpoint need not read them back."""
        if batches and sum(batch.get_total_buffer_size() for batch in batches) < 1 << 16:
            self._written[number] = batches
        for old in [kept for kept in self._written if kept <= number - COMMITS_PER_CHECKPOINT]:
            del self._written[old]

    async def _checkpoint(self) -> None:
        last = len(self._sizes)
        if last % COMMITS_PER_CHECKPOINT:
            return
        # Large commits are as quick to read as a copy of them would be.
        if (compacted := self.book.compact()) is not None or last in self._written:
            with contextlib.suppress(LedgerError):  # A checkpoint only saves time.
                await asyncio.to_thread(self._write_checkpoint, last, compacted)

    def _write_checkpoint(self, last: int, compacted: list[Row] | None) -> None:
        files = self.files
        if compacted is not None:
            first, batches = 1, list(files.layout.batches(compacted))
        else:
            first, batches, held = last + 1, [], 0
            while first > last - COMMITS_PER_CHECKPOINT + 1 and held < _CHECKPOINT_MAX_BYTES:
                if self._sizes[first - 2] > 1 << 18:
                    break
                first -= 1
                commit = self._written.get(first) or list(files.batches(paths=[files.commit_path(first)]))
                held += sum(batch.get_total_buffer_size() for batch in commit)
                batches[:0] = commit
        path = files.checkpoint_path(first, last, sum(self._sizes[first - 1 : last]))
        files.store.create(path, files.layout.encode(batches))
