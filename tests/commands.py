"""Running the real command line from a test."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass

import httpx
import pandas as pd

from witness import arithmetic_cases


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def eventually(check, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not (result := check()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


class Commands:
    def __init__(self, folder, prefect=None):
        self.folder = folder
        self.prefect = prefect
        self.ledger = folder / "home" / "ledger"
        self.env = {"PREFECT_HOME": str(folder / "users-prefect")}
        self.env |= prefect.client_settings() if prefect else {}
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.wait()

    def start(self, *words, **options):
        return self.spawn([sys.executable, "-m", "twoclocks", *map(str, words)], **options)

    def spawn(self, command, env=None, stdin=subprocess.DEVNULL):
        process = subprocess.Popen(
            command,
            cwd=self.folder,
            env=os.environ | self.env | (env or {}),
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._started.append(process)
        return process

    def finish(self, process, status=None):
        out, err = process.communicate(timeout=240)
        assert "Traceback" not in err, err
        assert status in (None, process.returncode), f"exit {process.returncode}\n{out}\n{err}"
        return Finished(process.returncode, out, err)

    def __call__(self, *words, status=0, **options):
        return self.finish(self.start(*words, **options), status)

    def cases(self, count, name="cases.jsonl"):
        """Sums, of which the witness gets three in four right."""
        (self.folder / name).write_text("".join(json.dumps(case) + "\n" for case in arithmetic_cases(count)))
        return name

    def records(self, sweep="cases"):
        return pd.read_parquet(self.ledger / "sweeps" / sweep)

    def api(self, path, body):
        auth = tuple(self.prefect.secret.split(":"))
        response = httpx.post(self.prefect.api_url + path, json=body, auth=auth, timeout=60, trust_env=False)
        return response.raise_for_status().json()

    def flow_runs(self, name):
        """Oldest first."""
        return self.api(
            "/flow_runs/filter", {"flow_runs": {"name": {"any_": [name]}}, "sort": "START_TIME_ASC"}
        )

    def task_runs(self, flow_run, last="summarizer"):
        """Waits until Prefect has recorded the end of the task run whose name starts with `last`."""

        def recorded():
            runs = self.api("/task_runs/filter", {"flow_runs": {"id": {"any_": [flow_run["id"]]}}})
            return runs if any(run["name"].startswith(last) and run["end_time"] for run in runs) else None

        return eventually(recorded)
