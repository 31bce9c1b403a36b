"""A callable that was passed from Python, known by the code and the values that are in memory."""

import asyncio
import collections
import contextlib
import contextvars
import copyreg
import dis
import functools
import gc
import hashlib
import inspect
import io
import logging
import os
import pickle
import socket
import ssl
import sys
import threading
import warnings
import weakref
from collections.abc import Iterator
from concurrent.futures import Executor
from pathlib import PurePath
from types import CodeType, FunctionType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any

from twoclocks.masking import mask
from twoclocks.usercode import observe
from twoclocks.usercode.imports import WORD, absolute_name, is_installed, real_path

MAX_WORDS = 50_000

# These carry out the work and hold no setting that decides an answer, so their type is all that counts.
_PLUMBING = (
    type(threading.Lock()),
    type(threading.RLock()),
    threading.local,
    threading.Thread,
    Executor,
    asyncio.AbstractEventLoop,
    contextvars.ContextVar,
    logging.Logger,
    logging.Handler,
    socket.socket,
    ssl.SSLContext,
    weakref.ref,
    type(os.environ),
)
# Their objects save all that matters of themselves, and their attributes are full of caches.
_DATA_LIBRARIES = {"numpy", "pandas", "polars", "pyarrow", "scipy"}
_CLASS_SETTINGS = ("__doc__", "__annotations__", "__pydantic_fields__")
_THIS_PROCESS = os.urandom(16).hex()

_recent: collections.deque[Any] = collections.deque(maxlen=16)
_as_loaded: list[list[tuple[Any, str]]] = []
# For each state that a sweep left a callable in: the digest from before the sweep, the number of edits until
# then, and the objects of that state, which are kept so that their ids are not reused.
_before_own_changes: dict[tuple[str, frozenset[int]], tuple[str, int, object]] = {}
_unreadable: dict[int, object] = {}


