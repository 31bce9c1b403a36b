"""The setting that names one of the user's functions, and gives its identity."""

import functools
import glob
import hashlib
import inspect
import os
import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from twoclocks.errors import BadInput
from twoclocks.ledger.store import Store
from twoclocks.masking import remember_dotenv
from twoclocks.scrub import describe_error
from twoclocks.settings import Settings
from twoclocks.usercode import observe
from twoclocks.usercode.digests import counted_digest, digest_of, variables
from twoclocks.usercode.held import load_held
from twoclocks.usercode.imports import Imports
from twoclocks.usercode.named import forget_if_changed, load_module
from twoclocks.usercode.reads import Reads
from twoclocks.usercode.threads import run_function

# Other harnesses call a scorer as (output, expected), and comparing ours in that way would fail every unit.
_MISTAKEN_FOR = {
    "case": {"output", "expected", "prediction", "pred", "actual", "reference"},
    "output": {"case", "expected", "reference", "target", "gold"},
}

Globs = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]
"""The `watch` setting: one glob or a list, from the sweep's folder."""


@dataclass(frozen=True)
class Watching:
    """Where to look for edits: the `watch` globs, less the sweep's `case_file`, and the `ledger` of reads."""

    globs: tuple[str, ...] = ()
    case_file: str = ""
    ledger: Store | None = None

    def digests(self, root: Path) -> dict[str, str | None]:
        """Each watched file's digest. One that is named in full counts even where the app itself changes it."""
        found = {}
        for pattern in self.globs:
            full = os.path.join(glob.escape(str(root)), os.path.expanduser(pattern))
            if not (matches := list(filter(os.path.exists, glob.glob(full, recursive=True)))):
                raise BadInput(f"`watch`: nothing matches {pattern!r} in {root}. Correct or remove it.")
            for path in map(os.path.normpath, matches + glob.glob(f"{full}/**", recursive=True)):
                if not glob.has_magic(pattern) and path == os.path.normpath(matches[0]):
                    found[path] = digest_of(path)
                elif Path(path).name != Path(self.case_file).name and not path.endswith((".log", ".pyc")):
                    found[path] = counted_digest(path)
        return {path: digest for path, digest in found.items() if digest}


