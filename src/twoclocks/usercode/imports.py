"""The user's own modules that some code imports, found from its source without running any of it."""

import ast
import contextlib
import functools
import importlib.util
import os
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path

from twoclocks.usercode.mentions import Mentions, mentions_in, nodes_of

_NOT_THE_USERS = [
    Path(__file__).resolve().parents[1],
    *(Path(sysconfig.get_path(kind)).resolve() for kind in ("stdlib", "platstdlib", "purelib", "platlib")),
]


@functools.cache
def is_installed(file: str | Path) -> bool:
    """Whether a file is Python's, ours or an installed package's. An editable package is the user's."""
    path = Path(file).resolve()
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_packages or str(file).startswith("<frozen") or any(map(path.is_relative_to, _NOT_THE_USERS))


class Imports:
    """A growing set of modules, each with all that it imports, at its top or inside a function.

    `modules` has their files by name. `late` holds the names that are imported inside a function.
    """

    def __init__(self, own_package: str = "") -> None:
        """`own_package` is followed even if it is installed."""
        self.modules: dict[str, Path] = {}
        self.files: set[Path] = set()
        self.late: set[str] = set()
        self.mentions = Mentions()
        self._own_package = own_package
        self._tried: set[tuple[str, Path | None]] = set()
        self._waiting: list[tuple[Path, str]] = []

    @property
    def reloadable(self) -> dict[str, Path]:
        """Installed packages and compiled modules may not survive a second import."""
        return {
            n: file for n, file in self.modules.items() if file.suffix == ".py" and not is_installed(file)
        }

    def add_file(self, file: Path) -> None:
        self._waiting.append((file.resolve(), ""))
        self._follow()

    def add_modules(self, names: Iterable[str]) -> None:
        for name in names:
            self._find(name, None)
        self._follow()

    def _follow(self) -> None:
        while self._waiting:
            file, package = self._waiting.pop()
            if file in self.files:
                continue
            self.files.add(file)
            nodes = (file.suffix == ".py" and nodes_of(file.read_bytes())) or []
            self.mentions |= (mentions := mentions_in(nodes))
            for name in [*imported_by(nodes, package), *imported_by_string(mentions, package)]:
                self._find(name, file.parent)
            for function in (n for n in nodes if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)):
                self.late.update(imported_by(ast.walk(function), package))

    def _find(self, dotted: str, importers_folder: Path | None) -> None:
        """Note each package on the way to the module. A last part of `*` stands for every module in it."""
        if (dotted, importers_folder) in self._tried:
            return
        self._tried.add((dotted, importers_folder))
        name, folders = "", list[str]()
        for part in dotted.split("."):
            if part == "*":
                for file in (file for folder in folders for file in Path(folder).glob("*.py")):
                    self._find(f"{name}.{file.stem}", importers_folder)
                return
            spec = None
            with contextlib.suppress(ImportError, ValueError):
                spec = PathFinder.find_spec(part, folders) if name else importlib.util.find_spec(part)
            if spec is None and not name and importers_folder:  # The code may add it to sys.path as it runs.
                spec = PathFinder.find_spec(part, [str(importers_folder)])
            if spec is None or part == "__main__":
                return
            name = f"{name}.{part}".lstrip(".")
            folders = _package_folders(spec.submodule_search_locations, part, folders)
            if spec.has_location and spec.origin:
                foreign = is_installed(spec.origin) and name.partition(".")[0] != self._own_package
                if foreign or not os.path.isfile(spec.origin):
                    return
                self.modules[name] = file = Path(spec.origin).resolve()
                self._waiting.append((file, name if folders else name.rpartition(".")[0]))


def _package_folders(locations: Iterable[str] | None, part: str, parents: list[str]) -> list[str]:
    """Python works out a namespace package's folders from its imported parent, which we may not have."""
    if locations is not None and parents:
        return [os.path.join(parent, part) for parent in parents]
    return list(locations or ())


def imported_by(nodes: Iterable[ast.AST], package: str) -> Iterator[str]:
    """The full names in import statements. `from a import b` gives `a.b`, which may be no module."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = absolute_name("." * node.level + (node.module or ""), package)
            yield from [module, *(f"{module}.{alias.name}" for alias in node.names)]


def imported_by_string(mentions: Mentions, package: str) -> list[str]:
    """The names that code may give to `import_module`."""
    if not mentions.names & {"import_module", "__import__"}:
        return []
    spelt = (word.partition(":")[0] for word in mentions.words | mentions.templates)
    return [
        absolute_name(word, package) for word in spelt if word.strip(".*").replace(".", "").isidentifier()
    ]


def absolute_name(name: str, package: str) -> str:
    try:
        return importlib.util.resolve_name(name, package)
    except ImportError:
        return name.lstrip(".")
