"""The host baseline: what this machine allows, and what changed since an earlier one.

Sweeps and workers take a baseline as they start, so this module imports nothing slow.
"""

import hashlib
import json
import os
import platform
import resource
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from twoclocks.machine import cgroup, cpu_count, memory_limit, rlimit, text_or_nothing

Baseline = dict[str, Any]
Changes = dict[str, dict[str, Any]]

TIMINGS = ("cpu_ms", "files_ms")
_FREE_SPACE = ("disk_free_mib", "tmp_free_mib")
# Memory, and the process limit that the kernel derives from it, move a little with each boot.
_NEARLY_FIXED = ("mem_mib", "user_procs")
_LIMITS = ("cpu_count", "mem_mib", "open_files", "user_procs")
_MIB = 1 << 20


def host_baseline(root: Path = Path("/")) -> Baseline:
    """This process's limits, in JSON types. None is unlimited. `root` holds `proc` and `sys`."""
    process_limits = (*cgroup(root, "", "pids.max"), *cgroup(root, "pids", "pids.max"))
    home = os.path.expanduser("~")  # The working folder differs from one run to the next.
    return {
        "captured_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "kernel": f"{platform.system()} {platform.release()} {platform.machine()}",
        "python": platform.python_version(),
        "umask": _umask(root),
        "cpu_count": cpu_count(root),
        "mem_mib": memory_limit(root) // _MIB,
        "disk_free_mib": shutil.disk_usage(home if os.path.isdir(home) else "/").free // _MIB,
        "tmp_free_mib": shutil.disk_usage(tempfile.gettempdir()).free // _MIB,
        "open_files": min(rlimit(resource.RLIMIT_NOFILE), default=None),
        "user_procs": min([*rlimit(resource.RLIMIT_NPROC), *(n for (n,) in process_limits)], default=None),
    }


def reference_timings() -> Baseline:
    """A fixed CPU workload and a fixed small-file workload, each timed twice, to add to a baseline."""
    return {"cpu_ms": _twice(_compute), "files_ms": _twice(_small_files)}


def baseline_hash(baseline: Mapping[str, Any]) -> str:
    """SHA-256 of the fields that hold still, so that it is the same until the machine changes."""
    moving = ("captured_at", *_FREE_SPACE, *TIMINGS)
    still = {field: value for field, value in baseline.items() if field not in moving}
    return hashlib.sha256(json.dumps(still, sort_keys=True).encode()).hexdigest()


def changed(before: Mapping[str, Any], after: Mapping[str, Any]) -> Changes:
    """Field to `before` and `after`, for the fields of both that differ by more than ordinary jitter."""
    return {
        field: {"before": before[field], "after": value}
        for field, value in after.items()
        if field in before and field != "captured_at" and _differs(field, before[field], value)
    }


def lowered(changes: Changes) -> Changes:
    """The changes that leave less of a limit."""
    return {
        field: change
        for field, change in changes.items()
        if field in _LIMITS
        and change["after"] is not None
        and (change["before"] is None or change["after"] < change["before"])
    }


def show_value(value: Any) -> str:
    if isinstance(value, list):
        return " and ".join(map(show_value, value))
    return "unlimited" if value is None else value if isinstance(value, str) else f"{value:,}"


def describe(changes: Changes) -> list[str]:
    """One phrase for each change, such as `open_files 1,024 -> 256`."""
    return [
        f"{field} {show_value(change['before'])} -> {show_value(change['after'])}"
        for field, change in changes.items()
    ]


def _differs(field: str, before: Any, after: Any) -> bool:
    if before is None or after is None:
        return before is not after
    if field in TIMINGS:
        # Both of one probe's timings must be far from both of the other's.
        return any(min(a) > 2 * max(b) + 10 for a, b in ((before, after), (after, before)))
    if field in _FREE_SPACE:
        return bool(abs(before - after) > 0.25 * max(before, after))
    if field in _NEARLY_FIXED:
        return bool(abs(before - after) > 0.02 * max(before, after))
    return bool(before != after)


def _umask(root: Path) -> str:
    for line in text_or_nothing(root / "proc/self/status").splitlines():
        if line.startswith("Umask:"):
            return line.split()[1]
    # Elsewhere it is read by setting it. A file that another thread makes meanwhile is only more private.
    mask = os.umask(0o077)
    os.umask(mask)
    return f"{mask:04o}"


def _twice(work: Callable[[], None]) -> list[float]:
    took = []
    for _ in range(2):
        began = time.perf_counter()
        work()
        took.append(round((time.perf_counter() - began) * 1000, 1))
    return took


def _compute() -> None:
    value = 1
    for step in range(500_000):
        value = (value * 31 + step) % 1_000_003


def _small_files() -> None:
    with tempfile.TemporaryDirectory(prefix="twoclocks-probe-") as folder:
        for number in range(200):
            path = Path(folder, str(number))
            path.write_bytes(b"x" * 1024)
            path.read_bytes()
