"""A Prefect server that hangs or dies. Prefect's own client would wait for minutes."""

import gzip
import signal
import socket
import sys
import threading
from urllib.parse import urlsplit

import psutil
import pytest

from fleet import until
from tunnel import forward
from twoclocks.control.embedded import EmbeddedServer


def test_one_that_never_answers_is_refused_before_any_call(bare_cli, witness):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = {"PREFECT_API_URL": f"http://127.0.0.1:{silent.getsockname()[1]}/api"}
        refused = bare_cli(
            "sweep",
            bare_cli.cases(2),
            "--url",
            witness.url,
            "--model",
            "m",
            env=env | {"PREFECT_API_REQUEST_TIMEOUT": "1"},
            status=2,
        )
    assert "(no answer)" in refused.err and witness.stats()["served"] == 0


class HangingLine(socket.socket):
    """A connection to a server, which passes nothing on from the time that any of them is sent `request`."""

    def __init__(self, server, request, hung):
        super().__init__()
        self.connect((server.hostname, server.port))
        self._request, self._hung = request, hung

    def sendall(self, data):
        if self._request in data:
            self._hung.set()
        if not self._hung.is_set():
            super().sendall(data)


@pytest.mark.parametrize(
    ("request_line", "status"),
    [(b"GET /api/hello", 2), (b"PATCH /api/flow_runs/", 75), (b"POST /api/artifacts/", 0)],
)
def test_a_command_ends_at_whatever_request_the_server_hangs(cli, witness, request_line, status):
    """Prefect's own client would try a hundred times. The scorer's file is saved, as in any other end."""
    (cli.folder / "checks.py").write_text(
        "import gzip\nlog = gzip.open('log.gz', 'wt')\nlog.write('x')\ndef right(case, output): return True"
    )
    hung, server = threading.Event(), urlsplit(cli.prefect.api_url)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        forward(proxy, lambda: HangingLine(server, request_line, hung))
        env = {
            "PREFECT_API_URL": f"http://127.0.0.1:{proxy.getsockname()[1]}/api",
            "PREFECT_API_REQUEST_TIMEOUT": "3",
            "PREFECT_CLIENT_MAX_RETRIES": "100",
            "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "true",
        }
        model = ["--url", witness.url, "--model", "m"]
        cli("sweep", cli.cases(2), *model, "--scorer", "checks.py:right", env=env, status=status)
    assert hung.is_set()
    assert status == 2 or gzip.decompress((cli.folder / "log.gz").read_bytes()) == b"x"


def test_a_program_and_its_sweep_end_well_when_the_server_hangs_on_the_way(embedded_cli, witness):
    settings = {
        "name": "s",
        "cases": embedded_cli.cases(160),
        "endpoint": witness.url,
        "variants": {"m": "m"},
    }
    program = f"import twoclocks; print(twoclocks.run_sweep({settings}).units()['passed'].sum())"
    before, server = psutil.Process().children(), EmbeddedServer()
    (process,) = set(psutil.Process().children()) - set(before)
    try:
        server.wait_until_ready()
        env = server.address.client_settings() | {"PREFECT_API_REQUEST_TIMEOUT": "5"}
        witness.holds = lambda number: number > 4
        running = embedded_cli.spawn([sys.executable, "-c", program], env)
        until(lambda: witness.cases > 4 or running.poll() is not None)
        process.send_signal(signal.SIGSTOP)
        witness.holds = None
        finished = embedded_cli.finish(running, 0)
    finally:
        process.kill()
        server.leave(10)
    assert (finished.out, finished.err) == ("120\n", "")


def test_a_probe_gives_its_result_although_its_server_is_killed(embedded_cli, witness):
    witness.latency_s = 0.1
    running = embedded_cli.start("probe", "--url", witness.url, "--model", "m", "--json")
    until(lambda: witness.stats()["served"] or running.poll() is not None)
    (server,) = [
        one for one in psutil.Process(running.pid).children() if "embedded_main" in str(one.cmdline())
    ]
    server.kill()
    assert embedded_cli.finish(running, 0).json["noise"]["pairs"] == witness.stats()["served"]
