"""Content that is stored once, by its hash: an image, or anything else too large to repeat in records.

Each sweep has its own, in `_blobs/` inside its folder. So deleting the folder deletes them and harms no other
sweep, and a sweep that takes over another's records copies the blobs that they name.
"""

import hashlib
import re

from twoclocks.errors import LedgerDamaged, StoreUnavailable
from twoclocks.ledger.files import LogFiles

_HASH = re.compile(r"[0-9a-f]{64}")


def content_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Blobs:
    """The blobs of one log. Put a blob before committing a record that names it.

    Methods block as the store's do, and may be repeated: in a run, call them through `Log.io`.
    """

    def __init__(self, files: LogFiles) -> None:
        self._store = files.store
        self._folder = f"{files.folder}/_blobs"  # Parquet readers pass over a name that starts with `_`.
        self._stored: set[str] = set()

    def put(self, data: bytes) -> str:
        """Store the content durably, unless it is there. Gives its hash."""
        name = content_hash(data)
        if name not in self._stored:
            path = f"{self._folder}/{name}"
            # S3 also refuses a write while a rival's is under way, and that one may yet fail.
            if not self._store.create(path, data) and self._store.get(path) is None:
                raise StoreUnavailable(
                    f"{self._store.address} refuses to create {path}, which it does not hold."
                )
            self._stored.add(name)
        return name

    def has_stored(self, name: str) -> bool:
        """Whether this content is known to be there, without asking the store."""
        return name in self._stored

    def get(self, name: str) -> bytes:
        """The content with this hash. Raises `LedgerDamaged` if it is missing or altered."""
        path = f"{self._folder}/{name}"
        data = self._store.get(path) if _HASH.fullmatch(name) else None
        if data is None or content_hash(data) != name:
            raise LedgerDamaged(
                f"{self._store.address}/{path} is {'missing' if data is None else 'damaged'}. "
                "Restore it from a copy of the ledger."
            )
        return data

    def hashes(self) -> set[str]:
        """What is stored, in one listing. Asking first saves sending content that is already there."""
        self._stored.update(filter(_HASH.fullmatch, self._store.list(self._folder)))
        return set(self._stored)
