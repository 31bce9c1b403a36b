"""Loading a function that is named by its file or module, so that what runs is what the files say now."""

import contextlib
import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Iterable, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

import psutil

from twoclocks.usercode.dependencies import Dependencies, dependencies_of
from twoclocks.usercode.files import Watching
from twoclocks.usercode.imports import Imports
from twoclocks.usercode.written import noting_writes

# What this process has loaded for the user: each module's file, and what each file, variable and function
# was at the time.
_modules: dict[str, Path] = {}
_loaded_with: dict[object, object] = {}
_added_to_path: set[str] = set()


class Named:
    """A loaded module, from `place`: `file.py` or `package.module`. Both are under `root` unless installed."""

    def __init__(self, place: str, root: Path, watching: Watching) -> None:
        self._place, self._root, self._watching = place, root, watching
        self._file = (root / place).resolve() if place.endswith(".py") else None
        _search(self._file.parent if self._file else root.resolve())
        self._scan()
        forget_if_edited(self._imports, self.dependencies, (self._file or place, watching))
        with noting_writes(lambda file: True):
            self.module = _run_file(self._file) if self._file else importlib.import_module(place)
        self._scan()  # The module may have changed sys.path and the environment, and written files.
        remember(self._imports, self.dependencies, (self._file or place, watching))

    def _scan(self) -> None:
        package = self._place.partition(".")[0]
        self._imports = Imports(
            "" if self._file or package in (*sys.stdlib_module_names, "twoclocks") else package
        )
        if self._file:
            self._imports.add_file(self._file)
        else:
            self._imports.add_modules([self._place])
        self.dependencies = dependencies_of(self._imports, self._root, self._watching, set())

    def check_late_imports(self) -> None:
        """Python has one module of each name, so another folder's may have taken the place of this one's."""
        for name in self._imports.late & self._imports.modules.keys():
            if (other := _modules.get(name)) and other != self._imports.modules[name]:
                raise ImportError(
                    f"`import {name}` inside a function would give {other}, which another function uses. "
                    "Import it at the top of the file, or rename one of the two."
                )


def forget_if_edited(imports: Imports, dependencies: Dependencies, function: object) -> None:
    """After any edit, drop all the user's modules: one that is unchanged may hold names from one that is not."""
    now = _state(dependencies, function)
    edited = any(_loaded_with.get(name, value) != value for name, value in now.items())
    if imports.reloadable.keys() & sys.modules.keys() - _modules.keys():
        # The user's program imported them, at a time that we do not know.
        started = psutil.Process().create_time()
        edited |= any(file.stat().st_mtime > started for file in dependencies.files if file.exists())
    if edited:
        _forget(imports.reloadable)
    for file in imports.files:
        _drop_stale_bytecode(file)


def remember(imports: Imports, dependencies: Dependencies, function: object) -> None:
    _modules.update(imports.reloadable)
    _loaded_with.update(_state(dependencies, function))


def _state(dependencies: Dependencies, function: object) -> Mapping[object, object]:
    whole = dependencies.files, dependencies.variables
    return dict([*dependencies.files.items(), *dependencies.variables.items(), (function, whole)])


def _forget(others: Iterable[str] = ()) -> None:
    for name in [*_modules, *others]:
        while name:  # A namespace package has no file, but holds its modules too.
            sys.modules.pop(name, None)
            name = name.rpartition(".")[0]
    _modules.clear()
    _loaded_with.clear()


def _drop_stale_bytecode(file: Path) -> None:
    """Python trusts cached bytecode after an edit that keeps the file's size and its second."""
    with contextlib.suppress(OSError):
        cached = Path(importlib.util.cache_from_source(str(file)))
        if cached.stat().st_mtime_ns <= file.stat().st_mtime_ns:
            cached.unlink()


def _search(folder: Path) -> None:
    """Let imports find the folder's modules, before those of any folder that an earlier function came from."""
    entry = str(folder)
    # After the rest, so that the user's `json.py` or `tasks.py` hides nothing that is installed.
    if entry in _added_to_path or entry not in sys.path:
        _added_to_path.add(entry)
        earlier = [other for other in sys.path if other in _added_to_path and other != entry]
        sys.path[:] = [*(other for other in sys.path if other not in _added_to_path), entry, *earlier]
    importlib.invalidate_caches()
    for name, file in _modules.items():
        top = name.partition(".")[0]
        spec = PathFinder.find_spec(top, [entry])
        is_here = spec and (
            spec.has_location or folder.joinpath(*name.split(".")).with_suffix(".py").exists()
        )
        if is_here and not file.is_relative_to(folder / top) and file != folder / f"{top}.py":
            _forget([top])
            return


def _run_file(path: Path) -> ModuleType:
    name = f"_twoclocks_{hashlib.sha256(bytes(path)).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(path.read_bytes(), module.__file__, "exec"), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
        _modules[name] = path
    return sys.modules[name]
