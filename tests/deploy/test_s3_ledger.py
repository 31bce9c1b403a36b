"""A control plane of its own, which keeps its ledger on S3 and soon takes silence for a lost lease."""

from functools import partial
from pathlib import Path

import pytest

from commands import Commands
from fleet import until
from lost_worker import lose_a_worker_and_finish
from ports import reserved_port


@pytest.fixture
def port():
    with reserved_port() as port:
        yield port


def test_a_killed_worker_over_s3_and_a_restarted_control_plane(
    s3, start_plane, start_worker, wheel, witness, port, tmp_path
):
    flags = ("--ledger", s3.address, "--direct")
    plane = start_plane(tmp_path / "up", *flags, "--lost-after", "15s", port=port, env=s3.env)
    with Commands(tmp_path) as laptop:
        laptop.env |= (
            wheel | s3.env | {"TWOCLOCKS_HOME": str(plane.folder / "home"), "TWOCLOCKS_LEDGER": s3.address}
        )
        worker = lose_a_worker_and_finish(
            plane,
            laptop,
            partial(start_worker, env=s3.env),
            witness,
            lambda: plane.start("sweep", name="killed"),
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
    plane = start_plane(plane.folder, *flags, port=port, env=s3.env)
    assert before == [sorted(item["id"] for item in plane.api(f"/{kind}/filter", {})) for kind in kept]
    sweep = plane.deployment("sweep")
    assert "mine" in sweep["tags"]
    assert [schedule["parameters"] for schedule in sweep["schedules"]] == [{"name": "killed"}]
    assert plane.ended(plane.start("sweep", name="killed"))["state_name"] == "Completed"
