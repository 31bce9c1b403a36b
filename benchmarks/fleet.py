"""A real `twoclocks up` and its workers on this machine, each with its own folder and home."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx
import psutil


def until(check, timeout_s=180):
    """Gives the first true result of `check`. The longer it has waited, the less often it asks."""
    started = time.monotonic()
    while not (result := check()):
        waited_s = time.monotonic() - started
        assert waited_s < timeout_s, "the condition never came true"
        time.sleep(min(0.02 + waited_s / 10, 0.2))
    return result


class Machine:
    """One `twoclocks` process. Its folder holds its home, its temporary files and its log.

    `inside` is a command that runs it.
    """

    def __init__(self, folder: Path, words, env, inside=()):
        self.folder = folder
        (folder / "tmp").mkdir(parents=True, exist_ok=True)
        own = {"HOME": folder, "TWOCLOCKS_HOME": folder / "home", "TMPDIR": folder / "tmp"}
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [*map(str, inside), sys.executable, "-m", "twoclocks", *map(str, words)],
                cwd=folder,
                env={name: str(value) for name, value in (os.environ | own | env).items()},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def signal_all(self, number):
        """As when the whole machine dies or freezes."""
        if self.process.poll() is None:
            parent = psutil.Process(self.process.pid)
            for process in [parent, *parent.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(number)

    def kill(self):
        self.signal_all(signal.SIGKILL)
        self.process.communicate()


class Plane(Machine):
    def __init__(self, folder: Path, *words, port=0, env=None):
        super().__init__(folder, ["up", "--port", port, "--json", *words], env or {})
        printed = "".join(iter(lambda: self.process.stdout.readline() or "}\n", "}\n"))
        assert '"url"' in printed, self.log
        shown = json.loads(printed + "}")
        self.url, self.ledger, self.token = shown["url"], shown["ledger"], shown["token"]
        self.secret_file = Path(shown["secret_file"])
        self.secret = self.secret_file.read_text().strip()
        self._client = httpx.Client(auth=tuple(self.secret.split(":")), timeout=60, trust_env=False)

    def worker(self, folder: Path, *words, env=None):
        return Machine(folder, ["worker", self.url, *words], {"TWOCLOCKS_SECRET": self.token} | (env or {}))

    def api(self, path, body=None, method=None):
        method = method or ("GET" if body is None else "POST")
        response = self._client.request(method, f"{self.url}/api{path}", json=body)
        return response.json() if response.raise_for_status().content else None

    def deployment(self, flow):
        return self.api(f"/deployments/name/{flow}/{flow}")

    def start(self, flow, **parameters):
        path = f"/deployments/{self.deployment(flow)['id']}/create_flow_run"
        return self.api(path, {"parameters": parameters})["id"]

    def runs(self, name):
        return self.api("/flow_runs/filter", {"flow_runs": {"name": {"any_": [name]}}})

    def wait_for(self, run_id, *states):
        """The flow run, once it is in a state of one of these types."""

        def arrived():
            run = self.api(f"/flow_runs/{run_id}")
            return run if run["state_type"] in states else None

        return until(arrived)

    def ended(self, run_id):
        return self.wait_for(run_id, "COMPLETED", "FAILED", "CANCELLED")

    def task_runs(self, run_id):
        return self.api("/task_runs/filter", {"flow_runs": {"id": {"any_": [run_id]}}})
