"""The user's own Python functions: how they are named, found, versioned and called."""

import asyncio
import contextvars
import dis
import hashlib
import importlib
import inspect
import re
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import is_dataclass
from enum import Enum
from functools import partial, reduce
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, Self, TypeVar

from pydantic import BaseModel, Field, PrivateAttr, model_validator

from twoclocks.errors import BadInput
from twoclocks.scrub import describe_error
from twoclocks.settings import Settings

T = TypeVar("T")

# What each callable held when it was first loaded, so that a counter or a cache in it buys no answer again.
# The object is kept so that its id is not reused.
_first_seen: dict[int, tuple[Any, str]] = {}

# Other harnesses call a scorer as (output, expected), and comparing ours in that way would fail every unit.
_MISTAKEN_FOR = {
    "case": {"output", "expected", "prediction", "pred", "actual", "reference"},
    "output": {"case", "expected", "reference", "target", "gold"},
}


async def on_own_thread(function: Callable[..., T], *args: Any) -> T:
    """A daemon thread, so that a call that never returns holds up neither a shared pool nor the exit."""
    future: Future[T] = Future()

    def run() -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(_ordinary(error))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(future)


def _ordinary(error: BaseException) -> Exception:
    """asyncio takes SystemExit as an order to stop, and cannot carry StopIteration."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    return RuntimeError(f"the function raised {error!r}")


class UserCode(Settings):
    """Written as `file.py:function`, `package.module:function`, `{ref: ..., version: ...}` or a callable.

    `ref` may be the callable itself, to give it a version.
    """

    ref: str
    version: str | None = None
    given: Callable[..., Any] | None = Field(default=None, exclude=True, repr=False)

    _function: Callable[..., Any] | None = PrivateAttr(default=None)
    _digest: str | None = PrivateAttr(default=None)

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

    def load(self, root: Path) -> None:
        """Import the function. A file, and a module that is not installed, are under `root`."""
        if self.given is not None:
            self._function = self.given
            self._digest = None if self.version else _callable_digest(self.given)
            return
        place, _, name = self.ref.rpartition(":")
        try:
            module = _run_file(root / place) if place.endswith(".py") else _import(place, root)
            function: Any = reduce(getattr, name.split("."), module)
            if not callable(function):
                raise TypeError(f"{name} is not a function")
        except (Exception, SystemExit) as error:
            raise BadInput(
                f"{self.ref} cannot be loaded: {describe_error(error, 240)}. Correct the name or the code."
            ) from None
        # A package may only re-export the function, so the file that defines it counts too.
        files = dict.fromkeys(filter(None, [getattr(module, "__file__", None), _file_of(function)]))
        if not files and not self.version:
            raise BadInput(f"{self.ref} has no source file to tell its edits by. Give it a `version`.")
        self._function = function
        self._digest = _digest(*(Path(file).read_bytes() for file in files))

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
        direct = inspect.iscoroutinefunction(function)
        result = function(*args) if direct else await on_own_thread(function, *args)
        try:
            return await result if inspect.isawaitable(result) else result
        except SystemExit as error:
            raise _ordinary(error) from None
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise _ordinary(error) from None  # It is the function's own, not an order to stop.


def _digest(*sources: bytes) -> str:
    """Git may check a file out with either line ending."""
    return hashlib.sha256(b"\0".join(sources).replace(b"\r\n", b"\n")).hexdigest()


def _innermost(function: Any) -> Any:
    return inspect.unwrap(function.func if isinstance(function, partial) else function)


def _file_of(function: Any) -> str | None:
    file = getattr(getattr(_innermost(function), "__code__", None), "co_filename", None)
    return file if file and Path(file).is_file() else None


def _callable_digest(function: Any) -> str:
    """The code that is loaded, its file if it has one, and the values bound to it.

    Two lambdas in one file, two closures of one factory or two instances must not share their answers.
    """
    inner = _innermost(function)
    owner = inner.__self__ if inspect.ismethod(inner) else inner
    code = getattr(inner, "__func__", inner) if inspect.isroutine(inner) else type(inner).__call__
    bound: list[Any] = [getattr(owner, "__dict__", None)]
    used: dict[str, Any] = {}
    if inspect.isfunction(code):
        bound += [inspect.getclosurevars(code).nonlocals, code.__defaults__, code.__kwdefaults__]
        _add_globals(code.__code__, code.__globals__, used)
    arguments = [function.args, function.keywords] if isinstance(function, partial) else []
    file = _file_of(code)
    described = _stable([code, arguments, _as_first_seen(owner, bound), used])
    return _digest(Path(file).read_bytes() if file else b"", described.encode())


def _as_first_seen(owner: Any, state: Any) -> str:
    """What a function's own calls add to a counter or a cache must not make it another function."""
    if id(owner) not in _first_seen:
        _first_seen[id(owner)] = owner, _digest(_stable(state).encode())
    return _first_seen[id(owner)][1]


def _add_globals(code: CodeType, namespace: dict[str, Any], used: dict[str, Any]) -> None:
    """The globals that the code reads, and those of the functions beside it. A notebook has no file to hash."""
    names = [
        (step.opname, step.argval) for step in dis.get_instructions(code) if step.opname.endswith("_GLOBAL")
    ]
    for operation, name in names:
        if (
            operation == "LOAD_GLOBAL"
            and name in namespace.keys() - used
            and ("STORE_GLOBAL", name) not in names
        ):
            used[name] = _as_first_seen(value := namespace[name], value)
            if inspect.isfunction(value) and value.__globals__ is namespace:
                _add_globals(value.__code__, namespace, used)
    for inner in filter(inspect.iscode, code.co_consts):
        _add_globals(inner, namespace, used)


def _stable(value: Any, inside: tuple[int, ...] = ()) -> str:
    """Like repr, with no address and no hash order. An object such as a client counts by its type."""
    if isinstance(value, str | bytes | int | float | Enum | Path | None):
        return ascii(value)
    if id(value) in inside:
        return "..."
    inside = (*inside, id(value))
    if inspect.iscode(code := getattr(value, "__code__", None) if inspect.isfunction(value) else value):
        value = [code.co_code, code.co_names, *code.co_consts]
    elif is_dataclass(value) or isinstance(value, BaseModel):
        value = getattr(value, "__dict__", value)
    if not isinstance(value, list | tuple | dict | set | frozenset):
        return type(value).__name__
    items = [_stable(item, inside) for item in (value.items() if isinstance(value, dict) else value)]
    return f"[{','.join(sorted(items) if isinstance(value, set | frozenset) else items)}]"


def _import(name: str, folder: Path) -> ModuleType:
    _search(folder)
    return importlib.import_module(name)


def _search(folder: Path) -> None:
    # Last, so that the user's `json.py` or `tasks.py` hides nothing that is installed.
    if (entry := str(folder.resolve())) not in sys.path:
        sys.path.append(entry)
    importlib.invalidate_caches()


def _run_file(path: Path) -> ModuleType:
    """Run each content of a file once, from its source: cached bytecode can miss a quick edit."""
    source = path.read_bytes()
    name = f"_twoclocks_{_digest(bytes(path.resolve()), source)[:16]}"
    if name not in sys.modules:
        _search(path.parent)
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path.resolve())
        try:
            exec(compile(source, module.__file__, "exec"), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
