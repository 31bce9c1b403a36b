"""The bubblewrap command line: an empty file system, to which only what is named is added."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from twoclocks.sandbox.tools import SYSTEM, inside

_NAMESPACES = ("--unshare-net", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try")
# What the supervisor needs in order to start the code as another user, and to end it.
_ROOT_KEEPS = ("CAP_SETUID", "CAP_SETGID", "CAP_KILL")


def view(readable: Iterable[Path], hidden: Iterable[Path]) -> list[str]:
    """Mounts that show the system and `readable`, read-only. Where paths nest, the inner one decides."""
    links = [path for path in SYSTEM if path.is_symlink()]
    wanted = {path: True for path in (*SYSTEM, *readable) if os.path.exists(path) and not inside(path, links)}
    wanted |= {form: False for path in hidden if os.path.isdir(path) for form in (path, path.resolve())}
    arguments = [word for link in links for word in ("--symlink", os.readlink(link), str(link))]
    mounted: dict[Path, bool] = {}
    for path in sorted(wanted):
        shown = next((mounted[parent] for parent in path.parents if parent in mounted), False)
        if wanted[path] != shown:
            mounted[path] = wanted[path]
            arguments += _bind("--ro-bind", path) if wanted[path] else ["--tmpfs", str(path)]
    return arguments


def command(program: str, mounts: Sequence[str], temporary: Path, writable: Iterable[Path]) -> list[str]:
    arguments = [program, *_NAMESPACES, "--die-with-parent", "--cap-drop", "ALL"]
    if os.geteuid() == 0:
        arguments += [word for capability in _ROOT_KEEPS for word in ("--cap-add", capability)]
    arguments += ["--proc", "/proc", "--dev", "/dev"]
    arguments += [
        word for place in ("/tmp", "/var/tmp", "/dev/shm") for word in _bind("--bind", temporary, place)
    ]
    arguments += [*mounts, *(word for folder in writable for word in _bind("--bind", folder))]
    return [*arguments, "--remount-ro", "/", "--chdir", "/", "--"]


def _bind(how: str, source: Path, place: str | None = None) -> list[str]:
    """Left to itself, bubblewrap may make the folders above a mount for their owner alone."""
    target = Path(place or source)
    return ["--dir", str(target.parent), how, str(source), str(target)]
