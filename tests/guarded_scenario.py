"""Puts a runner through its paces and prints what happened, so that a test can do so as another user."""

import asyncio
import json
import os
import socket
import sys
import time
from pathlib import Path

import psutil

from twoclocks.sandbox.process import CodeLimits
from twoclocks.sandbox.runner import Runner

PLAIN_BUBBLEWRAP = "bwrap --ro-bind / / --proc /proc --unshare-net --unshare-pid true"
LOOK = """
import json, os, socket, subprocess, sys
port, mark, *paths = sys.argv[1:]
subprocess.Popen([sys.executable, "-Sc", "import time; time.sleep(300)", mark], start_new_session=True)
open("made", "w").close()
print(json.dumps({
    "uid": os.getuid(), "groups": os.getgroups(), "env": dict(os.environ),
    "connected": socket.socket().connect_ex(("127.0.0.1", int(port))) == 0,
    "sees": [os.access(path, os.R_OK) for path in paths],
}))
"""


def bubblewrap_works():
    return os.system(f"{PLAIN_BUBBLEWRAP} 2>/dev/null") == 0


def run(runner, code, *arguments, seconds=60, **limits):
    with runner.user.scratch() as scratch:
        (folder := scratch / "work").mkdir()
        argv = [sys.executable, "-c", code, *map(str, arguments)]
        return asyncio.run(runner.run(argv, folder, CodeLimits(seconds, **limits)))


def running(mark):
    return [p for p in psutil.process_iter(["cmdline"]) if mark in (p.info["cmdline"] or ())]


def wait_until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.02)
    raise AssertionError("the condition never held")


def observe(place: Path) -> dict:
    """`place` becomes the home folder, with a key in it, and holds twoclocks's data beside a visible tool."""
    secrets = [place / ".ssh/id", place / "tool/lib/data/ledger"]
    for secret in secrets:
        secret.parent.mkdir(parents=True)
        secret.write_text("private")
    (place / "tool/bin").mkdir()
    os.environ.update(HOME=str(place), TWOCLOCKS_HOME=str(secrets[1].parent), SERVICE_KEY="not-for-the-code")
    os.environ["PATH"] += f":{place}/tool/bin"
    runner, mark = Runner(allow_unsandboxed=True), os.urandom(8).hex()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        outcome = run(runner, LOOK, listener.getsockname()[1], mark, *secrets, place / "tool/lib")
    assert outcome.passed, outcome.output
    locked = "import os; os.makedirs('a/b'); os.chmod('a', 0); print(os.getcwd())"
    return {
        **json.loads(outcome.output),
        "protection": runner.protection,
        "bubblewrap_works": bubblewrap_works(),
        "left_running": len(running(mark)),
        "left_folder": os.path.exists(run(runner, locked).output.strip()),
        "endless": run(runner, "import time; time.sleep(300)", seconds=0.1).overran,
    }


if __name__ == "__main__":
    print(json.dumps(observe(Path(sys.argv[1]).absolute())))
