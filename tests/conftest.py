import os

import pytest

from commands import Commands
from s3 import s3, s3_server  # noqa: F401
from witness import Witness

os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false")
for variable in ("PREFECT_API_URL", "PREFECT_API_KEY", "PREFECT_API_AUTH_STRING", "TWOCLOCKS_LEDGER"):
    os.environ.pop(variable, None)


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """No test touches the data directory of the user who runs it."""
    monkeypatch.setenv("TWOCLOCKS_HOME", str(tmp_path / "home"))


@pytest.fixture
def witness():
    """An endpoint on loopback that counts every call. Set its fields to make it slow, throttle or fail."""
    witness = Witness().start()
    yield witness
    witness.stop()


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    """One real Prefect server for the tests of this process, so that each need not start its own."""
    from twoclocks.control.embedded import EmbeddedServer

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TWOCLOCKS_HOME", str(tmp_path_factory.mktemp("prefect")))
        server = EmbeddedServer(lasting=True)
    server.wait_until_ready()
    yield server.address
    server.stop(10)


@pytest.fixture
def cli(tmp_path, prefect_server):
    """Runs `twoclocks` as a real process in the test's folder, against the shared Prefect server."""
    with Commands(tmp_path, prefect_server) as commands:
        yield commands


@pytest.fixture
def bare_cli(tmp_path):
    """The same with no server configured: for commands that need none, and for the embedded one."""
    with Commands(tmp_path) as commands:
        yield commands
