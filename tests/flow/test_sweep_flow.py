"""The sweep command as a real process, against a real Prefect server."""

import os
import signal
import sqlite3
import uuid
from collections import Counter

import psutil
import pytest

from commands import eventually
from engine import case_calls, failure
from witness import too_many


@pytest.fixture
def name():
    """Tests share a Prefect server, where flow runs are found by name."""
    return f"sweep-{uuid.uuid4().hex[:8]}"


def command(cli, witness, name, cases, *more):
    return ["sweep", cli.cases(cases), "--url", witness.url, "--model", "a", "--name", name, "--json", *more]


def states(cli, flow_run, prefix="c"):
    return Counter(run["state_name"] for run in cli.task_runs(flow_run) if run["name"].startswith(prefix))


def test_a_kill_at_half_shows_the_gap_and_the_same_command_finishes(cli, witness, name):
    witness.latency_s = 0.05
    words = command(cli, witness, name, 600, "--concurrency", 16)
    process = cli.start(*words)
    eventually(lambda: case_calls(witness) >= 300)
    process.kill()
    process.wait()

    before = cli("summary", name, "--json", status=75).json["variants"]["a"]
    assert (
        before["scheduled"] == 600 == sum(before[n] for n in ("terminal", "intent_without_commit", "pending"))
    )
    assert before["intent_without_commit"] <= 16
    after = cli(*words).json["variants"]["a"]
    assert (after["passed"], after["terminal"]) == (450, 600)
    assert witness.stats()["repeats"] <= before["intent_without_commit"]
    assert cli("audit", name, "--json").json["ok"]


def test_committed_cases_survive_two_kills_and_lost_leases_show_in_prefect(cli, witness, name):
    witness.answer = lambda model, prompt: (
        setattr(witness, "latency_s", 60 * (case_calls(witness) == 5)) or "1"
    )
    words = command(cli, witness, name, 8, "--concurrency", 1)
    for killed_when in (lambda: case_calls(witness) == 6, lambda: len(cli.flow_runs(name)) == 2):
        process = cli.start(*words)
        eventually(killed_when)
        process.kill()
        process.wait()
    committed = set(cli.records(name).query("state == 'terminal'")["case_id"])
    assert cli(*words).json["complete"]
    assert len(committed) == 5
    assert all(witness.served["a", f"What is {case[1:]} + {case[1:]}?"] == 1 for case in committed)
    assert len(cli.records(name).query("state == 'terminal'")) == 8
    assert states(cli, cli.flow_runs(name)[-1]) == {"LeaseLost": 1, "Completed": 3, "Cached": 5}


def test_a_deferral_is_a_failed_task_run_that_prefect_never_retries_or_caches(cli, witness, name):
    witness.override = lambda model, prompt: too_many("slow down", 1) if "is 2 " in prompt else None
    words = command(cli, witness, name, 4, "--max-attempts", 1)
    retries = {"PREFECT_TASKS_DEFAULT_RETRIES": "3", "PREFECT_FLOWS_DEFAULT_RETRIES": "3"}
    finished = cli(*words, env=retries, status=75)
    assert (witness.stats()["refused"], "INFO" in finished.err or "ERROR" in finished.err) == (1, False)
    (first,) = cli.flow_runs(name)
    assert (first["state_type"], first["state_name"]) == ("FAILED", "Deferred")
    assert "twoclocks sweep" in first["state"]["message"]
    (waiting,) = [run for run in cli.task_runs(first) if run["state_type"] == "FAILED"]
    assert (waiting["name"], waiting["state_name"]) == ("c2 · a", "Deferred")
    assert all(text in waiting["state"]["message"] for text in ("throttled", "slow down", "Not before"))
    (artifact,) = cli.api("/artifacts/filter", {"flow_runs": {"id": {"any_": [first["id"]]}}})
    assert "UNFINISHED" in artifact["data"]

    assert "c2 · a: deferred, throttled, not before" in cli("show", name).out
    witness.override = None
    cli(*words)
    assert (states(cli, cli.flow_runs(name)[1]), case_calls(witness)) == ({"Cached": 3, "Completed": 1}, 4)
    (unit,) = cli("show", name, "c2", "--json").json["units"]
    assert [record["state"] for record in unit["records"]] == ["intent", "deferred", "intent", "terminal"]


def test_grouped_units_share_a_task_run_and_an_error_gets_its_own(cli, witness, name):
    witness.override = lambda model, prompt: (
        failure(400, "maximum context length") if "is 2 " in prompt else None
    )
    variant = cli(*command(cli, witness, name, 40, "--cases-per-task", 20), status=3).json["variants"]["a"]
    assert (variant["passed"], variant["errors"]) == (29, 1)
    assert states(cli, cli.flow_runs(name)[0]) == {"Completed": 2, "Error": 1}


