"""What the user's code reads and writes in this process, as Python's audit events report it.

A read is put down to every file of the user's code on the stack, not to one function, because a function that
shares that code may get the same content from a cache and never open the file.
"""

import collections
import contextlib
import functools
import importlib.util
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

from twoclocks.errors import BadInput
from twoclocks.home import home
from twoclocks.masking import is_dotenv, remember_dotenv
from twoclocks.usercode.digests import (
    MAX_SETTINGS_BYTES,
    apps_note,
    counted_digest,
    is_shared,
    save_note,
    share_open_file,
    stamp,
)
from twoclocks.usercode.imports import is_installed, real_path
from twoclocks.usercode.mentions import Mentions, is_code

_EVENTS = {"open", "os.listdir", "os.scandir", "os.rename", "os.remove", "os.mkdir"}
_EVENTS |= {"sqlite3.connect", "subprocess.Popen", "glob.glob", "pathlib.Path.glob", "pathlib.Path.rglob"}
_CALLERS = ("twoclocks.usercode.threads", "twoclocks.usercode.named")
_OF_THE_SYSTEM = (
    "/proc/",
    "/sys/",
    "/dev/",
    "/etc/",
    "/run/",
    "/usr/",
    "/lib/",
    "/bin/",
    os.path.expanduser("~/."),
)

lock = threading.RLock()
read_by: dict[str, set[str]] = collections.defaultdict(set)
"""For each file of code, the paths that were read under it."""
digests: dict[str, str | None] = {}
edits: list[tuple[str, str | None]] = []
"""Each path that changed after it was read, with the digest that it had."""
imported: set[str] = set()
"""The files of the modules that were imported under observation."""
start_processes: set[str] = set()
"""The files of code under which a child process was started."""
sweep_folders: set[str] = set()
ledgers: set[str] = set()
case_files: set[str] = set()
left_to_finish: set[str] = set()
"""In a function's own process: the files that it has written. Another process may still be writing them."""

_running: list[str] = []
_stamps: dict[str, list[int]] = {}
_listed: set[str] = set()
_written: dict[str, str | None] = {}
# Files opened for both reading and writing, such as databases. They may stay open, and may never change.
_held_open: dict[str, tuple[list[int], str | None]] = {}


@contextlib.contextmanager
def observing(code_file: str) -> Iterator[None]:
    """Around the loading or a call of the user's code. A read with none of it on the stack goes to `code_file`."""
    _listen()
    with lock:
        if not _running:
            for path in list(_held_open):
                _hold(path)
        _running.append(code_file)
    try:
        yield
    finally:
        with lock:
            _running.remove(code_file)
            for path, (opened_as, before) in _held_open.items():
                if stamp(path) != opened_as:
                    _write(path, before)
            while _written and not _running:
                path, before = _written.popitem()
                if is_shared():
                    left_to_finish.add(path)
                else:
                    save_note(path, before, finished=True)


def count_edits() -> int:
    """Look again at all that has been read. Gives the number of edits that this process has met."""
    with lock:
        for path in list(digests):
            look_at(path, again=True)
        return len(edits)


def look_at(path: str, *, again: bool = False) -> str | None:
    """The digest of a path that the code depends on. `again` reads a small file even if it looks unchanged."""
    with lock:
        if _stamps.get(path) != (now := stamp(path)) or (again and sum(now[1:]) <= MAX_SETTINGS_BYTES):
            held = _held_open.get(os.path.abspath(path)) if _running else None
            found = held[1] if held else counted_digest(path)
            if digests.get(path, found) != found:
                edits.append((path, digests[path]))
            digests[path], _stamps[path] = found, now
        return digests[path]


