"""Starting the supervisor, and holding its job to limits on time, memory and output."""

import contextlib
import marshal
import os
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal

import psutil

from twoclocks.errors import BadInput
from twoclocks.text import excerpt

SUPERVISOR = Path(__file__).with_name("supervisor.py")
MAX_FILE_BYTES = 4 << 30
MAX_PROCESSES = 8192
KEPT_OUTPUT_BYTES = 256 << 10
_WATCH_EVERY_S = 0.25
_CLEAN_UP_S = 5.0

Overrun = Literal["time", "memory", "output"]


class CannotStart(BadInput):
    """A run whose code never began, so it says nothing about it. `supervised` is false if bubblewrap failed."""

    def __init__(self, why: str, supervised: bool = False) -> None:
        super().__init__(why, supervised)
        self.why, self.supervised = why, supervised

    def __str__(self) -> str:
        return f"The guarded runner could not start: {self.why}."


@dataclass(frozen=True)
class CodeLimits:
    """The time, memory and output that guarded code may use."""

    seconds: float
    memory_mb: int = 4096
    output_mb: int = 64


@dataclass(frozen=True)
class CodeResult:
    """How guarded code ended. `output` is the end of stdout and stderr. A negative `exit_code` is a signal."""

    exit_code: int
    overran: Overrun | None
    output: str
    wall_s: float

    @property
    def passed(self) -> bool:
        return self.exit_code == 0 and self.overran is None

    @property
    def ending(self) -> str:
        if self.overran:
            return f"stopped at its {self.overran} limit"
        return f"exit {self.exit_code}" if self.exit_code >= 0 else f"killed by signal {-self.exit_code}"


def supervise(
    wrapper: Sequence[str], job: dict[str, Any], limits: CodeLimits, stop: threading.Event
) -> CodeResult:
    rlimits = {"RLIMIT_CORE": 0, "RLIMIT_FSIZE": MAX_FILE_BYTES, "RLIMIT_NPROC": MAX_PROCESSES}
    if sys.platform == "linux":
        # Unlike RLIMIT_AS, this leaves out the address space that Node, Go and the JVM only reserve.
        rlimits["RLIMIT_DATA"] = limits.memory_mb << 20
    began = time.monotonic()
    reading, writing = os.pipe()
    with open(reading, "rb") as report:
        try:
            process = subprocess.Popen(
                [*wrapper, sys.executable, "-I", "-S", str(SUPERVISOR), str(writing)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[writing],
                env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
                start_new_session=True,
            )
        except OSError as error:
            raise CannotStart(str(error)) from None
        finally:
            os.close(writing)
        with process:
            assert process.stdin and process.stdout
            try:
                with contextlib.suppress(BrokenPipeError):
                    process.stdin.write(marshal.dumps({**job, "rlimits": rlimits}))
                overran, output = _watch(process, process.stdout, limits, stop)
            finally:
                process.stdin.close()
                try:
                    process.wait(_CLEAN_UP_S)
                except subprocess.TimeoutExpired:
                    os.killpg(process.pid, signal.SIGKILL)
        said = dict(line.partition(" ")[::2] for line in report.read().decode().splitlines())
    text = output.decode(errors="replace")
    if "started" not in said or "refused" in said:
        raise CannotStart(said.get("refused") or excerpt(text) or "it ended at once", "started" in said)
    return CodeResult(int(said.get("ended", -signal.SIGKILL)), overran, text, time.monotonic() - began)


def _watch(
    process: subprocess.Popen[bytes], stream: IO[bytes], limits: CodeLimits, stop: threading.Event
) -> tuple[Overrun | None, bytearray]:
    """Read the output until it ends, or a limit is passed."""
    kept, written = bytearray(), 0
    began = watched = time.monotonic()
    with selectors.PollSelector() as selector:
        selector.register(stream, selectors.EVENT_READ)
        while not stop.is_set():
            # Asked first, so that what it wrote just before it ended is still read.
            ended = process.poll() is not None
            if selector.select(0 if ended else _WATCH_EVERY_S):
                if not (chunk := stream.read(1 << 16)):
                    break
                written += len(chunk)
                kept += chunk
                del kept[:-KEPT_OUTPUT_BYTES]
            elif ended:
                break
            now = time.monotonic()
            if written > limits.output_mb << 20:
                return "output", kept
            if now - began > limits.seconds and process.poll() is None:
                return "time", kept
            if now - watched >= _WATCH_EVERY_S:
                watched = now
                if _resident_bytes(process.pid) > limits.memory_mb << 20:
                    return "memory", kept
    return None, kept


def _resident_bytes(pid: int) -> int:
    """The kernel's limit is for each process, so the sum is watched from here."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                total += child.memory_info().rss
    return total
