"""How a log is deleted while a writer, perhaps a frozen one, may still have it open.

`FOLDER/_deleting` is written first and removed last, so no one opens a log that is partly gone.
`deleted/FOLDER/N` stays for good, and says that the name has been deleted N times. A writer that has not
looked for the next such mark in the last second does so before it goes on. It therefore adds nothing to the
emptied folder, or to a new log of the same name.
"""

from twoclocks.clock import Clock
from twoclocks.errors import LedgerError
from twoclocks.ledger.store import RemovingStore, Store

BEING_DELETED = "_deleting"
LOOK_EVERY_S = 1.0
NOTICE_S = 2 * LOOK_EVERY_S
"""The time from the marks to the first removal, in which the writes that were already under way land."""


def _next_mark(store: Store, folder: str) -> str:
    return f"deleted/{folder}/{len(store.list(f'deleted/{folder}')) + 1}"


class DeletionWatch:
    """A writer's check that its log is still the one that it opened. Make it before the log is read."""

    def __init__(self, store: Store, folder: str, clock: Clock) -> None:
        self._store, self._folder, self._clock = store, folder, clock
        self._looked_at = clock.wall()  # The monotonic clock stands still while a laptop sleeps.
        self._mark = _next_mark(store, folder)

    def check(self) -> None:
        if abs((now := self._clock.wall()) - self._looked_at) < LOOK_EVERY_S:
            return
        if self._store.get(self._mark) is not None:
            raise LedgerError(
                f"{self._store.address}/{self._folder} was deleted while this run worked on it."
            )
        self._looked_at = now


def mark_deleted(store: Store, folder: str) -> None:
    """Keep new readers and writers out, and tell those that have the log open."""
    store.create(f"{folder}/{BEING_DELETED}", b"")
    store.create(_next_mark(store, folder), b"")


def remove_marked(store: RemovingStore, folder: str) -> None:
    """Remove the files of a log that was marked `NOTICE_S` ago. Its name is then free."""
    _empty(store, folder, keep=BEING_DELETED)
    store.remove(f"{folder}/{BEING_DELETED}")
    store.remove(f"{folder}/")


def _empty(store: RemovingStore, folder: str, keep: str | None = None) -> None:
    for name in sorted(store.list(folder).keys() - {keep}):
        if name.endswith("/"):
            _empty(store, f"{folder}/{name[:-1]}")
        store.remove(f"{folder}/{name}")
