"""Running twoclocks and its peers as whole processes against one counting endpoint."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import httpx

from witness import arithmetic_cases

HERE = Path(__file__).parent
PEERS = {"Inspect": "inspect", "lm-eval": "lmeval", "promptfoo": "promptfoo", "pydantic-evals": "pydantic"}
TWOCLOCKS = [sys.executable, "-m", "twoclocks"]


@dataclass(frozen=True)
class Measured:
    """`status` is None if the process was stopped from outside."""

    seconds: float
    peak_mb: float
    status: int | None
    processor_s: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.peak_mb:.0f} MB"


class Endpoint:
    def __init__(self, port: int) -> None:
        self.url = f"http://127.0.0.1:{port}/v1"
        self._client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)

    def stats(self) -> dict[str, float]:
        return self._client.get("/stats").json()


@contextlib.contextmanager
def endpoint(port: int, *flags: object, script: str = "witness.py") -> Iterator[Endpoint]:
    """The witness, in a process of its own."""
    with subprocess.Popen([sys.executable, HERE / script, "--port", str(port), *map(str, flags)]) as process:
        try:
            served = Endpoint(port)
            while process.poll() is None:
                with contextlib.suppress(httpx.TransportError):
                    served.stats()
                    break
                time.sleep(0.05)
            yield served
        finally:
            process.kill()


def case_file(folder: Path, count: int, preamble: str = "") -> Path:
    path = folder / f"cases{count}-{len(preamble)}.jsonl"
    if not path.exists():
        cases = (case | {"input": preamble + case["input"]} for case in arithmetic_cases(count))
        path.write_text("".join(json.dumps(case) + "\n" for case in cases))
    return path


def command(
    harness: str, url: str, cases: Path, concurrency: int, folder: Path, *flags: object
) -> list[object]:
    """The same `folder` again resumes."""
    if harness in PEERS:
        return [HERE / "peers" / f"run_{PEERS[harness]}.sh", url, cases, concurrency, folder]
    sweep = [
        "sweep",
        cases,
        "--url",
        url,
        "--model",
        "m",
        "--name",
        folder.name,
        "--ledger",
        folder / "ledger",
    ]
    return [*TWOCLOCKS, *sweep, "--concurrency", concurrency, *flags]


def on_two_models(harness: str, url: str, cases: Path, concurrency: int, folder: Path) -> list[object]:
    """A peer runs once for each model, side by side, so that neither model waits for the other."""
    if harness not in PEERS:
        return command(harness, url, cases, concurrency, folder, "--model", "m-b")
    runs = [
        f"MODEL={model} {shlex.join(map(str, command(harness, url, cases, concurrency, folder / model)))}"
        for model in ("m", "m-b")
    ]
    return ["bash", "-c", f"{runs[0]} & {runs[1]}; status=$?; wait $! && exit $status"]


def on_an_agent(harness: str, url: str, cases: Path, concurrency: int, folder: Path) -> list[object]:
    """The same agent on the OpenAI SDK: as a function of ours, or through Inspect's agent bridge."""
    if harness in PEERS:
        return [HERE / "peers" / "run_inspect_agent.sh", url, cases, concurrency, folder]
    shutil.copy(HERE / "agents" / "on_openai.py", folder)
    agent = {"function": "on_openai.py:awaiting", "on_lost": "replay"}
    (folder / "s.yaml").write_text(
        json.dumps({"cases": str(cases), "endpoint": url, "variants": {"a": agent}})
    )
    flags = ["--name", folder.name, "--ledger", folder / "ledger", "--concurrency", concurrency]
    return [*TWOCLOCKS, "sweep", folder / "s.yaml", *flags]


def on_prefect_alone(harness: str, url: str, cases: Path, concurrency: int, folder: Path) -> list[object]:
    """An empty task run for each case."""
    return [sys.executable, HERE / "prefect_alone.py", len(cases.read_text().splitlines()), concurrency]


def measure(words: list[object], log: Path, stop_when: Callable[[], bool] = lambda: False) -> Measured:
    """Peak memory is that of the largest process, not of the sum."""
    began, ended, stopped = time.monotonic(), threading.Event(), threading.Event()
    with log.open("ab") as output:
        process = subprocess.Popen(
            list(map(str, words)),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    def watch() -> None:
        while not ended.wait(0.01):
            if stop_when():
                stopped.set()
                os.killpg(process.pid, signal.SIGKILL)
                return

    threading.Thread(target=watch, daemon=True).start()
    _, status, usage = os.wait4(process.pid, 0)
    ended.set()
    process.returncode = os.waitstatus_to_exitcode(status)
    peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    status = None if stopped.is_set() else process.returncode
    return Measured(time.monotonic() - began, peak_mb, status, usage.ru_utime + usage.ru_stime)
