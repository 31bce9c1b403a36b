import os

import pytest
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
    return Witness().start()
