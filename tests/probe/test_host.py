"""The host baseline, under real and made-up limits."""

import json
import os
import subprocess
import sys

import pytest

from twoclocks.probe.host import baseline_hash, changed, describe, host_baseline, lowered, reference_timings

_PRINT = """
import json, sys
from twoclocks.probe.host import host_baseline
print(json.dumps(host_baseline()))
assert not {"prefect", "pydantic", "pyarrow"} & sys.modules.keys()
"""


def baseline_under(shell):
    words = ["sh", "-c", f'{shell}; exec "$0" -c "$1"', sys.executable, _PRINT]
    return json.loads(subprocess.run(words, capture_output=True, check=True).stdout)


def test_a_lowered_ulimit_and_a_new_umask_show_as_changed():
    before, after = baseline_under("ulimit -n 200; umask 022"), baseline_under("ulimit -n 64; umask 077")
    changes = changed(before, after)
    assert changes == {
        "umask": {"before": "0022", "after": "0077"},
        "open_files": {"before": 200, "after": 64},
    }
    assert describe(lowered(changes)) == ["open_files 200 -> 64"]
    assert lowered(changed(after, before)) == {}
    assert baseline_hash(before) != baseline_hash(after)


def test_the_hash_holds_while_the_machine_does():
    quick, timed = host_baseline(), host_baseline() | reference_timings()
    assert len(timed["cpu_ms"]) == len(timed["files_ms"]) == 2
    assert min(timed["cpu_ms"] + timed["files_ms"]) > 0
    assert baseline_hash(quick) == baseline_hash(timed | {"captured_at": "", "disk_free_mib": 1})


@pytest.mark.parametrize(
    ("field", "before", "jitter", "change"),
    [
        ("disk_free_mib", 10_000, 9_000, 2_000),
        ("mem_mib", 7_950, 7_948, 3_970),
        ("user_procs", 31_000, 30_990, 512),
        ("user_procs", None, None, 512),
        ("cpu_ms", [40, 42], [41, 400], [200, 210]),
        ("files_ms", [2, 2], [9, 9], [90, 95]),
    ],
)
def test_jitter_is_left_out(field, before, jitter, change):
    assert changed({field: before}, {field: jitter}) == {}
    assert changed({field: before}, {field: change}) == {field: {"before": before, "after": change}}
    assert bool(lowered(changed({field: before}, {field: change}))) == (field in ("mem_mib", "user_procs"))


_V2 = {
    "proc/self/cgroup": "0::/pod/box\n",
    "sys/fs/cgroup/pod/cpu.max": "50000 100000\n",
    "sys/fs/cgroup/pod/memory.max": f"{512 << 20}\n",
    "sys/fs/cgroup/pod/box/cpu.max": "max 100000\n",
    "sys/fs/cgroup/pod/box/memory.max": "max\n",
    "sys/fs/cgroup/pod/box/pids.max": "64\n",
}
_V1 = {
    "proc/self/cgroup": "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n2:pids:/docker/abc\n",
    "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "50000\n",
    "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/cpu/docker/cpu.cfs_quota_us": "-1\n",
    "sys/fs/cgroup/cpu/docker/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{512 << 20}\n",
    "sys/fs/cgroup/memory/docker/memory.limit_in_bytes": "9223372036854771712\n",
    "sys/fs/cgroup/pids/docker/abc/pids.max": "64\n",
}


@pytest.mark.parametrize("tree", [_V1, _V2], ids=["v1", "v2"])
def test_the_tightest_container_limit_holds(tmp_path, tree):
    for name, text in tree.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    baseline = host_baseline(tmp_path)
    assert (baseline["cpu_count"], baseline["mem_mib"], baseline["user_procs"]) == (0.5, 512, 64)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="macOS has no CPU affinity")
def test_cpu_affinity_holds(tmp_path):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert host_baseline(tmp_path)["cpu_count"] == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_a_system_with_no_proc_and_no_affinity(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    bare = host_baseline(tmp_path)
    assert (bare["umask"], bare["cpu_count"]) == (host_baseline()["umask"], os.cpu_count())
