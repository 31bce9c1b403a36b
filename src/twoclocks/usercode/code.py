"""The setting that names one of the user's functions, and gives its identity."""

import functools
import hashlib
import inspect
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from pydantic import Field, PrivateAttr, model_validator

from twoclocks.errors import BadInput
from twoclocks.scrub import describe_error
from twoclocks.settings import Settings
from twoclocks.usercode.dependencies import Dependencies, dependencies_of
from twoclocks.usercode.files import Watching
from twoclocks.usercode.held import load_held
from twoclocks.usercode.imports import Imports, imported_by_string
from twoclocks.usercode.named import Named, forget_if_edited, remember
from twoclocks.usercode.threads import run_function
from twoclocks.usercode.written import digest_of, noting_writes

# Other harnesses call a scorer as (output, expected), and comparing ours in that way would fail every unit.
_MISTAKEN_FOR = {
    "case": {"output", "expected", "prediction", "pred", "actual", "reference"},
    "output": {"case", "expected", "reference", "target", "gold"},
}
# Each file's digest when a callable first depended on it in this process.
_first_digests: dict[Path, str] = {}


class UserCode(Settings):
    """A function, written as `file.py:function`, `package.module:function`, `{ref: ..., version: ...}` or a callable.

    `ref` may be the callable itself, to give it a version.
    """

    ref: str
    version: str | None = None
    given: Callable[..., Any] | None = Field(default=None, exclude=True, repr=False)

    _function: Callable[..., Any] | None = PrivateAttr(default=None)
    _digest: str | None = PrivateAttr(default=None)
    _module: Named | None = PrivateAttr(default=None)
    _dependencies: Dependencies | None = PrivateAttr(default=None)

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
        if self.given is None:
            self._load_named(root, watching)
        else:
            self._function = self.given
            if not self.version:
                self._describe_given(root, watching)

    def _load_named(self, root: Path, watching: Watching) -> None:
        place, _, name = self.ref.rpartition(":")
        try:
            loaded = Named(place, root, watching)
            function: Any = functools.reduce(getattr, name.split("."), loaded.module)
            if not callable(function):
                raise TypeError(f"{name} is not a function")
        except BadInput:
            raise
        except (Exception, SystemExit) as error:
            raise BadInput(
                f"{self.ref} cannot be loaded: {describe_error(error, 240)}. Correct the name or the code."
            ) from None
        self._function, self._module, self._dependencies = function, loaded, loaded.dependencies
        if file := getattr(loaded.module, "__file__", None):
            file = Path(file).resolve()
            self._digest = _slow_digest(
                ascii([digest_of(file), loaded.dependencies.described(file.parent, root)])
            )
        elif not self.version:
            raise BadInput(f"{self.ref} has no source file to tell its edits by. Give it a `version`.")

    def _describe_given(self, root: Path, watching: Watching) -> None:
        held = load_held(self.given)
        if held.unreadable:
            warnings.warn(
                f"{self.ref} holds a {min(held.unreadable)}, whose state cannot be read, so another process will "
                "call it again. To resume across processes, give it a `version`.",
                stacklevel=1,
            )
        imports = Imports()
        imports.mentions |= held.mentions
        imports.add_modules([*held.imported, *imported_by_string(held.mentions, "")])
        self._dependencies = found = dependencies_of(imports, root, watching, held.folders)
        if imports.modules:
            forget_if_edited(imports, found, held.digest)
            remember(imports, found, held.digest)
        # The callable may have cached a file before its edit, so its answers are not those of a new process.
        first = [_first_digests.setdefault(file, digest) for file, digest in found.files.items()]
        described = found.described(min(held.folders, default=root.resolve()), root)
        self._digest = _slow_digest(ascii([held.digest, described, sorted(first)]))

    @property
    def files(self) -> list[Path]:
        """The user's files that the loaded function depends on."""
        return sorted(self._dependencies.files) if self._dependencies else []

    def check_takes(self, *given: str) -> None:
        """Refuse a function that cannot take these arguments, or would silently take one for another."""
        try:
            signature = inspect.signature(self._function, follow_wrapped=False)  # type: ignore[arg-type]
        except ValueError:  # Some built-in functions have none.
            return
        try:
            names = signature.bind(*given).arguments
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

    async def call(self, *args: Any) -> Any:
        if (function := self._function or self.given) is None:
            raise RuntimeError(f"{self.ref} is not loaded")
        if self._module:
            self._module.check_late_imports()
        if self._dependencies is None:
            return await run_function(function, *args)
        with noting_writes(self._dependencies.covers):
            return await run_function(function, *args)


@functools.lru_cache(maxsize=64)
def _slow_digest(description: str) -> str:
    """Slow on purpose, so that a password that the code holds cannot cheaply be guessed from its identity."""
    return hashlib.pbkdf2_hmac("sha256", description.encode(), b"twoclocks", 100_000).hex()


def _innermost(function: Any) -> Any:
    return inspect.unwrap(function.func if isinstance(function, functools.partial) else function)
