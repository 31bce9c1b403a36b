"""The embedded server that stays for the next command."""

import shutil
import sqlite3
from contextlib import closing, suppress

import httpx
import psutil
import pytest

from commands import has_ended
from fleet import until
from twoclocks.control.embedded import EmbeddedServer, keep_warm_s
from twoclocks.errors import BadInput


@pytest.fixture
def servers(embedded_cli, tmp_path):
    """Gives the servers of this test's home, and ends those that the test leaves."""

    def running():
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.cwd().startswith(str(tmp_path / "home" / "prefect")):
                    found.append(process)
        return found

    yield running
    for server in running():
        server.kill()


def recorded(folder, query):
    with closing(sqlite3.connect(folder / "home/prefect/prefect.db", timeout=60)) as database:
        return database.execute(query).fetchall()


def test_later_commands_use_it_and_each_is_recorded_before_it_exits(embedded_cli, servers, witness, tmp_path):
    cli = embedded_cli
    cli.env |= {"TWOCLOCKS_KEEP_WARM": "5m", "MY_KEY": "sk-live-0123456789abcdefghij"}
    words = ("sweep", cli.cases(8), "--url", witness.url, "--model", "m", "--api-key-env", "MY_KEY", "--name")
    units = "SELECT state_name, count(*) FROM task_run WHERE name LIKE 'c%' GROUP BY 1"

    cli(*words, "first")  # This reads the command's output to its end, so the server holds neither pipe.
    (server,) = servers()
    assert recorded(tmp_path, units) == [("Passed", 6), ("Wrong", 2)]
    assert not any("sk-live" in value for value in server.environ().values())
    assert (tmp_path / "home/prefect/warm.sock").stat().st_mode & 0o077 == 0
    (port,) = [one.laddr for one in server.net_connections() if one.status == psutil.CONN_LISTEN]
    assert port.ip == "127.0.0.1"
    assert (
        httpx.post(f"http://127.0.0.1:{port.port}/api/flow_runs/filter", trust_env=False).status_code == 401
    )

    served, witness.holds = witness.stats()["served"], lambda number: number > 10
    killed = cli.start(*words, "killed")
    until(lambda: witness.stats()["served"] > served)
    killed.kill()
    until(lambda: ("Crashed",) in recorded(tmp_path, "SELECT state_name FROM flow_run"))

    witness.holds = None
    cli(*words, "last")
    last = " AND flow_run_id IN (SELECT id FROM flow_run WHERE name = 'last') GROUP"
    assert recorded(tmp_path, units.replace(" GROUP", last)) == [("Passed", 6), ("Wrong", 2)]
    assert servers() == [server]

    shutil.rmtree(tmp_path / "home")
    until(lambda: has_ended(server))
    assert not (tmp_path / "home").exists()


def test_a_sweep_ends_although_it_hangs_on_the_way(embedded_cli, servers, witness):
    cli = embedded_cli
    cli.env |= {"TWOCLOCKS_KEEP_WARM": "5m", "PREFECT_API_REQUEST_TIMEOUT": "3"}
    witness.holds = lambda number: number > 4
    running = cli.start("sweep", cli.cases(20), "--url", witness.url, "--model", "m", "--json")
    until(lambda: witness.cases > 4 or running.poll() is not None)
    (server,) = servers()
    server.suspend()
    witness.holds = None
    finished = cli.finish(running, 0)
    assert finished.json["variants"]["m"]["passed"] == 15
    assert "Prefect has not received every task run" in finished.err


def used(warm_s):
    server = EmbeddedServer(warm_s)
    server.wait_until_ready()
    server.leave(120)
    return server.address


def test_one_that_is_busy_killed_stuck_or_of_another_kind_is_passed_over(servers):
    first = used(300)
    (warm,) = servers()
    holder, second = EmbeddedServer(300), EmbeddedServer(300)
    second.leave(120)
    holder.leave(120)
    assert holder.address == first != second.address
    until(lambda: servers() == [warm])

    warm.suspend()
    until(lambda: warm.status() == psutil.STATUS_STOPPED)
    assert used(300) != first
    warm.resume()
    until(lambda: has_ended(warm))

    (warm,) = servers()
    warm.kill()
    until(lambda: has_ended(warm))
    after_a_kill = used(300)

    assert used(0.5) != after_a_kill
    until(lambda: not servers())  # The one has lost its door, and the other has been idle.


def test_it_is_off_in_ci_unless_it_is_asked_for(monkeypatch):
    monkeypatch.setenv("CI", "true")
    monkeypatch.delenv("TWOCLOCKS_KEEP_WARM")
    assert keep_warm_s() == 0
    monkeypatch.setenv("TWOCLOCKS_KEEP_WARM", "2m")
    assert keep_warm_s() == 120
    monkeypatch.setenv("TWOCLOCKS_KEEP_WARM", "no")
    with pytest.raises(BadInput, match="TWOCLOCKS_KEEP_WARM is a duration or off"):
        keep_warm_s()
