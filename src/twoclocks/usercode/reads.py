"""What a function has been seen to read, kept in the ledger so that every later plan can look for edits.

`reads/CODE/` holds small files that map a path to its digest when it was read. A path that still has its only
recorded digest is left out of the identity, so a first run, which knows no path yet, agrees with its resume.
"""

import asyncio
import json
import os
from collections.abc import Callable
from pathlib import Path

from twoclocks.errors import StoreUnavailable
from twoclocks.keys import digest
from twoclocks.usercode.digests import EMPTY_FILE, digest_of, save_note, stamp, was_written_by_an_app
from twoclocks.usercode.loaded import Seen
from twoclocks.usercode.mentions import is_code
from twoclocks.usercode.outputs import seems_written_by
from twoclocks.usercode.watching import Watching, edited_meanwhile

_TRIES = 6
_WORKING_FOLDER = "$PWD/"


class Reads:
    """The reads of the function that has the hash `code` and lies in `folder`. `watched` has its `watch` digests.

    `look_at` gives digests as the function's own process sees them, since they cover its variables.
    """

    def __init__(
        self,
        watching: Watching,
        root: Path,
        code: str,
        folder: Path,
        look_at: Callable[[list[str]], dict[str, str | None]],
        watched: dict[str, str | None],
    ) -> None:
        self._watching, self._root, self._folder = watching, root, folder
        self._store, self._place = (store := watching.ledger), f"reads/{code}"
        self._watched = {file: (found, stamp(file)) for file, found in watched.items()}
        recorded: dict[str, set[str | None]] = {}
        for note in store.list(self._place) if store else ():
            for name, found in json.loads((store and store.get(f"{self._place}/{note}")) or "{}").items():
                recorded.setdefault(name, set()).add(found)
        self._planned = look_at([self._path(name) for name in recorded])
        now = {name: self._planned[self._path(name)] for name in recorded}
        self.edited = {name: found for name, found in now.items() if recorded[name] != {found}}
        self._unsaved: set[str] = set()

    @property
    def paths(self) -> set[str]:
        return set(self._planned)

    async def record(self, seen: Seen) -> set[str]:
        """Gives the files that were written unobserved. Raises `EditedMeanwhile` for one that the user has changed."""
        if self._store is None:
            return set()
        new = {
            path: found
            for path, found in seen.digests.items()
            if (self._planned.get(path, "") != found or path in self._unsaved)
            and not self._watching.leaves_out(_full(path, seen), self._root)
        }
        changed = [path for path, found in new.items() if self._planned.get(path, found) != found]
        written = self._written_by_a_child(changed, seen) | self._check_watched(seen)
        new = {path: found for path, found in new.items() if _full(path, seen) not in written}
        names = {self._name(path): found for path, found in sorted(new.items())}
        if not new.keys().isdisjoint(changed):
            # It is never found again, so no later run takes these answers.
            names[f"$CHANGED/{os.urandom(8).hex()}"] = "gone"
        self._planned.update(
            new
        )  # At once, so that another process's answer is compared with this one's reads.
        self._unsaved.update(new)
        if new:
            await self._save(json.dumps(names))
        self._unsaved.difference_update(new)
        return written

    async def _save(self, note: str) -> None:
        assert self._store is not None
        for tries in range(1, _TRIES + 1):
            try:
                await asyncio.to_thread(self._store.create, f"{self._place}/{digest(note)}", note.encode())
                return
            except StoreUnavailable:
                if tries == _TRIES:
                    raise
                await asyncio.sleep(2**tries)

    def _written_by_a_child(self, changed: list[str], seen: Seen) -> set[str]:
        written = set()
        for path in (path for path in changed if "*" not in path):
            file, before = _full(path, seen), self._planned[path]
            if seen.starts_processes and (was_written_by_an_app(file) or self._is_output(file, before, seen)):
                save_note(file, before, finished=False)
                written.add(file)
            elif not was_written_by_an_app(file):
                raise edited_meanwhile(path)
        return written

    def _check_watched(self, seen: Seen) -> set[str]:
        """What reads a watched file is not observed, so any change to one may have reached this answer."""
        written = set()
        for file, (before, as_of) in self._watched.items():
            if stamp(file) != as_of and not was_written_by_an_app(file) and digest_of(file) != before:
                if not self._is_output(file, before, seen):
                    raise edited_meanwhile(file)
                save_note(file, before, finished=False)
                written.add(file)
        return written

    def _is_output(self, file: str, before: str | None, seen: Seen) -> bool:
        if before in (None, EMPTY_FILE) and not is_code(file):
            return True
        return seems_written_by([_full(path, seen) for path in seen.digests], file, str(self._folder))

    def _name(self, path: str) -> str:
        """A name that means the same in another checkout: from the working folder, or else from the code's."""
        here, file = Path.cwd(), Path(path)
        if not file.is_absolute() or (file.is_relative_to(here) and not self._folder.is_relative_to(here)):
            return _WORKING_FOLDER + os.path.relpath(path)
        return os.path.relpath(path, self._folder) if file.is_relative_to(project_top(self._folder)) else path

    def _path(self, name: str) -> str:
        if name.startswith(_WORKING_FOLDER):
            return name.removeprefix(_WORKING_FOLDER)
        return os.path.normpath(self._folder / name)


def _full(path: str, seen: Seen) -> str:
    return os.path.normpath(os.path.join(seen.working_folder, path))


def project_top(folder: Path) -> Path:
    """The top of the git checkout that holds the folder, or else the working folder if that holds it."""
    checkouts = (above for above in (folder, *folder.parents) if os.path.exists(above / ".git"))
    return next(checkouts, Path.cwd() if folder.is_relative_to(Path.cwd()) else folder)
