"""What a function has been seen to read, kept in the ledger so that every later plan can look for edits.

`reads/CODE/` holds small files that map a path to its digest when it was read. A path that still has its only
recorded digest is left out of the identity, so a first run, which knows no path yet, agrees with its resume.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

from twoclocks.errors import EditedMeanwhile, Reason, StoreUnavailable
from twoclocks.keys import digest
from twoclocks.ledger.store import Store
from twoclocks.usercode import observe
from twoclocks.usercode.digests import was_written_by_an_app
from twoclocks.usercode.imports import Imports, loaded_modules
from twoclocks.usercode.named import FILE_MODULE

_TRIES = 6
_WORKING_FOLDER = "$PWD/"


class Reads:
    """The reads of the function whose code is in `files`, has the hash `code`, and lies in `folder`."""

    def __init__(
        self, store: Store | None, code: str, files: set[str], imports: Imports, folder: Path
    ) -> None:
        self._store, self._place = store, f"reads/{code}"
        self._files, self._imports, self._folder = files | imports.files, imports, folder
        self._modules_seen = 0
        recorded: dict[str, set[str | None]] = {}
        for note in store.list(self._place) if store else ():
            for name, found in json.loads((store and store.get(f"{self._place}/{note}")) or "{}").items():
                recorded.setdefault(name, set()).add(found)
        now = {name: observe.look_at(self._path(name)) for name in recorded}
        self.edited = {name: found for name, found in now.items() if recorded[name] != {found}}
        self._planned = {self._path(name): found for name, found in now.items()}

    def paths(self) -> set[str]:
        """All that the function is known to read, in this process or an earlier one."""
        with observe.lock:
            if self._modules_seen != len(sys.modules):
                self._modules_seen = len(sys.modules)
                self._files |= self._imported_as_it_runs()
            found, waiting = set(self._files), list(self._files)
            for reader in waiting:
                new = observe.read_by.get(reader, set()) - found
                found |= new
                waiting += new
                if reader.endswith(".py") and reader not in self._files:
                    self._imports.add_file(reader)
                    waiting += self._imports.files - found
                    found |= self._imports.files
            return (found - self._files) | self._imports.files | self._planned.keys()

    def _imported_as_it_runs(self) -> set[str]:
        """Importing a module that is loaded already opens no file, so any that the code may ask for counts."""
        any_name = not self._imports.words.isdisjoint({"import_module", "__import__"})
        for name, file in loaded_modules().items():
            if name in self._imports.late or (any_name and not name.startswith((FILE_MODULE, "__"))):
                self._imports.add_file(file, name.rpartition(".")[0])
        return self._imports.files

    async def record(self) -> None:
        """Await this before an answer is stored. Raises `EditedMeanwhile` if it may be of another prompt."""
        if self._store is None:
            return
        with observe.lock:
            seen = {path: observe.digests.get(path) or observe.look_at(path) for path in self.paths()}
        new = {path: found for path, found in seen.items() if self._planned.get(path, "") != found}
        names = {self._name(path): found for path, found in sorted(new.items())}
        if changed := [path for path in new if path in self._planned]:
            self._refuse_an_edit(changed)
            names[f"$CHANGED/{os.urandom(8).hex()}"] = (
                "gone"  # Never found again, so no later run takes these answers.
            )
        note = json.dumps(names)
        for tries in range(1, _TRIES + 1) if new else ():
            try:
                await asyncio.to_thread(self._store.create, f"{self._place}/{digest(note)}", note.encode())
                self._planned.update(new)
                return
            except StoreUnavailable:
                if tries == _TRIES:
                    raise
                await asyncio.sleep(2**tries)

    def _refuse_an_edit(self, changed: list[str]) -> None:
        """A child process or a compiled library may write what the function reads, and then the run goes on."""
        if observe.start_processes.isdisjoint(self._files):
            for path in (path for path in changed if "*" not in path and not was_written_by_an_app(path)):
                raise EditedMeanwhile(
                    Reason.INTERRUPTED,
                    f"{path} changed during the run, which would mix two versions. Run the sweep again. "
                    "If the file is meant to change, give the function a `version`.",
                )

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


def project_top(folder: Path) -> Path:
    """The top of the git checkout that holds the folder, or else the working folder if that holds it."""
    checkouts = (above for above in (folder, *folder.parents) if os.path.exists(above / ".git"))
    return next(checkouts, Path.cwd() if folder.is_relative_to(Path.cwd()) else folder)
