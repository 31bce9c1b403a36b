"""What a file, a folder's listing or the environment holds, as far as that is the user's doing.

An app's own writes are not edits. Before it changes a file, the file's digest is noted in the twoclocks home and
goes on counting. When the app rests, the file's time and size are noted too, so that a later edit is seen.
"""

import contextlib
import functools
import glob
import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any

from twoclocks.home import home
from twoclocks.keys import digest
from twoclocks.masking import dotenv_settings, from_dotenv, is_dotenv, without_credentials

MAX_SETTINGS_BYTES = 256 * 2**10
# These say where the code runs, not what it does, and differ between a laptop and a worker.
_OF_THE_MACHINE = re.compile(
    r"_|HOME|PATH|PWD|USER|LOGNAME|HOSTNAME|SHELL|TERM|TMPDIR|CI|VIRTUAL_ENV|\w+_PROXY"
    r"|(?:TWOCLOCKS|PREFECT|PYTEST|GITHUB|XDG)_\w+|PYTHON\w+",
    re.I,
)
_OPEN = " (open)"
EMPTY_FILE = digest(hashlib.sha256().hexdigest(), [])

replaced_variables: dict[str, tuple[str | None, str | None]] = {}
"""In a function's own process: each variable that twoclocks has changed, with its value and the user's own."""
shared_run = ""
"""In a function's own process: the name of the stretch of work that it shares with other processes."""


def variables(words: set[str]) -> dict[str, str]:
    """The environment variables that the words name. Code that reads the environment may spell only part of one."""
    starts = ends = tuple[str, ...]()
    if words & {"environ", "getenv", "BaseSettings", "decouple", "environs"}:
        words = words | {word.upper() for word in words}
        starts = tuple(word for word in words if word.endswith("_") and word[0] != "_")
        ends = tuple(word for word in words if word.startswith("_") and word[-1] != "_")
    users = _users_environment(loads_dotenv="load_dotenv" in words)
    named = (name for name in users if name in words or name.startswith(starts) or name.endswith(ends))
    return without_credentials({name: users[name] for name in named if not _OF_THE_MACHINE.fullmatch(name)})


def _users_environment(*, loads_dotenv: bool) -> dict[str, str]:
    """The environment as it would be with no gateway, whose address differs in each run."""
    found = dict(os.environ)
    for name, (ours, own) in replaced_variables.items():
        if found.get(name) == ours:
            found.pop(name, None)
            own = dict(sorted(from_dotenv)).get(name) if own is None and loads_dotenv else own
            found |= {} if own is None else {name: own}
    return found


@functools.lru_cache(maxsize=64)
def slow_digest(description: str) -> str:
    """Slow on purpose, so that a password that the code holds cannot cheaply be guessed from its identity."""
    return hashlib.pbkdf2_hmac("sha256", description.encode(), b"twoclocks", 100_000).hex()


def digest_of(path: str) -> str | None:
    """The digest of a file and of the variables that it names, or None if it cannot be read."""
    with contextlib.suppress(OSError):
        if is_dotenv(path):
            return digest(settings) if (settings := without_credentials(dotenv_settings(path))) else None
        if os.path.isfile(path):
            # Git may check a file out with either line ending.
            whole, names = hashlib.sha256(), set[str]()
            for part in _parts(path):
                with open(part, encoding="latin-1") as file:
                    while text := file.read(2**20):
                        whole.update(text.encode("latin-1"))
                        if os.path.getsize(part) <= MAX_SETTINGS_BYTES:
                            names.update(re.findall(r"\b[A-Z][A-Z\d_]+\b", text))
            return digest(whole.hexdigest(), sorted(variables(names).items() - from_dotenv))
    return None


def counted_digest(path: str) -> str | None:
    """The digest without an app's own changes. `folder/*` and `folder/*.md` stand for the names in a folder."""
    folder, name = os.path.split(path)
    if name.startswith("*"):
        names = set(glob.glob(name, root_dir=folder or ".")) - {"__pycache__"}
        kept = [name for name in names if _note(os.path.join(folder, name)).get("before", "none") is not None]
        return digest(ascii(sorted(kept))) if kept else None
    found = None if (note := _note_that_counts(path)) else digest_of(path)
    # Another process notes a file before it changes it, which it may have done while the file was being read.
    return note["before"] if (note := note or _note_that_counts(path)) else found


def _note_that_counts(path: str) -> dict[str, Any]:
    if (note := apps_note(path)) or not shared_run:
        return note
    return note if (note := _note(path + _OPEN)).get("run") == shared_run else {}


def is_shared() -> bool:
    return bool(shared_run)


def share_open_file(path: str, before: str | None) -> None:
    """Tell the function's other processes what a database held when it was opened. Nobody yet knows if it changes."""
    if shared_run and not _note_that_counts(path):
        _save(_note_file(path + _OPEN), {"before": before, "run": shared_run})


def stamp(path: str) -> list[int]:
    """The time and size, which tell cheaply whether a file or folder has changed."""
    with contextlib.suppress(OSError):
        found = map(os.stat, _parts(path.partition("*")[0] or "."))
        return [number for status in found for number in (status.st_mtime_ns, status.st_size)]
    return []


def _parts(path: str) -> list[str]:
    """A SQLite database may have its latest changes in a file beside it."""
    return [path, log] if os.path.isfile(log := f"{path}-wal") and os.path.getsize(log) else [path]


def was_written_by_an_app(path: str) -> bool:
    return bool(_note(path))


def apps_note(path: str) -> dict[str, Any]:
    """The file's note, if an app was the last to change it."""
    note = _note(path)
    return note if "left" not in note or note["left"] == stamp(path) else {}


def save_note(path: str, before: str | None, *, finished: bool) -> None:
    """Note that an app changes the file. A note that cannot be kept costs a run, never a wrong result."""
    with contextlib.suppress(OSError):
        file = _note_file(path)
        if finished and before is None and not os.path.exists(path):
            file.unlink()
            return
        # SQLite writes its log into the database when the connection closes, which may be at exit.
        left = {"left": stamp(path)} if finished and len(_parts(path)) == 1 else {}
        _save(file, {"before": before, **left})


def finish_note(path: str) -> None:
    """The app has stopped changing the file, so any later change is an edit."""
    if note := _note(path):
        save_note(path, note["before"], finished=True)


def _save(file: Path, note: dict[str, Any]) -> None:
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(note))
        draft.replace(file)


def _note(path: str) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError):
        return dict(json.loads(_note_file(path).read_text()))
    return {}


def _note_file(path: str) -> Path:
    return home() / "written" / hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:32]
