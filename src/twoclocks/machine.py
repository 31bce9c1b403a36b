"""What this machine lets the process use."""

import contextlib
import os
import resource
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from twoclocks.errors import BadInput

_WORKING_MEMORY = 100_000_000


def memory_limit(root: Path = Path("/")) -> int:
    """The machine's memory, or its container's share, in bytes. `root` holds `proc` and `sys`."""
    shares = (*cgroup(root, "", "memory.max"), *cgroup(root, "memory", "memory.limit_in_bytes"))
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *(share for (share,) in shares)])


def cpu_count(root: Path = Path("/")) -> float:
    """Fractional under a quota, such as 0.5 for half a core."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = (*cgroup(root, "", "cpu.max"), *cgroup(root, "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"))
    return min([cores, *(round(quota / period, 2) for quota, period in quotas)])


def free_memory() -> int:
    """What other processes could still take, in bytes: of the machine, and of this process's container."""
    import psutil

    own, used = psutil.Process(), 0
    for process in (own, *own.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            used += process.memory_info().rss
    return int(min(psutil.virtual_memory().available, memory_limit() - used))


def check_memory(needed: int, what: str, remedy: str) -> None:
    """Refuse work that would not fit: out of memory, a process may hang or be killed with no message."""
    import psutil

    used = psutil.Process().memory_info()
    limits = [(memory_limit(), used.rss)]
    limits += [(limit, used.vms) for limit in rlimit(resource.RLIMIT_AS)]
    limits += [(limit, getattr(used, "data", used.rss)) for limit in rlimit(resource.RLIMIT_DATA)]
    for limit, taken in limits:
        if taken + needed + _WORKING_MEMORY > limit:
            raise BadInput(f"{what} would pass this process's memory limit of {limit >> 20:,} MiB. {remedy}")


def rlimit(which: int) -> list[int]:
    """The soft limit, or nothing if there is none."""
    return [limit for limit in resource.getrlimit(which)[:1] if limit != resource.RLIM_INFINITY]


def text_or_nothing(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def cgroup(root: Path, controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for each of our cgroup and its ancestors that sets a limit.

    `controller` is empty for cgroup v2. A container's own cgroup is often mounted as the topmost.
    """
    for line in text_or_nothing(root / "proc/self/cgroup").splitlines():
        _, controllers, own = line.split(":", 2)
        if controller not in controllers.split(","):
            continue
        path = PurePosixPath(own.lstrip("/"))
        for level in (path, *path.parents):
            folder = root / "sys/fs/cgroup" / controller / level
            words = [word for name in names for word in text_or_nothing(folder / name).split()]
            if words and all(word.isdecimal() for word in words):
                yield [int(word) for word in words]
