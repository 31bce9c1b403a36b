"""A function in the process that runs it, and what can be seen of it only there."""

import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from twoclocks.errors import BadInput
from twoclocks.masking import remember_dotenv
from twoclocks.scrub import describe_error
from twoclocks.usercode import observe
from twoclocks.usercode.digests import digest_of, variables
from twoclocks.usercode.imports import Imports, loaded_modules
from twoclocks.usercode.named import FILE_MODULE, load_module
from twoclocks.usercode.threads import run_function

# Other harnesses call a scorer as (output, expected), and comparing ours in that way would fail every unit.
_MISTAKEN_FOR = {
    "case": {"output", "expected", "prediction", "pred", "actual", "reference"},
    "output": {"case", "expected", "reference", "target", "gold"},
}


@dataclass(frozen=True)
class Source:
    """What a function was loaded from. `code` stands for its own text, and `modules` have their digests."""

    code: object
    modules: list[tuple[str, str | None]]
    variables: list[tuple[str, str]]
    folder: Path
    file: Path | None


@dataclass(frozen=True)
class Seen:
    """The digest of each path that a function has read. A relative one is from `working_folder`."""

    digests: dict[str, str | None]
    working_folder: str
    starts_processes: bool


def get_ready(ref: str, root: Path, ledger: str | None) -> None:
    """Before a function is loaded: learn which folders are the user's, and the secrets that lie in them."""
    observe.sweep_folders.update([str(root), os.getcwd()])
    observe.ledgers.update([ledger] if ledger else [])
    for folder in (root, Path.cwd(), (root / ref).parent):
        remember_dotenv(str(folder / ".env"))


class Loaded:
    """The `function` that `ref` names. Its `code` is in `files`, lies in `folder`, and has these `imports`."""

    def __init__(
        self,
        ref: str,
        function: Callable[..., Any],
        code: object,
        files: set[str],
        imports: Imports,
        folder: Path,
    ) -> None:
        self.ref, self.function = ref, function
        self._code, self._imports, self._folder = code, imports, folder
        self._files = {ref, *files, *imports.files}
        self._read_earlier: set[str] = set()
        self._modules_seen = 0
        self._file: Path | None = None

    @classmethod
    def named(cls, ref: str, root: Path, watched: object, *, has_version: bool) -> Self:
        """Import `file.py:function` or `package.module:function`."""
        place, _, name = ref.rpartition(":")
        try:
            module, imports = load_module(place, root, watched)
            function: Any = functools.reduce(getattr, name.split("."), module)
            if not callable(function):
                raise TypeError(f"{name} is not a function")
        except (Exception, SystemExit) as error:
            raise BadInput(
                f"{ref} cannot be loaded: {describe_error(error, 240)}. Correct the name or the code."
            ) from None
        if not (file := getattr(module, "__file__", None) or "") and not has_version:
            raise BadInput(f"{ref} has no source file to tell its edits by. Give it a `version`.")
        loaded = cls(ref, function, [name, digest_of(file)], {place}, imports, Path(file).resolve().parent)
        loaded._file = Path(file).resolve() if file else None
        return loaded

    def source(self, case_file: str) -> Source:
        """Ask once, after loading. From then on, each data file that the code names counts as read."""
        observe.case_files.add(os.path.basename(case_file))
        modules = sorted((name, observe.look_at(file)) for name, file in self._imports.modules.items())
        for word in self._imports.words:
            if "." in word and os.path.basename(word) != os.path.basename(case_file):
                places = [word, os.path.normpath(self._folder / word)]
                observe.read_by[self.ref].update(filter(os.path.isfile, places))
        return Source(
            self._code, modules, sorted(variables(self._imports.words).items()), self._folder, self._file
        )

    def look_at(self, paths: Iterable[str]) -> dict[str, str | None]:
        """The digests of paths that the function read in an earlier run."""
        found = {path: observe.look_at(path) for path in paths}
        self._read_earlier.update(found)
        return found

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
            return (found - self._files) | self._imports.files | self._read_earlier

    def _imported_as_it_runs(self) -> set[str]:
        """Importing a module that is loaded already opens no file, so any that the code may ask for counts."""
        any_name = not self._imports.words.isdisjoint({"import_module", "__import__"})
        for name, file in loaded_modules().items():
            if name in self._imports.late or (any_name and not name.startswith((FILE_MODULE, "__"))):
                self._imports.add_file(file, name.rpartition(".")[0])
        return self._imports.files

    def seen(self) -> Seen:
        """A child process may have read a file at any moment, so then each is looked at again."""
        with observe.lock:
            paths = self.paths()
            starts_processes = not observe.start_processes.isdisjoint(self._files)
            as_read = {} if starts_processes else observe.digests
            digests = {path: as_read.get(path) or observe.look_at(path) for path in paths}
        return Seen(digests, os.getcwd(), starts_processes)

    def check_takes(self, *given: str, named: Iterable[str] = ()) -> None:
        """Refuse a function that cannot take these arguments, or would silently take one for another."""
        try:
            signature = inspect.signature(self.function, follow_wrapped=False)
        except ValueError:  # Some built-in functions have none.
            return
        keywords = dict.fromkeys(named)
        try:
            names = signature.bind(*given, **keywords).arguments
            mistaken = any(name in _MISTAKEN_FOR.get(str(value), ()) for name, value in names.items())
        except TypeError:
            mistaken = True
        if mistaken:
            raise BadInput(
                f"{self.ref} takes ({', '.join(signature.parameters)}), but is called with "
                f"({', '.join([*given, *(f'{name}=...' for name in keywords)])}). Change its parameters to those."
            )

    async def call(self, /, *args: Any, **named: Any) -> Any:
        self._imports.check_late()
        with observe.observing(self.ref):
            return await run_function(
                functools.partial(self.function, **named) if named else self.function, *args
            )
