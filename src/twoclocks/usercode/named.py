"""Loading a function that is named by its file or module, so that what runs is what the files say now."""

import hashlib
import importlib
import sys
from collections.abc import Iterable
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from twoclocks.usercode import observe
from twoclocks.usercode.digests import variables
from twoclocks.usercode.imports import Imports, loaded_modules
from twoclocks.usercode.left_open import save_at_exit

FILE_MODULE = "_twoclocks_"

# What the modules in memory were loaded with: the number of edits, and each function's variables and `watch`.
_loaded_with: dict[object, object] = {}
_added_to_path: set[str] = set()


def load_module(place: str, root: Path, watched: object) -> tuple[ModuleType, Imports]:
    """Import `file.py` or `package.module`, which is under `root` unless it is installed."""
    file = (root / place).resolve() if place.endswith(".py") else None
    _search(file.parent if file else root.resolve())
    imports = _scan(place, file)
    forget_if_changed({"edits": observe.count_edits(), file or place: (variables(imports.words), watched)})
    # Nobody saw what these read when the user's own program imported them.
    unseen = {name for name, source in loaded_modules().items() if source in imports.files - observe.imported}
    _forget(unseen & imports.modules.keys())
    save_at_exit()
    with observe.observing(place):
        module = _run_file(file) if file else importlib.import_module(place)
    imports = _scan(place, file)  # The module may have changed sys.path and the environment.
    _loaded_with[file or place] = variables(imports.words), watched
    return module, imports


def own_search_path() -> list[str]:
    """`sys.path` without the folders that were added for other functions."""
    return [str(entry) for entry in sys.path if entry not in _added_to_path]


def _scan(place: str, file: Path | None) -> Imports:
    package = place.partition(".")[0]
    imports = Imports("" if file or package in (*sys.stdlib_module_names, "twoclocks") else package)
    if file:
        imports.add_file(str(file))
    else:
        imports.add_module(place)
    return imports


def forget_if_changed(now: dict[object, object]) -> None:
    """After any edit, drop all the modules: one that is unchanged may hold names from one that is not."""
    if any(_loaded_with.get(name, value) != value for name, value in now.items()):
        _forget_all()
    _loaded_with.update(now)


def _forget_all() -> None:
    _forget(
        name for name, file in loaded_modules().items() if file in observe.imported and name != "__main__"
    )
    observe.imported.clear()


def _forget(names: Iterable[str]) -> None:
    for name in names:
        while name:  # A namespace package has no file, but holds its modules too.
            sys.modules.pop(name, None)
            name = name.rpartition(".")[0]


def _search(folder: Path) -> None:
    """Let imports find the folder's modules, before those of any folder that an earlier function came from."""
    entry = str(folder)
    # After the rest, so that the user's `json.py` or `tasks.py` hides nothing that is installed.
    if entry in _added_to_path or entry not in sys.path:
        _added_to_path.add(entry)
        earlier = [other for other in sys.path if other in _added_to_path and other != entry]
        sys.path[:] = [*(other for other in sys.path if other not in _added_to_path), entry, *earlier]
    importlib.invalidate_caches()
    for name, file in loaded_modules().items():
        top = name.partition(".")[0]
        spec = PathFinder.find_spec(top, [entry]) if file in observe.imported else None
        is_here = spec and (
            spec.has_location or folder.joinpath(*name.split(".")).with_suffix(".py").exists()
        )
        if is_here and not file.startswith((f"{folder / top}/", f"{folder / top}.py")):
            _forget_all()


def _run_file(path: Path) -> ModuleType:
    name = FILE_MODULE + hashlib.sha256(bytes(path)).hexdigest()[:16]
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(path.read_bytes(), module.__file__, "exec"), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
        observe.imported.add(module.__file__)
    return sys.modules[name]
