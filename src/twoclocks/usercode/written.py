"""The files that an app writes, such as its logs and caches. Its own writes are not edits.

Before an app first changes a file, the file's digest is noted in the twoclocks home, and it goes on counting
as that. So a run that is killed resumes with the same identity. When the app rests, the file's time and size
are noted too, so that an edit by someone else is seen after all.
"""

import contextlib
import fcntl
import functools
import hashlib
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psutil

from twoclocks.home import home

MAX_HASHED_BYTES = 64 * 2**20
_SAMPLES, _SAMPLE_BYTES = 64, 2**16

Covers = Callable[[Path], bool]

_lock = threading.RLock()
_running: list[Covers] = []
_being_written: set[Path] = set()


def digest_of(file: Path) -> str | None:
    """The digest of a file's bytes, or None if it cannot be read. A very large file is sampled."""
    try:
        if not file.is_file():
            return None
        size = file.stat().st_size
        with file.open("rb") as stream:
            if size <= MAX_HASHED_BYTES:  # Git may check a file out with either line ending.
                return hashlib.sha256(stream.read().replace(b"\r\n", b"\n")).hexdigest()
            starts = ((size - _SAMPLE_BYTES) * step // _SAMPLES for step in range(_SAMPLES + 1))
            samples = b"".join(os.pread(stream.fileno(), _SAMPLE_BYTES, start) for start in starts)
            return hashlib.sha256(b"%d %b" % (size, samples)).hexdigest()
    except OSError:
        return None


def apps_note(file: Path) -> dict[str, Any] | None:
    """If an app was the last to change the file, a note whose `before` is the digest that it counts as."""
    try:
        note: dict[str, Any] = json.loads(_note_path(file).read_text())
    except (OSError, ValueError):
        return None
    return note if "left" not in note or note["left"] == _stamp(file) else None


def note_write(file: Path) -> None:
    """Call before an app changes the file."""
    with _lock:
        if file not in _being_written:
            _being_written.add(file)
            _save(file, {"before": note["before"] if (note := apps_note(file)) else digest_of(file)})


def open_for_writing() -> dict[Path, int]:
    """The files that this process has open for writing, each with `os.O_WRONLY` or `os.O_RDWR`."""
    found = {}
    for file in psutil.Process().open_files():
        with contextlib.suppress(OSError):
            if mode := fcntl.fcntl(file.fd, fcntl.F_GETFL) & os.O_ACCMODE:
                found[Path(file.path)] = mode
    return found


@contextlib.contextmanager
def noting_writes(covers: Covers) -> Iterator[None]:
    """While the user's code runs, take what this process writes to the covered files as the app's doing."""
    _listen()
    with _lock:
        _running.append(covers)
    try:
        yield
    finally:
        with _lock:
            _running.remove(covers)
            if _being_written and not _running:
                _note_as_left()


def _note_as_left() -> None:
    for file in _being_written - open_for_writing().keys():
        if note := apps_note(file):
            _save(file, note | {"left": _stamp(file)})
    _being_written.clear()


@functools.cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    if not _running:
        return
    if event == "open":
        targets = args[:1] if args[2] & os.O_ACCMODE else ()
    elif event == "os.rename":
        targets = args[:2]
    elif event in ("os.remove", "sqlite3.connect"):
        targets = args[:1]
    else:
        return
    for target in targets:
        if isinstance(target, str | bytes | os.PathLike):
            with contextlib.suppress(OSError, ValueError):  # What a hook raises, the app's own call raises.
                _on_write(Path(os.path.realpath(os.fsdecode(target))), is_database=event == "sqlite3.connect")


def _on_write(file: Path, *, is_database: bool) -> None:
    if "__pycache__" in file.parts or file.is_relative_to(_notes_folder()):
        return
    if any(covers(file) for covers in set(_running)):
        for suffix in ("", "-wal", "-shm", "-journal") if is_database else ("",):
            note_write(Path(f"{file}{suffix}"))


def _stamp(file: Path) -> list[int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return [status.st_mtime_ns, status.st_size]


def _notes_folder() -> Path:
    return home().resolve() / "written"


def _note_path(file: Path) -> Path:
    return _notes_folder() / hashlib.sha256(bytes(file)).hexdigest()[:32]


def _save(file: Path, note: dict[str, Any]) -> None:
    """A note that cannot be kept costs a run, never a wrong result."""
    with contextlib.suppress(OSError):
        path = _note_path(file)
        if note == {"before": None, "left": None}:  # A temporary file that is gone again.
            path.unlink()
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(note))
        draft.replace(path)