@functools.cache
def _listen() -> None:
    sys.addaudithook(_on_event)
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not _running:
        return
    readers, innermost = set[str](), sys._getframe(1).f_globals.get("__name__", "")
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        if (module := str(frame.f_globals.get("__name__"))).startswith("twoclocks."):
            if not readers and module not in _CALLERS:
                return
            break
        if not is_installed(file := frame.f_code.co_filename):
            readers.add(real_path(file))
    if event == "subprocess.Popen":
        start_processes.update(readers or _running)
    if "glob" in event:
        event, args = "glob", (args[0] if event == "glob.glob" else os.path.join(*args),)
    targets = args[1] if event == "subprocess.Popen" else args[: 2 if event == "os.rename" else 1]
    for target in targets if isinstance(targets, list | tuple) else ():
        # What a hook raises, the app's own call raises. A file descriptor gives the TypeError.
        with contextlib.suppress(OSError, ValueError, TypeError), lock:
            path = os.fsdecode("." if target is None else target)
            if not innermost.startswith(
                ("importlib._bootstrap", "_frozen_", "importlib.metadata", "importlib_")
            ):
                paths = _paths_read(event, path, args)
            else:  # Imports list every folder on sys.path, and look for a module's bytecode before its source.
                paths = _importing(path) if event == "open" else []
            for path in paths:
                look_at(path)
                for reader in readers or _running:
                    read_by[reader].add(path)


def _importing(bytecode: str) -> list[str]:
    if is_installed(source := importlib.util.source_from_cache(bytecode)):
        return []
    with contextlib.suppress(OSError):  # Python trusts it after an edit that keeps the size and the second.
        if os.stat(bytecode).st_mtime_ns <= os.stat(source).st_mtime_ns:
            os.remove(bytecode)
    imported.add(real_path(source))
    return [real_path(source)]


def _paths_read(event: str, path: str, args: tuple[Any, ...]) -> list[str]:
    """Note what the event may write, and give what it reads."""
    is_database = event == "sqlite3.connect"
    path = os.path.normpath(
        unquote(urlsplit(path).path) if is_database and path.startswith("file:") else path
    )
    if event == "subprocess.Popen":
        path = os.path.join(args[2] or "", path)
    if not is_the_users(full := os.path.abspath(path)):
        return []
    if event in ("os.listdir", "os.scandir"):
        _listed.add(full)
        return [] if full in sweep_folders else [os.path.join(path, "*")]
    if event == "glob":  # A sweep's own folder counts only by suffix, and the glob may match nothing yet.
        folder, name = os.path.split(path)
        by_suffix = os.path.dirname(full) in sweep_folders and os.path.splitext(name)[1]
        return [os.path.join(folder, f"*{by_suffix}")] if by_suffix else []
    if event == "subprocess.Popen":
        folder = os.path.abspath(args[2] or ".")
        if not os.path.isfile(path):
            return []
        return [path, *_files_of_script(full, folder)]
    if is_database or (event == "open" and args[2] & (os.O_ACCMODE | os.O_TRUNC) == os.O_RDWR):
        if full not in _held_open:
            _hold(full)
    elif event != "open" or args[2] & os.O_ACCMODE:
        if full not in _written and not os.path.isdir(full):
            _write(full, counted_digest(full))
        return []
    if is_dotenv(path):
        remember_dotenv(path)
    # Reports are saved in a sweep's folder, so there only new files of a kind that the app reads count.
    if os.path.dirname(full) in _listed & sweep_folders:
        return [path, os.path.join(os.path.dirname(path), "*" + os.path.splitext(path)[1])]
    return [path]


@functools.cache
def _files_of_script(script: str, folder: str) -> list[str]:
    """What a script that the function starts may use in its turn."""

    def may_count(path: str) -> bool:
        return (
            is_the_users(path) and "/node_modules/" not in path and os.path.basename(path) not in case_files
        )

    with contextlib.suppress(BadInput):
        return sorted(Mentions([script], folder, may_count).files - {script}) if is_code(script) else []
    return []


def is_the_users(path: str) -> bool:
    """False for what is installed, the system's, or twoclocks' own."""
    inside = f"{path}/".startswith
    if is_installed(path) or inside(tuple(f"{folder}/" for folder in (home(), *ledgers))):
        return False
    in_project = inside(tuple(f"{folder}/" for folder in sweep_folders))
    return {".git", "__pycache__"}.isdisjoint(path.split("/")) and (in_project or not inside(_OF_THE_SYSTEM))


def _hold(path: str) -> None:
    if path not in _held_open or _held_open[path][0] != stamp(path):
        _held_open[path] = stamp(path), counted_digest(path)
    share_open_file(path, _held_open[path][1])
    if apps_note(path):
        _write(path, _held_open[path][1])


def _write(path: str, before: str | None) -> None:
    if path not in _written:
        _written[path] = before
        save_note(path, before, finished=False)