def test_sigterm_lets_calls_land_and_a_second_signal_stops_at_once(cli, witness, name):
    witness.latency_s = 0.3
    words = command(cli, witness, name, 500, "--concurrency", 4)
    process = cli.start(*words)
    eventually(lambda: case_calls(witness) >= 6)
    process.terminate()
    variant = cli.finish(process, 75).json["variants"]["a"]
    calls = case_calls(witness)
    assert (variant["terminal"], variant["deferrals"]) == (
        calls,
        {"interrupted": 500 - calls},
    )
    shown = [run["name"] for run in cli.task_runs(cli.flow_runs(name)[0]) if run["state_name"] == "Deferred"]
    assert f"{500 - calls - (len(shown) - 1)} units deferred" in shown

    witness.answer = lambda model, prompt: setattr(witness, "latency_s", 600 * ("What is" in prompt)) or "1"
    process = cli.start(*words)
    eventually(lambda: case_calls(witness) == calls + 4)
    process.send_signal(signal.SIGINT)
    process.terminate()
    assert cli.finish(process, 75).out == ""


def test_what_cannot_fit_the_lease_is_refused_with_the_sum(cli, witness, name):
    words = command(cli, witness, name, 100, "--lease", "5m", "--requests-per-minute", 10)
    refused = cli(*words, status=2)
    assert (refused.json["variants"]["a"]["deferrals"], case_calls(witness)) == ({"infeasible": 100}, 0)
    assert all(
        text in refused.err
        for text in ("100 under requests_per_minute 10: 10.6 min", "3 leases", "--partial")
    )
    planned = cli("plan", *words[1:], status=2).json
    assert (planned["fits"], planned["binds"], planned["leases"], case_calls(witness)) == (
        False,
        "lease",
        3,
        0,
    )


def test_a_bad_key_stops_at_the_preflight_and_is_kept_nowhere(bare_cli, witness, tmp_path):
    key = "sk-live-0123456789abcdefghij"
    witness.override = lambda *_: failure(401, f"Incorrect API key provided: {key}")
    words = command(bare_cli, witness, "s", 5, "--api-key-env", "MY_KEY", "--html", "report.html")
    refused = bare_cli(*words, env={"MY_KEY": key}, status=2)
    assert ("MY_KEY" in refused.err, witness.stats()["refused"]) == (True, 1)
    kept = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    kept += [text.encode() for text in (refused.out, refused.err, bare_cli.records("s").to_csv())]
    assert any(b"Incorrect API key" in data for data in kept)
    assert not any(key.encode() in data for data in kept)


def test_two_first_uses_at_once_each_get_a_server_that_records_every_task_run(bare_cli, witness, tmp_path):
    processes = [
        bare_cli.start(*command(bare_cli, witness, name, cases)) for name, cases in (("x", 320), ("y", 320))
    ]
    assert all(bare_cli.finish(process, 0).json["complete"] for process in processes)
    database = sqlite3.connect(tmp_path / "home/prefect/prefect.db")
    query = "SELECT f.name, t.state_name, count(*) FROM task_run t JOIN flow_run f ON f.id = t.flow_run_id"
    found = database.execute(f"{query} WHERE t.name LIKE 'c%' GROUP BY 1, 2").fetchall()
    database.close()
    assert found == [("x", "Completed", 320), ("y", "Completed", 320)]
    assert not (tmp_path / "users-prefect").exists()


def test_the_ledger_outlives_prefects_server_and_that_server_does_not_outlive_its_parent(bare_cli, witness):
    witness.latency_s = 0.1
    words = command(bare_cli, witness, "s", 200, "--concurrency", 4)
    process = bare_cli.start(*words)
    eventually(lambda: case_calls(witness) >= 10)
    (server,) = psutil.Process(process.pid).children()
    process.kill()
    process.wait()
    eventually(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)

    calls, process = case_calls(witness), bare_cli.start(*words)
    eventually(lambda: case_calls(witness) >= calls + 10)
    (server,) = psutil.Process(process.pid).children()
    os.kill(server.pid, signal.SIGKILL)
    witness.latency_s = 0
    assert bare_cli.finish(process, 0).json["variants"]["a"]["passed"] == 150


def test_two_runs_of_one_sweep_leave_one_terminal_record_for_each_key(cli, witness, name):
    witness.latency_s = 0.1
    processes = [cli.start(*command(cli, witness, name, 200, "--concurrency", 8)) for _ in range(2)]
    assert {cli.finish(process).status for process in processes} in ({0}, {0, 75})
    terminal = cli.records(name).query("state == 'terminal'")
    assert (len(terminal), terminal["key"].nunique(), terminal["passed"].sum()) == (200, 200, 150)


def test_four_processes_share_one_cap(cli, witness, name):
    flags = ("--tokens-per-day", 2000, "--max-tokens", 16, "--cases-per-task", 20)
    commands = [command(cli, witness, f"{name}-{number}", 450, *flags) for number in range(4)]
    processes = [cli.start(*words) for words in commands]
    assert [cli.finish(process).status for process in processes] == [75] * 4
    assert 1600 <= witness.tokens <= 2000
    assert cli("spend", "--json").json["tokens"] == witness.tokens
