import signal
import uuid
from datetime import UTC, datetime

from fleet import until
from lost_worker import KEY, cases_served, lose_a_worker_and_finish, submit
from twoclocks.tasks.lost import HEARTBEAT_MISSED


def test_a_killed_worker_over_http(plane, laptop, start_worker, witness, tmp_path):
    """The sweep is resumed from another machine, which has only the address and the secret."""

    def miss_heartbeat(run):
        """This control plane would wait 90 s. The test over S3 lets its own find the silence."""
        event = {"event": HEARTBEAT_MISSED, "occurred": f"{datetime.now(UTC)}", "id": f"{uuid.uuid4()}"}
        plane.api("/events", [event | {"resource": {"prefect.resource.id": f"prefect.flow-run.{run}"}}])

    def resume():
        elsewhere = {"TWOCLOCKS_HOME": str(tmp_path / "elsewhere"), "TWOCLOCKS_SECRET": plane.secret}
        return laptop("submit", "killed", "--ledger", plane.url, "--json", env=elsewhere).json["runs"][0]

    lose_a_worker_and_finish(plane, laptop, start_worker, witness, resume, miss_heartbeat)
    assert not any(KEY in str(cell) for cell in laptop.records("killed").to_numpy().flat)


def test_a_frozen_worker_that_wakes_adds_no_second_result_and_gets_no_intent(
    plane, laptop, start_worker, witness
):
    witness.holds = lambda number: number > 4
    zombie = start_worker(plane)
    (first,) = submit(laptop, witness, "frozen", 16).json["runs"]
    until(lambda: witness.cases == 4 + 2)
    zombie.signal_all(signal.SIGSTOP)

    witness.holds = lambda number: number > 10
    start_worker(plane)
    second = plane.start("sweep", name="frozen", concurrency=1)
    until(lambda: witness.cases == 10 + 1)
    assert plane.api(f"/flow_runs/{first}")["state_type"] == "CRASHED"
    zombie.signal_all(signal.SIGCONT)
    plane.ended(first)
    witness.holds = None
    assert plane.ended(second)["state_name"] == "Completed"

    records = laptop.records("frozen")
    old, new = records[records.state == "claim"].itertuples()
    intents, results = (records[records.state == state] for state in ("intent", "terminal"))
    assert not ((intents.run == old.run) & (intents.commit > new.commit)).any()
    assert len(results) == results.key.nunique() == 16
    assert sum(cases_served(witness).values()) > 16
    laptop("audit", "frozen")
