"""The probe as a command, and from its schedule on a worker."""

import sys
from datetime import UTC, datetime, timedelta

from fleet import until
from twoclocks.control.running import running_up


def start_with_open_files(cli, limit, *words):
    """Only the command gets the limit: this process may already hold more files."""
    return cli.spawn(
        ["sh", "-c", f'ulimit -S -n {limit}; exec "$@"', "sh", sys.executable, "-m", "twoclocks", *words]
    )


def test_a_lowered_limit_fails_the_flow_run_with_its_diagnosis(cli, witness):
    live = ("--url", witness.url, "--model", "m", "--pairs", "2")
    first = cli("probe", "--box", "lowered", *live, "--json").json
    assert (first["changed"], first["noise"]["path"], len(first["samples"])) == ({}, "local", 4)
    assert witness.stats()["served"] == 2

    second = cli.finish(start_with_open_files(cli, 200, "probe", "--box", "lowered", "--json"), 1).json
    assert second["changed"]["open_files"] == {"before": first["baseline"]["open_files"], "after": 200}
    artifacts = cli.api("/artifacts/filter", {"artifacts": {"key": {"any_": ["probe-lowered"]}}})
    runs = cli.api(
        "/flow_runs/filter", {"flow_runs": {"id": {"any_": [a["flow_run_id"] for a in artifacts]}}}
    )
    assert {run["state"]["type"]: run["state"]["message"] for run in runs} == {
        "COMPLETED": first["message"],
        "FAILED": second["message"],
    }


def test_a_worker_runs_the_schedule_with_the_saved_key_and_no_backlog(embedded_cli, witness):
    cli = embedded_cli
    up = cli.start("up", "--port", "0")
    cli.prefect, url = until(running_up).address, running_up().url
    live = ("--url", witness.url, "--model", "m", "--api-key-env", "MY_KEY")
    now = datetime.now(UTC)
    cron = f"{now.minute} {now.hour} * * *"
    cli("probe", "--schedule", cron, *live, env={"MY_KEY": "sk-nightly-secret"})

    deployment = cli.api("/deployments/name/probe/probe")
    assert [each["schedule"]["cron"] for each in deployment["schedules"]] == [cron]
    # The schedule's own runs for the last three nights, as its scheduler makes them.
    tonight = now.replace(second=0, microsecond=0)
    span = {"start_time": tonight - timedelta(days=2, seconds=1), "end_time": tonight + timedelta(seconds=1)}
    cli.api(f"/deployments/{deployment['id']}/schedule", {name: f"{time}" for name, time in span.items()})
    worker = cli.start("worker", url)

    def ended():
        asked = {"deployments": {"id": {"any_": [deployment["id"]]}}, "sort": "EXPECTED_START_TIME_ASC"}
        runs = cli.api("/flow_runs/filter", asked)[:3]
        return all(run["state_type"] in ("COMPLETED", "CANCELLED", "FAILED") for run in runs) and runs

    assert [run["state_name"] for run in until(ended)] == ["Missed", "Missed", "Completed"]
    worker.terminate()
    assert "first host baseline of twoclocks" in cli.finish(worker).err
    (probe,) = cli("probe", "--history", "--json").json["boxes"]["twoclocks"]
    assert (probe["noise"]["path"], probe["noise"]["pairs"], witness.stats()["served"]) == (
        "control_plane",
        5,
        5,
    )
    assert not any(b"sk-nightly" in file.read_bytes() for file in cli.ledger.rglob("*.parquet"))

    worker = start_with_open_files(cli, 200, "worker", url)
    assert "the host changed" in worker.stderr.readline() and "-> 200" in worker.stderr.readline()
    for process in (worker, up):
        process.terminate()
        process.wait()
