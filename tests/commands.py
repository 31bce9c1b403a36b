"""Running the real command line from a test."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

import httpx
import pandas as pd
import psutil

from fleet import until
from witness import arithmetic_cases

# It keeps no connection, which the server could close just as it is used again.
_HTTP = httpx.Client(timeout=60, trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def has_ended(process):
    """For another's child, which may be reaped at any moment, or never."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def recorded_task_runs(api, flow_run_id, last="summarizer"):
    """Waits until Prefect has recorded the end of every task run, up to the one whose name starts with `last`.

    On SQLite its recorder has no transaction: a batch's task runs appear bit by bit, and their states last.
    """

    def recorded():
        runs = api("/task_runs/filter", {"flow_runs": {"id": {"any_": [flow_run_id]}}})
        ended = all(run["state"] and run["state_type"] not in ("PENDING", "RUNNING") for run in runs)
        return ended and any(run["name"].startswith(last) for run in runs) and runs

    return until(recorded)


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

    def api(self, path, body=None):
        method, url = "GET" if body is None else "POST", self.prefect.api_url + path
        response = _HTTP.request(method, url, json=body, auth=tuple(self.prefect.secret.split(":")))
        return response.raise_for_status().json()

    def flow_runs(self, name):
        """Oldest first."""
        return self.api(
            "/flow_runs/filter", {"flow_runs": {"name": {"any_": [name]}}, "sort": "START_TIME_ASC"}
        )

    def task_runs(self, flow_run, last="summarizer"):
        return recorded_task_runs(self.api, flow_run["id"], last)
