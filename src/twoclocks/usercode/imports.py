"""The user's own modules that some code imports, found from its source without running any of it."""

import ast
import contextlib
import functools
import importlib.util
import os
import re
import sys
import sysconfig
import warnings
from importlib.machinery import PathFinder
from pathlib import Path

WORD = re.compile(r"(?<![\w./-])[\w./-]+\.(?:parquet|arrow|csv|duckdb|faiss|index|h5|onnx|gguf)\b|\w+")
"""A word, or the name of a data file that a compiled library may open where Python does not see it."""

_NOT_THE_USERS = [
    Path(__file__).resolve().parents[1],
    *(Path(sysconfig.get_path(kind)).resolve() for kind in ("stdlib", "platstdlib", "purelib", "platlib")),
]


@functools.cache
def real_path(file: str) -> str:
    return os.path.realpath(file)


@functools.cache
def is_installed(file: str | Path) -> bool:
    """Whether a file is Python's, ours or an installed package's. An editable package is the user's."""
    path = Path(file).resolve()
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_packages or str(file).startswith("<frozen") or any(map(path.is_relative_to, _NOT_THE_USERS))


def loaded_modules() -> dict[str, str]:
    """The source file of each of the user's modules that this process has imported."""
    files = {
        name: getattr(module, "__dict__", {}).get("__file__") for name, module in sys.modules.copy().items()
    }
    return {
        n: real_path(file)
        for n, file in files.items()
        if str(file).endswith(".py") and not is_installed(file)
    }


class Imports:
    """A growing set of modules, each with all that it imports, at its top or inside a function.

    `modules` has their files by name. `late` holds the names that are imported inside a function, and `words`
    the words of their code and strings. `own_package` is followed even if it is installed.
    """

    def __init__(self, own_package: str = "") -> None:
        self.modules: dict[str, str] = {}
        self.files: set[str] = set()
        self.late: set[str] = set()
        self.words: set[str] = set()
        self._own_package = own_package

    def add_file(self, file: str, package: str = "") -> None:
        if file in self.files:
            return
        self.files.add(file)
        tree = ast.Module([], [])
        with contextlib.suppress(OSError, SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            tree = ast.parse(Path(file).read_bytes())
        for node in ast.walk(tree):
            for _, value in ast.iter_fields(node):
                self.words.update(WORD.findall(value) if isinstance(value, str) else ())
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                self.late.update(_imported_in(node, package))
        for name in _imported_in(tree, package):
            self.add_module(name)

    def add_module(self, dotted: str) -> None:
        """Add each package on the way to the module too."""
        name, folders = "", list[str]()
        for part in dotted.split("."):
            spec = None
            with contextlib.suppress(ImportError, ValueError):
                spec = PathFinder.find_spec(part, folders) if name else importlib.util.find_spec(part)
            if spec is None or part == "__main__":
                return
            name = f"{name}.{part}".lstrip(".")
            # Python works out a namespace package's folders from its imported parent, which we may not have.
            inside = spec.submodule_search_locations
            folders = (
                [] if inside is None else [os.path.join(above, part) for above in folders] or list(inside)
            )
            if spec.has_location and spec.origin:
                if is_installed(spec.origin) and name.partition(".")[0] != self._own_package:
                    return
                self.modules[name] = real_path(spec.origin)
                self.add_file(self.modules[name], name if folders else name.rpartition(".")[0])

    def check_late(self) -> None:
        """Python has one module of each name, so another folder's may have taken the place of this one's."""
        for name in {*self.late, *(name.partition(".")[0] for name in self.late)} & self.modules.keys():
            spec = importlib.util.find_spec(name) if name in sys.modules or "." not in name else None
            if spec and spec.origin and real_path(spec.origin) != self.modules[name]:
                raise ImportError(
                    f"`import {name}` inside a function would give {spec.origin}, which another function uses. "
                    "Import it at the top of the file, or rename one of the two."
                )


def _imported_in(tree: ast.AST, package: str) -> list[str]:
    """The full names in import statements. `from a import b` gives `a.b`, which may be no module."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = absolute_name("." * node.level + (node.module or ""), package)
            names += [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return names


def absolute_name(name: str, package: str) -> str:
    with contextlib.suppress(ImportError):
        return importlib.util.resolve_name(name, package)
    return name.lstrip(".")
