"""A store on a local folder."""

import contextlib
import errno
import os
from pathlib import Path

from twoclocks.errors import LedgerError, LedgerUnwritable

_WRONG_PLACE = {errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.ENOTSUP}
_NO_LINKS = {errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EMLINK}


class FolderStore:
    def __init__(self, root: Path) -> None:
        self.address = str(root.expanduser().absolute())

    def get(self, path: str) -> bytes | None:
        try:
            with open(f"{self.address}/{path}", "rb", buffering=0) as file:
                return file.readall()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise LedgerError(f"Cannot read {self.address}/{path}: {error.strerror}.") from error

    def create(self, path: str, data: bytes) -> bool:
        target = f"{self.address}/{path}"
        try:
            return _create(target, data)
        except OSError as error:
            failure = LedgerError if error.errno in _WRONG_PLACE else LedgerUnwritable
            raise failure(
                f"The ledger cannot be written, so no further call is made: {target}: {error.strerror}. "
                "Correct that and run the command again, or choose another place with --ledger."
            ) from error

    def list(self, folder: str) -> dict[str, int]:
        try:
            with os.scandir(f"{self.address}/{folder}") as entries:
                return dict(_entry(entry) for entry in entries if not entry.name.startswith("."))
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise LedgerError(f"Cannot read {self.address}/{folder}: {error.strerror}.") from error

    def remove(self, path: str) -> None:
        target = Path(self.address, path)
        try:
            if path.endswith("/"):
                for hidden in target.glob(".*"):  # Such as the draft of a writer that was killed.
                    hidden.unlink()
                with contextlib.suppress(OSError):  # A new sweep may have taken the name already.
                    target.rmdir()
            else:
                target.unlink(missing_ok=True)
        except OSError as error:
            raise LedgerError(f"Cannot delete {target}: {error.strerror}.") from error


def _entry(entry: os.DirEntry[str]) -> tuple[str, int]:
    return (f"{entry.name}/", 0) if entry.is_dir() else (entry.name, entry.stat().st_size)


def _create(target: str, data: bytes) -> bool:
    """A hard link appears whole and never replaces a file. Parquet readers pass over the dotted draft."""
    folder = os.path.dirname(target)
    if os.path.exists(target):
        return False
    _make_folder(folder)
    draft = f"{folder}/.draft-{os.urandom(8).hex()}"
    with open(draft, "xb") as file:
        try:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
            _link(draft, target)
        except FileExistsError:
            return False
        finally:
            os.unlink(draft)
    _sync(folder)
    return True


def _link(draft: str, target: str) -> None:
    try:
        os.link(draft, target)
    except OSError as error:
        if error.errno not in _NO_LINKS:
            raise
        raise LedgerError(
            f"{os.path.dirname(target)} is on a file system with no hard links, such as FAT, exFAT or a mounted cloud "
            "drive. The ledger needs them to create each file whole and once. Choose another place with --ledger."
        ) from error


def _make_folder(folder: str) -> None:
    if not os.path.isdir(folder):
        parent = os.path.dirname(folder)
        _make_folder(parent)
        os.makedirs(folder, exist_ok=True)
        _sync(parent)


def _sync(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
