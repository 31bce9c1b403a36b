"""A Prefect server that serves one command at a time. Its database is shared, so `twoclocks up` shows its runs.

A command holds a line to the server, and hangs up when it ends in any way, SIGKILL too. The server then records
what it has received and hangs up in turn. A warm one waits for the next command at its door, a Unix socket.
"""

import contextlib
import fcntl
import http.client
import importlib.util
import json
import multiprocessing.connection
import os
import secrets
import socket
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from twoclocks.control.environment import Address, embedded_environment, prefect_home
from twoclocks.durations import parse_duration
from twoclocks.errors import BadInput, TwoclocksError
from twoclocks.listener import listen, local_url

START_S = 180.0
DOOR = "warm.sock"
_GREETING_S = 2.0
_IN_CI = ("CI", "TF_BUILD", "JENKINS_URL")


def keep_warm_s() -> float:
    """How long an idle server waits for another command."""
    setting = os.environ.get("TWOCLOCKS_KEEP_WARM") or ("off" if any(map(os.getenv, _IN_CI)) else "5m")
    try:
        return 0.0 if setting == "off" else parse_duration(setting)
    except BadInput as error:
        raise BadInput(f"TWOCLOCKS_KEEP_WARM is a duration or off. {error}") from None


class EmbeddedServer:
    """The warm server if it is free, or else a new one, which starts while the command gets ready."""

    address: Address
    _line: socket.socket
    _pid: int

    def __init__(self, warm_s: float = 0.0, *, timed_writes: bool = False) -> None:
        """With `timed_writes`, task runs are recorded as they come, so that they can be read meanwhile."""
        self._folder = prefect_home()
        self._held = contextlib.ExitStack()
        self._reaper: threading.Thread | None = None
        self._worked_s = 0.0
        door, kind = None, f"{_installed()} {warm_s}"
        if warm_s:
            # Another command has the warm server, or this folder cannot hold a socket: then ours is private.
            with contextlib.suppress(OSError):
                turn = self._held.enter_context((self._folder / "warm.lock").open("a"))
                fcntl.flock(turn, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._held.callback(fcntl.flock, turn, fcntl.LOCK_UN)  # A fork may still have the file.
                if self._join(kind):
                    return
                door = _new_door(self._folder / DOOR)
        with door or contextlib.nullcontext():
            self._start(door, warm_s, kind, timed_writes)

    def _join(self, kind: str) -> bool:
        """False if the warm server is gone, ending, stuck or of another kind."""
        with socket.socket(socket.AF_UNIX) as line, contextlib.suppress(OSError, ValueError):
            line.settimeout(_GREETING_S)
            line.connect(str(self._folder / DOOR))
            greeting = json.loads(line.recv(65536))
            if greeting["kind"] == kind:
                self.address, self._pid = Address(greeting["api_url"], greeting["secret"]), greeting["pid"]
                self._line = self._held.enter_context(line.dup())
                return True
        return False

    def _start(self, door: socket.socket | None, warm_s: float, kind: str, timed_writes: bool) -> None:
        ours, theirs = socket.socketpair()
        self._line = self._held.enter_context(ours)
        with theirs, listen("127.0.0.1", 0) as listener, (self._folder / "embedded.log").open("ab") as log:
            self.address = Address(f"{local_url(listener)}/api", f"twoclocks:{secrets.token_hex(24)}")
            sockets = [listener.fileno(), *([door.fileno()] if door else [])]
            process = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "twoclocks.control.embedded_main",
                    kind,
                    *map(str, [warm_s, *sockets]),
                ],
                env=embedded_environment(self.address.secret, timed_writes=timed_writes),
                cwd=self._folder,
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
                pass_fds=sockets,
                start_new_session=True,  # Ctrl-C is for the command, which still needs the server to wind down.
            )
        reaper = threading.Thread(target=process.wait, daemon=True)
        reaper.start()
        self._pid, self._reaper = process.pid, None if door else reaper

    def wait_until_ready(self) -> None:
        host = urlsplit(self.address.api_url).netloc
        try:
            with contextlib.closing(http.client.HTTPConnection(host, timeout=START_S)) as connection:
                connection.request("GET", "/api/health")
                connection.getresponse().read()
        except OSError as error:
            raise TwoclocksError(
                f"The embedded Prefect server did not start ({error}). See {self._folder / 'embedded.log'}."
            ) from None

    @property
    def alive(self) -> bool:
        return not self._hangs_up_within(0.0)

    def is_busy(self) -> bool:
        """Whether it has used the processor since this was last asked. That tells a slow server from a hung one."""
        before = self._worked_s
        with contextlib.suppress(psutil.Error):
            times = psutil.Process(self._pid).cpu_times()
            self._worked_s = times.user + times.system
        return self._worked_s > before

    def leave(self, wait_s: float) -> None:
        """Wait while it records what it has received. It finishes that even if it takes longer than `wait_s`."""
        with self._held, contextlib.suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)
            if self._hangs_up_within(wait_s) and self._reaper:
                self._reaper.join(1.0)

    def _hangs_up_within(self, seconds: float) -> bool:
        """After its greeting the server sends nothing, so the line is readable only at its end."""
        return bool(multiprocessing.connection.wait([self._line], seconds))


def _new_door(path: Path) -> socket.socket:
    """A server that still waits at the old one sees that it is gone, and ends."""
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as door:
        door.bind(str(path))
        path.chmod(0o600)
        door.listen()
        return door.dup()


def _installed() -> str:
    """Changes whenever twoclocks or Prefect is installed again, under any version number."""
    prefect = importlib.util.find_spec("prefect")
    assert prefect and prefect.origin
    return " ".join(f"{file}@{os.stat(file).st_mtime_ns}" for file in (__file__, prefect.origin))
