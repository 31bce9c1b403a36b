"""What the ledger needs from storage, and how an address picks a store."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol, runtime_checkable

from twoclocks.errors import BadInput
from twoclocks.home import home, up_record
from twoclocks.ledger.folder import FolderStore

_NAME = re.compile(r"[^\W_][\w.-]{0,99}")


class Store(Protocol):
    """Paths are relative and use `/`. Methods block, and may be called from several threads.

    A store that cannot be reached raises `StoreUnavailable`, after which a write may or may not have landed.
    """

    address: str

    def get(self, path: str) -> bytes | None:
        """The file's bytes, or None if it is absent."""

    def create(self, path: str, data: bytes) -> bool:
        """Create the file whole and durably, only if it is absent. False if it was there."""

    def list(self, folder: str) -> dict[str, int]:
        """The size of each entry directly in the folder, by name. A subfolder's name ends in `/`."""


@runtime_checkable
class RemovingStore(Store, Protocol):
    """A store that can also delete. Only `twoclocks delete` needs one."""

    def remove(self, path: str) -> None:
        """Remove a file, or an emptied folder whose path ends in `/`. One that is absent is no error."""


def open_store(
    address: str | os.PathLike[str] | None = None, options: Mapping[str, str] | None = None
) -> Store:
    """The store at `address`, else at TWOCLOCKS_LEDGER, else a running `up`'s, else in the user's data directory.

    `options` hold what the environment would otherwise: obstore's S3 settings, or the service's `secret`.
    """
    address = address or os.environ.get("TWOCLOCKS_LEDGER") or up_record().get("ledger")
    address = os.fspath(address or home() / "ledger")
    if address.startswith("s3://"):
        from twoclocks.ledger.s3 import S3Store

        return S3Store(address, options or {})
    if address.startswith(("http://", "https://")):
        from twoclocks.ledger.http import HttpStore

        return HttpStore(address, (options or {}).get("secret"))
    if "://" in address or re.match(r"(s3|https?):", address, re.IGNORECASE):
        raise BadInput("A ledger is a folder, an s3:// address or the URL of `twoclocks up`.")
    return FolderStore(Path(address))


def checked_name(name: str) -> str:
    """A name that is safe as one folder of any store."""
    if not _NAME.fullmatch(name) or ".." in name or len(name.encode()) > 200:
        raise BadInput(
            f"{name[:120]!r} cannot be a name. Use up to 100 letters, digits, dots, dashes and underscores, "
            "starting with a letter or digit."
        )
    return name


def subfolders(store: Store, folder: str) -> list[str]:
    return sorted(name[:-1] for name in store.list(folder) if name.endswith("/") and name[0] not in "._")
