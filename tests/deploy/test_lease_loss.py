import json
import shutil
import signal
from collections import Counter
from pathlib import Path

import pandas as pd

from commands import Commands
from fleet import until
from witness import arithmetic

KEY = "sk-deploy-0123456789abcdef"


def cases_served(witness):
    return Counter({prompt: n for (_, prompt), n in witness.served.items() if prompt.startswith("What is")})


def slow_after(witness, calls, latency_s):
    """Returns a check that is true once two calls are in flight past that many."""

    def answer(model, prompt):
        witness.latency_s = latency_s if len(cases_served(witness)) >= calls else 0
        return arithmetic(model, prompt)

    witness.answer = answer
    return lambda: len(cases_served(witness)) >= calls + 2


def submit(laptop, witness, name, count, *words):
    flags = ["--url", witness.url, "--model", "m", "--name", name, "--concurrency", 2, *words]
    return laptop("submit", laptop.cases(count), *flags, "--json", env={"MODEL_KEY": KEY})


def lose_a_worker_and_finish(plane, laptop, start_worker, witness, resume):
    stuck = slow_after(witness, 6, 600)
    worker = start_worker(plane, "--lease", "50m")
    submitted = submit(laptop, witness, "killed", 20, "--api-key-env", "MODEL_KEY")
    assert "every worker can read it" in submitted.err
    (first,) = submitted.json["runs"]
    until(stuck)
    until(
        lambda: (
            sum(t["state_name"] == "Completed" and " · " in t["name"] for t in plane.task_runs(first)) == 6
        )
    )
    worker.kill()
    assert not list(worker.folder.rglob("*.parquet"))
    shutil.rmtree(worker.folder)

    until(lambda: "lease lost" in plane.wait_for(first, "CRASHED")["tags"])
    states = Counter(task["state_name"] for task in plane.task_runs(first))
    assert states["LeaseLost"] >= 2 and set(states) == {"Completed", "LeaseLost"}
    counts = laptop("summary", "killed", "--json", status=75).json["variants"]["m"]
    assert (counts["terminal"], counts["intent_without_commit"]) == (6, 0)
    assert counts["deferrals"] == {"lease_lost": 2}
    assert len(plane.runs("killed")) == 1

    witness.answer, witness.latency_s = arithmetic, 0
    worker = start_worker(plane)
    second = resume()
    assert plane.ended(second)["state_name"] == "Completed"
    laptop("audit", "killed")
    assert Counter(cases_served(witness).values()) == {1: 18, 2: 2}
    assert KEY not in json.dumps([plane.runs("killed"), plane.api("/logs/filter", {}), plane.log, worker.log])
    return worker


def test_a_killed_worker_over_http(plane, laptop, start_worker, witness, tmp_path):
    """The sweep is resumed from another machine, which has only the address and the secret."""

    def resume():
        elsewhere = {"TWOCLOCKS_HOME": str(tmp_path / "elsewhere"), "TWOCLOCKS_SECRET": plane.secret}
        return laptop("submit", "killed", "--ledger", plane.url, "--json", env=elsewhere).json["runs"][0]

    lose_a_worker_and_finish(plane, laptop, start_worker, witness, resume)
    assert not any(KEY in str(cell) for cell in laptop.records("killed").to_numpy().flat)


def test_a_killed_worker_over_s3_and_a_restarted_control_plane(
    s3, start_plane, start_worker, wheel, witness, tmp_path
):
    flags = ("--ledger", s3.address, "--direct")
    plane = start_plane(tmp_path / "up", *flags, env=s3.env)
    with Commands(tmp_path) as laptop:
        laptop.env |= (
            wheel | s3.env | {"TWOCLOCKS_HOME": str(plane.folder / "home"), "TWOCLOCKS_LEDGER": s3.address}
        )
        worker = lose_a_worker_and_finish(
            plane, laptop, start_worker, witness, lambda: plane.start("sweep", name="killed")
        )
    assert not list(tmp_path.rglob("*.parquet"))

    yearly = {"schedule": {"cron": "0 0 1 1 *"}, "parameters": {"name": "killed"}}
    plane.api(f"/deployments/{plane.deployment('sweep')['id']}/schedules", [yearly])
    kept = ("deployments", "automations", "work_pools", "block_documents")
    before = [sorted(item["id"] for item in plane.api(f"/{kind}/filter", {})) for kind in kept]
    plane.process.terminate()
    assert plane.process.wait(60) == 0
    until(lambda: "cannot be reached" in worker.log)

    own = (
        (Path(__file__).parents[2] / "prefect.yaml")
        .read_text()
        .replace("tags: [twoclocks]", "tags: [twoclocks, mine]")
    )
    (plane.folder / "prefect.yaml").write_text(own)
    plane = start_plane(plane.folder, *flags, port=plane.url.rpartition(":")[2], env=s3.env)
    assert before == [sorted(item["id"] for item in plane.api(f"/{kind}/filter", {})) for kind in kept]
    sweep = plane.deployment("sweep")
    assert "mine" in sweep["tags"]
    assert [schedule["parameters"] for schedule in sweep["schedules"]] == [{"name": "killed"}]
    assert plane.ended(plane.start("sweep", name="killed"))["state_name"] == "Completed"


def test_a_frozen_worker_that_wakes_adds_no_second_result_and_gets_no_intent(
    plane, laptop, start_worker, witness
):
    in_flight = slow_after(witness, 4, 1.5)
    zombie = start_worker(plane)
    (first,) = submit(laptop, witness, "frozen", 30).json["runs"]
    until(in_flight)
    zombie.signal_all(signal.SIGSTOP)
    frozen_with = set(cases_served(witness))

    slow_after(witness, 0, 0.4)
    start_worker(plane)
    second = plane.start("sweep", name="frozen", concurrency=1)
    until(lambda: len(cases_served(witness)) >= len(frozen_with) + 2)
    assert plane.api(f"/flow_runs/{first}")["state_type"] == "CRASHED"
    zombie.signal_all(signal.SIGCONT)
    plane.ended(first)
    witness.answer, witness.latency_s = arithmetic, 0
    assert plane.ended(second)["state_name"] == "Completed"

    records = laptop.records("frozen")
    old, new = records[records.state == "claim"].itertuples()
    intents, results = (records[records.state == state] for state in ("intent", "terminal"))
    assert not ((intents.run == old.run) & (intents.commit > new.commit)).any()
    assert len(results) == results.key.nunique() == 30
    assert sum(cases_served(witness).values()) > 30
    laptop("audit", "frozen")


def test_a_killed_local_run_does_not_stay_running(bare_cli, witness, tmp_path):
    """Its embedded server ends it, in the database that `up` shows later."""
    stuck = slow_after(witness, 3, 600)
    process = bare_cli.start(
        "sweep", bare_cli.cases(9), "--url", witness.url, "--model", "m", "--concurrency", 2
    )
    until(stuck)
    process.kill()
    folder = tmp_path / "home" / "prefect"
    until(lambda: not any((folder / "live").iterdir()))
    database = f"sqlite:///{folder / 'prefect.db'}"
    assert list(pd.read_sql("select state_name from flow_run", database).state_name) == ["Crashed"]
    states = set(pd.read_sql("select state_name from task_run", database).state_name)
    assert states == {"Completed", "LeaseLost"}
