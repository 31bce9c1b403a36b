"""One sweep is stopped in each way in turn, by the requests that Prefect's UI sends."""

from datetime import UTC, datetime, timedelta

import psutil

from fleet import until
from lost_worker import submit


def test_pause_cancel_delete_and_a_killed_worker_each_stop_a_run_and_leave_no_intent_open(
    plane, laptop, start_worker, witness
):
    def set_state(run, **state):
        plane.api(f"/flow_runs/{run}/set_state", {"state": state, "force": True})

    def runs_ended(number):
        """The calls in flight are never answered, so each is given up."""
        until(lambda: (laptop.records("stopped").state == "end").sum() == number)
        assert witness.cases == 2 * number
        records = laptop.records("stopped")
        intents, named = (
            set(records[records.state == s].attempt_id.dropna()) for s in ("intent", "deferred")
        )
        assert len(intents) >= 2 * number and intents == named
        return records[records.state == "end"].message.iloc[-1]

    def start(number):
        run = plane.start("sweep", name="stopped", concurrency=2, grace="0.1s")
        until(lambda: witness.cases == 2 * number)
        return run

    witness.holds = lambda number: True
    worker = start_worker(plane)
    (run,) = submit(laptop, witness, "stopped", 8, "--grace", "0.1s").json["runs"]
    until(lambda: witness.cases == 2)
    resume_at = datetime.now(UTC) + timedelta(hours=1)
    pause = {"pause_timeout": resume_at.isoformat(), "pause_reschedule": True}
    set_state(run, type="PAUSED", name="Suspended", state_details=pause)
    assert runs_ended(1) == "The run was paused."
    queued = plane.wait_for(run, "SCHEDULED")
    assert datetime.fromisoformat(queued["next_scheduled_start_time"]) == resume_at

    set_state(run, type="SCHEDULED")  # As when that time has come.
    until(lambda: witness.cases == 4)
    set_state(run, type="CANCELLING")
    assert runs_ended(2) in ("The run was cancelled.", "The run was stopped by SIGTERM.")
    assert plane.ended(run)["state_name"] == "Cancelled"

    plane.api(f"/flow_runs/{start(3)}", method="DELETE")
    assert runs_ended(3) in ("The run was deleted.", "The control plane refuses this run.")

    run = start(4)
    orphans = psutil.Process(worker.process.pid).children(recursive=True)
    worker.process.kill()
    try:
        assert runs_ended(4) == "The run's worker was killed."
        assert plane.ended(run)["state_name"] == "Deferred"
    finally:
        for process in psutil.wait_procs(orphans, 5)[1]:
            process.kill()
    laptop("audit", "stopped")


def test_a_keyless_endpoint_has_a_block_whose_cap_lasts_only_while_it_is_set(
    plane, laptop, start_worker, witness
):
    def run_with(cap):
        plane.api(f"/block_documents/{block['id']}", {"data": {"requests_per_day": cap}}, "PATCH")
        return plane.ended(plane.start("sweep", name="capped"))["state"]["message"]

    (run,) = submit(laptop, witness, "capped", 8).json["runs"]
    plane.api(f"/flow_runs/{run}", method="DELETE")
    (block,) = (b for b in plane.api("/block_documents/filter", {}) if b["data"].get("url") == witness.url)
    start_worker(plane)
    assert "sets requests_per_day to 0, so no call can be made" in run_with(0)
    assert "UNFINISHED" in run_with(4) and 0 < witness.cases <= 4
    assert "complete: 8 of 8" in run_with(None)