class UserCode(Settings):
    """A function, written as `file.py:function`, `package.module:function`, `{ref: ..., version: ...}` or a callable.

    `ref` may be the callable itself, to give it a version.
    """

    ref: str
    version: str | None = None
    given: Callable[..., Any] | None = Field(default=None, exclude=True, repr=False)

    _function: Callable[..., Any] | None = PrivateAttr(default=None)
    _digest: str | None = PrivateAttr(default=None)
    _imports: Imports = PrivateAttr(default_factory=Imports)
    _watched: dict[str, str | None] = PrivateAttr(default_factory=dict)
    _code_files: set[str] = PrivateAttr(default_factory=set)
    _reads: Reads | None = PrivateAttr(default=None)

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, given: Any) -> Any:
        if isinstance(given, str) or callable(given):
            given = {"ref": given}
        if isinstance(given, dict) and callable(function := given.get("ref")):
            named = _innermost(function)
            name = getattr(named, "__qualname__", type(named).__qualname__)
            return {**given, "ref": f"{getattr(named, '__module__', None)}:{name}", "given": function}
        return given

    @model_validator(mode="after")
    def _named(self) -> Self:
        if self.given is None and not re.fullmatch(r"(.+\.py|\w[\w.]*):[\w.]+", self.ref):
            raise ValueError("name a function as file.py:function or package.module:function")
        return self

    def load(self, root: Path, watching: Watching | None = None) -> None:
        """Import the function. A file, and a module that is not installed, are under `root`."""
        watching = Watching() if watching is None or self.version else watching
        root = root.resolve()
        observe.sweep_folders.update([str(root), os.getcwd()])
        observe.ledgers.update([watching.ledger.address] if watching.ledger else [])
        for folder in (root, Path.cwd(), (root / self.ref).parent):
            remember_dotenv(str(folder / ".env"))
        self._watched = watching.digests(root)
        if self.given is None:
            folder, code = self._load_named(root)
        else:
            self._function, folder = self.given, root
            code = None if self.version else self._describe_given()
        if not self.version:
            self._digest = self._with_what_it_reads(code, folder, watching)

    def _with_what_it_reads(self, code: object, folder: Path, watching: Watching) -> str:
        """The digest of the code, its modules, variables and watched files, and of the edits to what it reads."""
        modules = sorted((name, observe.look_at(file)) for name, file in self._imports.modules.items())
        watched = [(os.path.basename(file), digest) for file, digest in sorted(self._watched.items())]
        known = _slow_digest(ascii([code, modules, watched, sorted(variables(self._imports.words).items())]))
        for word in self._imports.words:
            if "." in word and os.path.basename(word) != os.path.basename(watching.case_file):
                places = [word, os.path.normpath(folder / word)]
                observe.read_by[self.ref].update(filter(os.path.isfile, places))
        self._reads = Reads(watching.ledger, known, {self.ref, *self._code_files}, self._imports, folder)
        # A callable may hold what a file said before its edit, so its answers are not those of a new process.
        paths = self._reads.paths() if self.given else ()
        earlier = [digest for path, digest in observe.edits if path in paths and not path.endswith(".py")]
        return _slow_digest(ascii([known, sorted(self._reads.edited.items()), earlier]))

    def _load_named(self, root: Path) -> tuple[Path, object]:
        """Gives the code's folder, and what stands for the code."""
        place, _, name = self.ref.rpartition(":")
        try:
            module, self._imports = load_module(place, root, self._watched)
            self._function = functools.reduce(getattr, name.split("."), module)  # type: ignore[assignment]
            if not callable(self._function):
                raise TypeError(f"{name} is not a function")
        except (Exception, SystemExit) as error:
            raise BadInput(
                f"{self.ref} cannot be loaded: {describe_error(error, 240)}. Correct the name or the code."
            ) from None
        if not (file := getattr(module, "__file__", None) or "") and not self.version:
            raise BadInput(f"{self.ref} has no source file to tell its edits by. Give it a `version`.")
        self._code_files = {place}
        return Path(file).resolve().parent, [name, digest_of(file)]

    def _describe_given(self) -> str:
        forget_if_changed({"edits": observe.count_edits()})
        held = load_held(self.given)
        if held.unreadable:
            warnings.warn(
                f"{self.ref} holds a {min(held.unreadable)}, whose state cannot be read, so another process will "
                "call it again. To resume across processes, give it a `version`.",
                stacklevel=1,
            )
        if held.may_be_stale:
            warnings.warn(
                f"{observe.edits[-1][0]} was edited, but {self.ref} still holds what its earlier calls stored. "
                "If that is a cache of the file, clear it or make the callable anew.",
                stacklevel=1,
            )
        self._imports = Imports()
        self._imports.words, self._imports.late = held.words, held.imported
        for name in sorted(held.imported):
            self._imports.add_module(name)
        self._code_files = held.files
        return held.digest

    @property
    def files(self) -> list[Path]:
        """The user's files that the loaded function is known to depend on."""
        paths = [*self._watched, *(self._reads.paths() if self._reads else self._imports.files)]
        return sorted(Path(path).resolve() for path in paths if os.path.isfile(path))

    def parameters(self) -> list[str]:
        """The names of the loaded function's parameters."""
        try:
            return list(inspect.signature(self._function).parameters)  # type: ignore[arg-type]
        except ValueError:
            return []

    def check_takes(self, *given: str, named: Iterable[str] = ()) -> None:
        """Refuse a function that cannot take these arguments, or would silently take one for another."""
        try:
            signature = inspect.signature(self._function, follow_wrapped=False)  # type: ignore[arg-type]
        except ValueError:  # Some built-in functions have none.
            return
        try:
            names = signature.bind(*given, **dict.fromkeys(named)).arguments
            mistaken = any(name in _MISTAKEN_FOR.get(str(value), ()) for name, value in names.items())
        except TypeError:
            mistaken = True
        if mistaken:
            raise BadInput(
                f"{self.ref} takes ({', '.join(signature.parameters)}), but is called with "
                f"({', '.join(given)}). Change its parameters to those."
            )

    def identity(self) -> dict[str, Any]:
        """What a key covers. It is the same on every machine. Call `load` first."""
        name = self.ref.rpartition(":")[2]
        if self.version:
            return {"function": name, "version": self.version}
        if self._digest is None:
            raise RuntimeError(f"{self.ref} is not loaded")
        return {"function": name, "source": self._digest}

    async def call(self, *args: Any, **named: Any) -> Any:
        if (function := self._function or self.given) is None:
            raise RuntimeError(f"{self.ref} is not loaded")
        self._imports.check_late()
        try:
            with observe.observing(self.ref):
                return await run_function(functools.partial(function, **named) if named else function, *args)
        finally:
            if self._reads:
                await self._reads.record()


@functools.lru_cache(maxsize=64)
def _slow_digest(description: str) -> str:
    """Slow on purpose, so that a password that the code holds cannot cheaply be guessed from its identity."""
    return hashlib.pbkdf2_hmac("sha256", description.encode(), b"twoclocks", 100_000).hex()


def _innermost(function: Any) -> Any:
    return inspect.unwrap(function.func if isinstance(function, functools.partial) else function)
