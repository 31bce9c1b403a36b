"""An app's process: its environment, what it prints, and its end together with all that it started."""

import asyncio
import contextlib
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from twoclocks.scrub import without_secrets
from twoclocks.variants.base import Access

KEPT_STDERR_CHARS = 4000
_READ_STDERR_BYTES = 32 << 10
"""More than is kept, so that a secret which the cut would split is still found whole."""
_LAST_OUTPUT_S = 1.0
_OUR_SECRETS = (
    "TWOCLOCKS_SECRET",
    "PREFECT_API_KEY",
    "PREFECT_API_AUTH_STRING",
    "PREFECT_SERVER_API_AUTH_STRING",
)
# The guard leads the app's process group. Its input ends when twoclocks dies, however that happens.
_GUARD = "trap '' HUP INT TERM; read app; read end; kill -9 ${app:+-$app} 0"


@dataclass(frozen=True)
class AppEnvironment:
    """`key_variables` and `keys` are the variables and values that hold the credentials of the sweep's endpoints.

    If the app is metered, `to_nowhere` stands in for its access while there is no unit: no call can be made with it.
    """

    key_variables: frozenset[str] = frozenset()
    keys: frozenset[str] = frozenset()
    to_nowhere: Access | None = None

    def given(self, access: Access | None) -> dict[str, str]:
        """This process's variables as the app gets them. With access to the gateway it gets no real key."""
        own = {name: value for name, value in os.environ.items() if name not in _OUR_SECRETS}
        if access is None:
            return own
        keys = {*self.keys, *(own.get(name, "").strip() for name in self.key_variables)} - {""}
        # The token takes a key's place, so that `OpenAI(api_key=os.environ["MY_KEY"])` needs no change.
        kept = {name: access.token if value.strip() in keys else value for name, value in own.items()}
        return kept | dict(access.environment)


class Child(asyncio.SubprocessProtocol):
    """A process in a group of its own, which ends when it does, when `end` is called, or when twoclocks dies.

    Its standard output goes to `on_output`. `finished` gives its exit status, once all its output has been read.
    """

    _transport: asyncio.SubprocessTransport
    _guard: subprocess.Popen[bytes]

    def __init__(self, on_output: Callable[[bytes], None]) -> None:
        self._on_output = on_output
        self._stderr = bytearray()
        self.finished: asyncio.Future[int] = asyncio.get_running_loop().create_future()

    async def start(self, argv: Sequence[str], folder: Path, environment: Mapping[str, str]) -> None:
        """Raises `OSError` if the program cannot be run."""
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            env={},
            process_group=0,
        )
        try:
            await asyncio.get_running_loop().subprocess_exec(
                lambda: self, *argv, cwd=folder, env=environment, process_group=self._guard.pid
            )
        except BaseException:
            self._kill()
            raise

    def write(self, data: bytes, *, last: bool = False) -> None:
        """Send to its standard input, and close that after the `last` data."""
        stdin = self._transport.get_pipe_transport(0)
        assert isinstance(stdin, asyncio.WriteTransport)
        stdin.write(data)
        if last:
            stdin.close()

    def take_stderr(self) -> str:
        """The end of what it has written to standard error since this was last asked, without secrets."""
        text = without_secrets(self._stderr.decode(errors="replace")).strip()
        self._stderr.clear()
        return text if len(text) <= KEPT_STDERR_CHARS else "…" + text[-KEPT_STDERR_CHARS:]

    @property
    def pid(self) -> int:
        return self._transport.get_pid()

    def group(self) -> set[int]:
        """The ids of the live processes in its group."""
        found = set()
        for pid in psutil.pids():
            with contextlib.suppress(OSError, psutil.Error):
                if (
                    os.getpgid(pid) == self._guard.pid
                    and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
                ):
                    found.add(pid)
        return found

    async def end(self) -> None:
        self._kill()
        await asyncio.shield(self.finished)

    def _kill(self) -> None:
        if self._guard.returncode is not None:
            return
        # A program such as `timeout` moves into a group of its own.
        for group in (self._guard.pid, *([self.pid] if hasattr(self, "_transport") else [])):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.SIGKILL)
        self._guard.communicate()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self._transport = transport
        with contextlib.suppress(OSError, ValueError):  # The app may have killed its whole group already.
            assert self._guard.stdin is not None
            self._guard.stdin.write(b"%d\n" % self.pid)

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 1:
            self._on_output(data)
        else:
            self._stderr += data
            del self._stderr[:-_READ_STDERR_BYTES]

    def process_exited(self) -> None:
        self._kill()
        # A daemon that has left the group may hold the pipes open for ever.
        asyncio.get_running_loop().call_later(_LAST_OUTPUT_S, self._transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self.finished.set_result(self._transport.get_returncode() or 0)
        self._transport.close()


def ending(status: int) -> str:
    """How a process ended, as in "exited with status 1"."""
    return f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}"
