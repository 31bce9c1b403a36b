"""Appending to a log.

A commit creates file N+1 only if it is absent. A writer that loses reads what won, decides again what to
write, and tries the next number. Uniqueness, shared caps and fencing all follow from that one step, with no
lock that a dead machine could hold.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, Generic, ParamSpec, Self, TypeVar

from twoclocks.clock import Clock
from twoclocks.errors import LedgerError, LedgerUnwritable, StoreUnavailable
from twoclocks.ledger import parquet
from twoclocks.ledger.deletion import DeletionWatch
from twoclocks.ledger.files import READ_AHEAD, LogFiles
from twoclocks.ledger.records import Record

COMMITS_PER_CHECKPOINT = 128
OUTAGE_S = 120.0
_LARGE_COMMIT_BYTES = 1 << 16
"""A larger commit is as quick to read as a copy of it would be, so no checkpoint holds it."""

P = ParamSpec("P")
T = TypeVar("T")


class LogState:
    """What a writer knows of a log, and the rules for what may follow. It does no I/O.

    This one remembers nothing and accepts everything. `unread` are long columns that it has no use for.
    """

    unread: ClassVar[tuple[str, ...]] = ()

    def apply(self, records: Iterable[Record]) -> None:
        """Take in committed records, in order."""

    def refusals(self, records: Sequence[Record]) -> Sequence[str | None]:
        """Why each record may not follow the committed ones and the accepted ones before it, or None.

        It must leave the state as it is, since the commit can still be lost.
        """
        return [None] * len(records)


class SummedState(LogState):
    """A state that a few records can stand for. Its log opens at the same cost however long it has grown."""

    def summed(self) -> list[Record]:
        raise NotImplementedError


S = TypeVar("S", bound=LogState)
_Offer = tuple[Sequence[Record], asyncio.Future[Sequence[str | None]]]


class Log(Generic[S]):
    """One writer's view of a log. `commits` is how many `state` has taken in."""

    def __init__(
        self, files: LogFiles, state: S, clock: Clock, commit_took: Callable[[float], None] | None = None
    ) -> None:
        self.files = files
        self.state = state
        self.commits = 0
        self._clock = clock
        self._commit_took = commit_took
        self._columns = [name for name in files.layout.schema.names if name not in state.unread]
        self._bytes = 0
        self._since_checkpoint: list[bytes] = []
        self._reached = False
        self._deletion: DeletionWatch | None = None
        self._failure: Exception | None = None
        self._offers: list[_Offer] = []
        self._writer: asyncio.Task[None] | None = None
        self._lock = asyncio.Lock()

    async def open(self) -> Self:
        if self.files.deletable:
            self._deletion = await self.io(DeletionWatch, self.files.store, self.files.folder, self._clock)
        await (self._open_summed() if isinstance(self.state, SummedState) else self._open_whole())
        self._reached = True
        return self

    async def _open_whole(self) -> None:
        listing = await self.io(self.files.listing)
        for start in range(0, len(listing.paths), READ_AHEAD):
            some = listing.paths[start : start + READ_AHEAD]
            for path, data in zip(some, await self.io(self.files.fetch, some), strict=True):
                self._take_in(path, data)
        self.commits, self._bytes = len(listing.sizes), sum(listing.sizes)

    async def _open_summed(self) -> None:
        files = self.files
        if checkpoints := await self.io(files.checkpoints):
            path = files.checkpoint_path(*checkpoints[-1])
            self._take_in(path, await self.io(files.get, path))
            _, self.commits, self._bytes = checkpoints[-1]
        await self._catch_up()
        if await self.io(files.store.get, files.commit_path(self.commits + 2)):
            await self.io(files.get, files.commit_path(self.commits + 1))  # Names the file, if it is lost.

    async def refresh(self) -> None:
        """Take in what other writers have committed."""
        async with self._lock:
            await self._catch_up()

    async def transact(self, decide: Callable[[], Sequence[Record]]) -> None:
        """Commit what `decide` makes of the state. It is asked again whenever another writer was first."""
        async with self._lock:
            began = self._clock.monotonic()
            while True:
                if self._failure:
                    raise self._failure
                records = decide()
                if records and await self._append(records):
                    break
                if not await self._catch_up() and not records:
                    return
            if self._commit_took:
                self._commit_took(self._clock.monotonic() - began)
            if self.commits % COMMITS_PER_CHECKPOINT == 0:
                await self.checkpoint()

    def submit(self, records: Sequence[Record]) -> asyncio.Future[Sequence[str | None]]:
        """Offer records, behind all that were offered before. Once they are durable, gives each one's refusal.

        Those that are offered while a commit is under way share the next.
        """
        refusals: asyncio.Future[Sequence[str | None]] = asyncio.get_running_loop().create_future()
        self._offers.append((records, refusals))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_offers())
        return refusals

    async def append(self, record: Record) -> str | None:
        """Commit one record. Gives its refusal, or None once it is durable."""
        return (await self.submit([record]))[0]

    async def _write_offers(self) -> None:
        while self._offers:
            offers, self._offers = self._offers, []
            try:
                refusals = iter(await self._commit_accepted([r for records, _ in offers for r in records]))
            except Exception as error:
                self._failure = error
            for records, outcome in offers:
                own = [] if self._failure else [next(refusals) for _ in records]
                if not outcome.done():
                    outcome.set_exception(self._failure) if self._failure else outcome.set_result(own)

    async def _commit_accepted(self, records: list[Record]) -> Sequence[str | None]:
        refusals: list[str | None] = []

        def accepted() -> list[Record]:
            refusals[:] = self.state.refusals(records)
            return [record for record, refusal in zip(records, refusals, strict=True) if refusal is None]

        await self.transact(accepted)
        return refusals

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
                    self._failure = LedgerUnwritable(
                        f"The ledger cannot be written, so no further call is made: {error}"
                    )
                    raise self._failure from error
            await asyncio.sleep(pause_s)
            pause_s = min(pause_s * 2, 3.0)

    async def _append(self, records: Sequence[Record]) -> bool:
        """False if another writer has taken the next number."""
        number = self.commits + 1
        for record in records:
            record.commit = number
        # pandas takes a folder's columns from its first file.
        data = parquet.encode(self.files.layout.batches(records, every_column=number == 1))
        if created := await self.io(self._create, self.files.commit_path(number), data):
            self.state.apply(records)
            self._count(data)
        return created

    def _create(self, path: str, data: bytes) -> bool:
        store = self.files.store
        if self._deletion:
            self._deletion.check()
        if store.create(path, data):
            return True
        if (winner := store.get(path)) is None:  # S3 refuses a write while a rival's is still under way.
            raise StoreUnavailable(f"{store.address} refuses to create {path}, which it does not hold.")
        return winner == data

    async def _catch_up(self) -> bool:
        """False if there was nothing new."""
        files, before = self.files, self.commits
        while (data := await self.io(self._get, path := files.commit_path(self.commits + 1))) is not None:
            self._take_in(path, data)
            self._count(data)
        return self.commits > before

    def _get(self, path: str) -> bytes | None:
        if self._deletion:
            self._deletion.check()
        return self.files.store.get(path)

    def _take_in(self, path: str, data: bytes) -> None:
        for table in self.files.decode(path, data, self._columns):
            self.state.apply(self.files.layout.records(table))

    def _count(self, data: bytes) -> None:
        if self.commits % COMMITS_PER_CHECKPOINT == 0:
            self._since_checkpoint.clear()
        self.commits, self._bytes = self.commits + 1, self._bytes + len(data)
        self._since_checkpoint.append(data)
        if len(data) > _LARGE_COMMIT_BYTES:
            self._since_checkpoint.clear()

    async def checkpoint(self, at_least: int = 2) -> None:
        """Write one, if it saves readers this many files. It only saves time, so it may fail."""
        if len(commits := self._since_checkpoint) < at_least:
            return
        self._since_checkpoint = []
        if isinstance(self.state, SummedState):
            path = self.files.checkpoint_path(1, self.commits, self._bytes)
            batches = self.files.layout.batches(self.state.summed(), every_column=False)
        else:
            path = self.files.checkpoint_path(
                self.commits - len(commits) + 1, self.commits, sum(map(len, commits))
            )
            tables = (table for data in commits for table in self.files.decode(path, data))
            batches = parquet.joined(tables)
        with contextlib.suppress(LedgerError):
            await asyncio.to_thread(self.files.store.create, path, parquet.encode(batches))
