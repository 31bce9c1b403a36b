"""A Prefect server private to one command. Its database is shared, so `twoclocks up` shows its runs later."""

import http.client
import secrets
import subprocess
import sys
from contextlib import closing, suppress

from twoclocks.control.environment import Address, prefect_home, server_environment
from twoclocks.errors import TwoclocksError
from twoclocks.listener import listen

_SERVICES = "PREFECT_SERVER_SERVICES"
_ONLY_RECORDS = {
    f"{_SERVICES}_TRIGGERS_ENABLED": "false",
    f"{_SERVICES}_EVENT_PERSISTER_ENABLED": "false",
    "PREFECT_SERVER_EVENTS_STREAM_OUT_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
}
# The recorder writes full batches and, when it stops, the rest. A stop during a timed write could lose that one.
_NO_TIMED_WRITES = {f"{_SERVICES}_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1000000"}
START_S = 180.0


class EmbeddedServer:
    """A server in a child process. It starts at once, so that the command can get ready meanwhile."""

    def __init__(self, *, lasting: bool = False) -> None:
        """A `lasting` one records task runs as they come, so that they can be read while it runs."""
        folder = prefect_home()
        tuning = _ONLY_RECORDS if lasting else _ONLY_RECORDS | _NO_TIMED_WRITES
        self._log = folder / "embedded.log"
        with listen("127.0.0.1", 0) as listener, self._log.open("ab") as log:
            self._port = listener.getsockname()[1]
            self.address = Address(f"http://127.0.0.1:{self._port}/api", f"twoclocks:{secrets.token_hex(24)}")
            self._process = subprocess.Popen(
                [sys.executable, "-m", "twoclocks.control.embedded_main", str(listener.fileno())],
                env=server_environment(self.address.secret) | tuning,
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                start_new_session=True,  # Ctrl-C is for the command, which still needs the server to wind down.
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def wait_until_ready(self) -> None:
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=START_S)) as connection:
                connection.request("GET", "/api/health")
                connection.getresponse().read()
        except OSError as error:
            raise TwoclocksError(
                f"The embedded Prefect server did not start ({error}). See {self._log}."
            ) from None

    def stop(self, wait_s: float) -> None:
        """It records what it has received, then ends by itself, even if that takes longer than `wait_s`."""
        assert self._process.stdin is not None
        self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(wait_s)
