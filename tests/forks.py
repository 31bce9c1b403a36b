"""Many `twoclocks` and `prefect` commands for the price of one import: each is a fork of one process."""

import gc
import importlib
import json
import os
import runpy
import subprocess
import sys
from types import SimpleNamespace

_SLOW_IMPORTS = ["prefect.main", "prefect.cli", "pandas", "fastapi", "graphviz", "regex"]
_SLOW_IMPORTS += [f"twoclocks.flows.{flow}" for flow in ("patch", "probe", "sweep", "triage")]


class Forks:
    def __init__(self, folder, prefect, env=None):
        """Prefect reads its settings once, so they go in this `env` and not in a command's."""
        self.folder = folder
        own = {"TWOCLOCKS_HOME": str(folder / "home"), "PREFECT_HOME": str(folder / "prefect")}
        env = own | prefect.client_settings() | (env or {})
        self._host = subprocess.Popen(
            [sys.executable, __file__], env=os.environ | env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._host.communicate()

    def __call__(self, words, status=0, cwd=".", stdin=os.devnull, env=None):
        out, err = self.folder / ".out", self.folder / ".err"
        job = [words, self.folder / cwd, [self.folder / stdin, out, err], env or {}]
        self._host.stdin.write(json.dumps(job, default=str).encode() + b"\n")
        self._host.stdin.flush()
        code = int(self._host.stdout.readline())
        done = SimpleNamespace(out=out.read_text(), err=err.read_text())
        assert code == status and "Traceback" not in done.err, (words, code, done)
        return done


def _host():
    for name in _SLOW_IMPORTS:
        importlib.import_module(name)
    from twoclocks.scrub import scrub_text

    scrub_text("The rules are loaded once too.")
    gc.freeze()
    while line := sys.stdin.buffer.readline():
        words, cwd, files, env = json.loads(line)
        if child := os.fork():
            os.write(1, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            continue
        for number, file in enumerate(files):
            os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC if number else os.O_RDONLY), number)
        os.chdir(cwd)
        os.environ.update(env)
        sys.argv = words
        runpy.run_module(words[0], run_name="__main__")
        return


if __name__ == "__main__":
    _host()