class Held:
    """A digest of a callable's code and of every value that it can reach, private and slotted ones too.

    `files` hold its code, `words` may name variables, and `imported` names what it may import when it is called.
    `unreadable` names the kinds of object whose state cannot be seen. Each equals only itself.
    """

    def __init__(self, function: Any) -> None:
        self.words: set[str] = set()
        self.imported: set[str] = set()
        self.files: set[str] = set()
        self.unreadable: set[str] = set()
        self._hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}
        self.instances: dict[int, Any] = {}
        self._used_names: set[str] = set()
        self._modules: dict[ModuleType, set[str]] = {}
        self._add_all(function)
        self._add_module_attributes()
        self.words |= self._used_names

    @property
    def state(self) -> tuple[str, frozenset[int]]:
        return self._hash.hexdigest(), frozenset(self.instances)

    @property
    def digest(self) -> str:
        """The digest, without what the callable's own calls have added to a counter or a cache."""
        return self.state[0] if self.may_be_stale else _before_own_changes.get(self.state, self.state)[0]

    @property
    def may_be_stale(self) -> bool:
        """Whether a file has been edited since the callable's calls stored something, such as that file."""
        return self.state in _before_own_changes and _before_own_changes[self.state][1] < len(observe.edits)

    def _add_all(self, value: Any) -> None:
        waiting = [value]
        while waiting:
            value = waiting.pop()
            if (text := self._plain(value)) is None:
                if id(value) in self._seen:
                    text = f"again {self._seen[id(value)][0]}"
                else:
                    if not isinstance(value, tuple | frozenset | CodeType):  # Python shares these at will.
                        self._seen[id(value)] = len(self._seen), value
                    parts = self._parts(value)
                    text = f"{type(value).__name__} {len(parts)}"
                    waiting += reversed(parts)
            self._hash.update(f"{len(text)}:{text}".encode(errors="backslashreplace"))

    def _plain(self, value: Any) -> str | None:
        """The text of a value that has no parts."""
        kind = type(value)
        if kind in (str, _Label) or issubclass(kind, PurePath):
            text = str(value) if isinstance(value, _Label) else f"{kind.__name__} {mask(str(value))}"
            self.words.update(WORD.findall(text[:300]) if len(self.words) < MAX_WORDS else ())
            return text
        if kind is bytes and value.isascii():  # Such as a header.
            return f"bytes {mask(value.decode())}"
        if kind in (bytes, bytearray, pickle.PickleBuffer):
            return hashlib.sha256(value.raw() if kind is pickle.PickleBuffer else value).hexdigest()
        if kind is int:
            return hex(value)
        return repr(value) if value is None or kind in (bool, float, complex) else None

    def _parts(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind in (list, dict, set, tuple, frozenset, MappingProxyType):
            return self._items(value)
        if kind is FunctionType:
            return self._of_function(value)
        if kind is CodeType:
            return [value.co_code, _Label((value.co_names, value.co_varnames)), *value.co_consts]
        if issubclass(kind, ModuleType):
            if _is_users_module(value):
                self._modules.setdefault(value, set())
            return [_Label(value.__name__)]
        if issubclass(kind, type):
            return self._of_class(value)
        if kind is functools._lru_cache_wrapper:  # Only the garbage collector can see its entries.
            self._keep([value])
            return gc.get_referents(value)
        if kind is property:
            return [value.fget]
        if kind in (staticmethod, classmethod):
            return [value.__func__]
        if inspect.ismethod(value):
            return [value.__func__, value.__self__]
        if issubclass(kind, _PLUMBING) or kind is object or kind.__name__ == "_lru_list_elem":
            return []
        if issubclass(kind, io.IOBase) and hasattr(value, "name"):
            return [] if value.closed or value.writable() else [value.name]
        return self._of_instance(value)

    def _items(self, value: Any) -> list[Any]:
        if isinstance(value, set | frozenset):
            return sorted(value, key=lambda item: self._plain(item) or Held(item).state[0])
        if isinstance(value, dict | MappingProxyType):
            return [part for pair in list(value.items()) for part in pair]
        return list(value)

    def _of_function(self, function: FunctionType) -> list[Any]:
        """A library's function counts by its name, and by what it wraps."""
        cells = []
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                cells.append(cell.cell_contents)
        self._keep(cells)
        code = function.__code__
        if is_installed(code.co_filename):
            return [_Label(f"{function.__module__}.{function.__qualname__}"), *cells]
        self.files.add(real_path(code.co_filename))
        parts = [code, cells, function.__defaults__, function.__kwdefaults__, vars(function)]
        namespace = function.__globals__
        for inner in _with_inner_code(code):
            self._used_names.update(inner.co_names)
            steps = list(dis.get_instructions(inner))
            for at, step in enumerate(steps):
                if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in namespace:
                    parts += [_Label(step.argval), namespace[step.argval]]
                    self._keep(parts[-1:])
                elif step.opname == "IMPORT_NAME":
                    level, names = [s.argval for s in steps[:at] if s.opname != "EXTENDED_ARG"][-2:]
                    module = absolute_name("." * level + step.argval, namespace.get("__package__") or "")
                    for name in [module, *(f"{module}.{name}" for name in names or ())]:
                        if _is_users_module(loaded := sys.modules.get(name)) and not _was_observed(loaded):
                            parts.append(loaded)
                        else:
                            self.imported.add(name)
        return parts

    def _keep(self, values: list[Any]) -> None:
        """Note which objects these are, to tell them from equal ones that never met a sweep."""
        for value in values:
            if type(value) in (list, dict, set) or type(value).__module__ != "builtins":
                self.instances[id(value)] = value

    def _of_class(self, kind: type) -> list[Any]:
        module = sys.modules.get(kind.__module__)
        if module is not None and kind.__module__ != "__main__" and not _is_users_module(module):
            return [_Label(f"{kind.__module__}.{kind.__qualname__}")]
        own = {
            name: value
            for name, value in vars(kind).items()
            if name in _CLASS_SETTINGS
            or type(value) is FunctionType
            or not (name.startswith(("__", "_abc_")) or inspect.ismemberdescriptor(value))
        }
        return [_Label(kind.__qualname__), kind.__bases__, own]

    def _of_instance(self, value: Any) -> list[Any]:
        """Its attributes, and what pickle would save, which is how objects written in C show their state."""
        kind, attributes = type(value), _attributes(value)
        if _is_users_module(sys.modules.get(kind.__module__)):
            self._keep([value])
        saved: Any = None
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            reduce = copyreg.dispatch_table.get(kind)
            saved = reduce(value) if reduce else value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        if isinstance(saved, tuple):
            rebuilt_from, state, items = saved[1], saved[2:3], saved[3:5]
            saved = [rebuilt_from, state, *(list(some) for some in items if some is not None)]
        if saved is None and attributes is None:
            self.unreadable.add(kind.__name__)
            saved = _Label(f"{_THIS_PROCESS} {id(_unreadable.setdefault(id(value), value))}")
        is_data = saved is not None and kind.__module__.partition(".")[0] in _DATA_LIBRARIES
        return [kind, None if is_data else attributes, saved]

    def _add_module_attributes(self) -> None:
        """Of a module of the user's, add what the code refers to by name. That may bring in more code."""
        while wanted := [
            (module, name)
            for module, added in self._modules.items()
            for name in sorted(vars(module))
            if name not in added and self._is_used(name)
        ]:
            for module, name in wanted:
                self._modules[module].add(name)
                self._keep([vars(module)[name]])
                self._add_all((_Label(name), vars(module)[name]))

    def _is_used(self, name: str) -> bool:
        return name in self._used_names or ("getattr" in self._used_names and not name.startswith("__"))


class _Label(str):
    """A name, which counts in the digest as it is."""


def _with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _with_inner_code(inner)


def _is_users_module(module: ModuleType | None) -> bool:
    names = vars(module) if module else {}
    place = names.get("__file__") or next(iter(names.get("__path__") or ()), None)
    return bool(place and not is_installed(place)) or names.get("__name__") == "__main__"


def _was_observed(module: ModuleType | None) -> bool:
    return real_path(getattr(module, "__file__", None) or "") in observe.imported


def _attributes(value: Any) -> dict[str, Any] | None:
    """What is in the object's `__dict__` and slots, or None if it has neither."""
    found = None
    with contextlib.suppress(AttributeError):
        found = dict(object.__getattribute__(value, "__dict__"))
    for kind in (kind for kind in type(value).__mro__ if "__slots__" in vars(kind)):
        found = found or {}
        for name, slot in vars(kind).items():
            if isinstance(slot, MemberDescriptorType):
                with contextlib.suppress(AttributeError):
                    found[name] = slot.__get__(value)
    return found


def load_held(function: Any) -> Held:
    """Describe a callable that a sweep is about to call."""
    held = Held(function)
    if not any(function is other for other in _recent):
        _recent.append(function)
    for loaded in _as_loaded:
        loaded.append((function, held.digest))
    return held


@contextlib.contextmanager
def ignoring_own_changes() -> Iterator[None]:
    """Around a sweep: what its calls add to a counter or a cache makes no callable another.

    A change that the user makes between sweeps does. Callables of recent sweeps may share those objects.
    """
    edits = observe.count_edits()
    loaded = [(function, Held(function).digest) for function in _recent]
    _as_loaded.append(loaded)
    try:
        yield
    finally:
        _as_loaded[:] = [other for other in _as_loaded if other is not loaded]
        for function, before in {id(function): (function, digest) for function, digest in loaded}.values():
            if (after := Held(function)).state[0] != before:
                _before_own_changes[after.state] = before, edits, after.instances
