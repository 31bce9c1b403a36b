"""A worker is killed under a sweep, whatever the store."""

import json
import shutil
from collections import Counter

from fleet import until

KEY = "sk-deploy-0123456789abcdef"


def cases_served(witness):
    return Counter({prompt: n for (_, prompt), n in witness.served.items() if prompt.startswith("What is")})


def submit(laptop, witness, name, count, *words):
    flags = ["--url", witness.url, "--model", "m", "--name", name, "--concurrency", 2, *words]
    return laptop("submit", laptop.cases(count), *flags, "--json", env={"MODEL_KEY": KEY})


def lose_a_worker_and_finish(plane, laptop, start_worker, witness, resume, after_kill=lambda run: None):
    witness.holds = lambda number: number > 6
    worker = start_worker(plane, "--lease", "50m")
    submitted = submit(laptop, witness, "killed", 20, "--api-key-env", "MODEL_KEY")
    assert "stays on the control plane" in submitted.err
    (first,) = submitted.json["runs"]

    def units():
        return Counter(task["state_type"] for task in plane.task_runs(first) if " · " in task["name"])

    until(lambda: witness.cases == 6 + 2 and units() >= Counter(COMPLETED=6, RUNNING=2))
    worker.kill()
    assert not list(worker.folder.rglob("*.parquet"))
    shutil.rmtree(worker.folder)
    after_kill(first)

    until(lambda: "lease lost" in plane.wait_for(first, "CRASHED")["tags"])
    states = Counter(task["state_name"] for task in plane.task_runs(first))
    assert states["LeaseLost"] >= 2 and set(states) - {"Passed", "Wrong"} == {"Completed", "LeaseLost"}
    counts = laptop("summary", "killed", "--json", status=75).json["variants"]["m"]
    assert (counts["terminal"], counts["intent_without_commit"]) == (6, 0)
    assert counts["deferrals"] == {"lease_lost": 2}
    assert len(plane.runs("killed")) == 1

    witness.holds = None
    worker = start_worker(plane)
    second = resume()
    assert plane.ended(second)["state_name"] == "Completed"
    laptop("audit", "killed")
    assert Counter(cases_served(witness).values()) == {1: 18, 2: 2}
    assert KEY not in json.dumps([plane.runs("killed"), plane.api("/logs/filter", {}), plane.log, worker.log])
    return worker
