import asyncio
import json
import os
import selectors
import shutil
import subprocess
import sys
import threading
import venv
from pathlib import Path

import psutil
import pytest

import guarded_scenario
import twoclocks
from guarded_scenario import run, running, wait_until
from twoclocks.errors import BadInput
from twoclocks.sandbox.process import KEPT_OUTPUT_BYTES, CannotStart, CodeLimits
from twoclocks.sandbox.runner import Runner

ROOT = os.geteuid() == 0
needs_root = pytest.mark.skipif(not ROOT, reason="only root drops to another user")


@pytest.fixture(scope="module")
def runner():
    return Runner()


def as_root(tmp_path, setting):
    env = {**os.environ, "TWOCLOCKS_BUBBLEWRAP": setting}
    return subprocess.check_output([sys.executable, guarded_scenario.__file__, tmp_path / "user"], env=env)


def as_ordinary_user(tmp_path, setting):
    """Root borrows a runner without bubblewrap to become one."""
    if not ROOT:
        return as_root(tmp_path, setting)
    outer = Runner()
    with outer.user.scratch() as scratch:
        shutil.copytree(Path(twoclocks.__file__).parent, scratch / "work/twoclocks")
        shutil.copy(guarded_scenario.__file__, scratch / "work")
        argv, env = [sys.executable, "guarded_scenario.py", "user"], {"TWOCLOCKS_BUBBLEWRAP": setting}
        outcome = asyncio.run(outer.run(argv, scratch / "work", CodeLimits(120), env=env))
    assert outcome.passed, outcome.output
    return outcome.output


@pytest.mark.parametrize("setting", ["auto", "off"])
@pytest.mark.parametrize("start", [pytest.param(as_root, marks=needs_root), as_ordinary_user])
def test_each_kind_of_run_has_the_protection_that_it_states(start, setting, tmp_path, monkeypatch):
    monkeypatch.setenv("TWOCLOCKS_BUBBLEWRAP", "off")
    seen = json.loads(start(tmp_path, setting))
    assert seen["uid"] != 0 and 0 not in seen["groups"]
    assert "not-for-the-code" not in str(seen["env"])
    assert (seen["left_running"], seen["left_folder"], seen["endless"]) == (0, False, "time")
    if "in bubblewrap" in seen["protection"]:
        assert setting == "auto" and not seen["connected"]
        assert seen["sees"] == [False, False, True]
    else:
        assert seen["connected"] and "free to use the network" in seen["protection"]
        assert seen["sees"][0] == ("read and change your files" in seen["protection"])
        assert setting == "off" or not seen["bubblewrap_works"]


@needs_root
@pytest.mark.parametrize("setting", ["auto", "off"])
def test_an_environment_in_a_private_folder_runs_and_keeps_its_modes(setting, tmp_path, monkeypatch):
    monkeypatch.setenv("TWOCLOCKS_BUBBLEWRAP", setting)
    tmp_path.chmod(0o700)
    venv.create(prefix := tmp_path / "env", symlinks=True)
    (next(prefix.glob("lib/*/site-packages")) / "own.py").write_text("WORD = 'found'")
    (tool := prefix / "bin/tool").write_text(f"#!{prefix}/bin/python\nimport own; print(own.WORD)")
    tool.chmod(0o755)

    def modes():
        return [(p.lstat().st_mode, p.lstat().st_uid) for p in [tmp_path, *sorted(tmp_path.rglob("*"))]]

    before = modes()
    code = "import os, sys; os.execv(sys.argv[1], sys.argv[1:])"
    assert run(Runner(prefixes=[prefix]), code, tool).output == "found\n"
    assert modes() == before


def test_memory_is_limited_for_one_process_and_for_all(runner):
    assert "MemoryError" in run(runner, "bytearray(300 << 20)", memory_mb=100).output
    four = "import os, time; os.fork(); os.fork(); held = b'x' * (40 << 20); time.sleep(300)"
    assert run(runner, four, memory_mb=100).overran == "memory"


def test_endless_output_is_stopped_and_only_its_end_kept(runner):
    outcome = run(runner, "while True: print('x' * 9999)", output_mb=1)
    assert (outcome.overran, len(outcome.output)) == ("output", KEPT_OUTPUT_BYTES)


def test_a_reader_that_stalls_loses_no_output_and_blames_no_limit(runner, monkeypatch):
    """On a busy host, a job can write and end between the reader's wait and its next step."""
    select, stalled = selectors.PollSelector.select, []

    def stall_once(selector, timeout):
        if stalled or threading.current_thread().name[:7] != "guarded":
            return select(selector, timeout)
        stalled.append(True)
        job = max(psutil.Process().children(), key=psutil.Process.create_time)
        wait_until(lambda: job.status() == "zombie")
        return []

    monkeypatch.setattr(selectors.PollSelector, "select", stall_once)
    outcome = run(runner, "print('last words')", seconds=0.001)
    assert (outcome.output, outcome.passed) == ("last words\n", True)


def test_a_program_that_cannot_start_is_an_error_and_not_an_outcome(runner):
    with runner.user.scratch() as scratch, pytest.raises(CannotStart, match="No such file"):
        (scratch / "work").mkdir()
        asyncio.run(runner.run(["/no/such/program"], scratch / "work", CodeLimits(60)))


@pytest.mark.parametrize("setting", ["auto", "off"])
def test_the_code_dies_with_twoclocks(setting, runner):
    mark = os.urandom(8).hex()
    script = (
        "from guarded_scenario import *\n"
        f"run(Runner(allow_unsandboxed=True), 'import time; time.sleep(300)', {mark!r}, seconds=300)"
    )
    with runner.user.scratch() as left_behind:
        env = {**os.environ, "TWOCLOCKS_BUBBLEWRAP": setting, "TMPDIR": str(left_behind)}
        with subprocess.Popen(
            [sys.executable, "-c", script], env=env, cwd=Path(__file__).parents[1]
        ) as parent:
            wait_until(lambda: running(mark))
            parent.kill()
        wait_until(lambda: not running(mark))


def test_a_cancelled_run_ends_its_code(runner):
    mark = os.urandom(8).hex()

    async def cancel(folder):
        argv = [sys.executable, "-c", "import time; time.sleep(300)", mark]
        task = asyncio.create_task(runner.run(argv, folder, CodeLimits(300)))
        await asyncio.to_thread(wait_until, lambda: running(mark))
        task.cancel()
        await asyncio.wait([task])

    with runner.user.scratch() as scratch:
        (scratch / "work").mkdir()
        asyncio.run(cancel(scratch / "work"))
    assert not running(mark)


@pytest.mark.parametrize(
    ("user", "says"), [("root", "never runs as root"), ("0", "as root"), ("no one", "no user")]
)
def test_root_and_unknown_users_are_refused(user, says):
    with pytest.raises(BadInput, match=says):
        Runner(user)


def test_a_broken_bubblewrap_is_named_or_refused(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no namespaces here'; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("TWOCLOCKS_BUBBLEWRAP", "auto")
    assert "without bubblewrap (bwrap: no namespaces here)" in Runner(allow_unsandboxed=True).protection
    monkeypatch.setenv("TWOCLOCKS_BUBBLEWRAP", "required")
    with pytest.raises(BadInput, match="no namespaces here"):
        Runner()
