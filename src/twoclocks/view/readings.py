"""What has been read from the ledger, kept until the ledger changes."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

from twoclocks.keys import digest
from twoclocks.ledger.blobs import content_hash
from twoclocks.ledger.files import LogFiles

REST_PER_SECOND_READ = 4
"""A log that keeps growing is read for at most a fifth of the time, since `up` has other work."""
T = TypeVar("T")


@dataclass(frozen=True)
class Reading(Generic[T]):
    """A value made from some logs. `version` names the commits that they had."""

    value: T
    version: str
    rests_until: float


class Readings(Generic[T]):
    """The latest readings, up to a number. Use it from one thread at a time."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._kept: dict[Hashable, Reading[T]] = {}

    def current(self, logs: list[LogFiles], read: Callable[[], T]) -> Reading[T]:
        """The reading of these logs, made again if they have changed and it has had its rest."""
        key = tuple(log.folder for log in logs)
        kept = self._kept.pop(key, None)
        if kept is None or time.monotonic() >= kept.rests_until:
            version = digest(*map(_version, logs))
            if kept is None or kept.version != version:
                kept = None  # Its memory is free for the next.
                began, value = time.monotonic(), read()
                ended = time.monotonic()
                kept = Reading(value, version, ended + (ended - began) * REST_PER_SECOND_READ)
        self._kept[key] = kept
        if len(self._kept) > self._most:
            del self._kept[next(iter(self._kept))]
        return kept


def _version(log: LogFiles) -> str:
    """Each commit holds a random mark, so one of them tells a sweep from an earlier one of the same name."""
    if not (sizes := log.listing().sizes):
        return ""
    return digest(sizes, content_hash(log.get(log.commit_path(sizes.index(min(sizes)) + 1))))
