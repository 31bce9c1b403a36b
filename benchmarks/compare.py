"""twoclocks beside four peers, in one run: `python benchmarks/compare.py FOLDER`.

It installs the peers in FOLDER, which needs uv and micromamba, and prints a Markdown table.
"""

import argparse
import contextlib
import os
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import psutil

from fleet import Plane
from harnesses import (
    HERE,
    PEERS,
    TWOCLOCKS,
    Endpoint,
    Measured,
    case_file,
    command,
    endpoint,
    measure,
    on_an_agent,
    on_prefect_alone,
    on_two_models,
)
from twoclocks.control.embedded import EmbeddedServer
from twoclocks.control.environment import Address, own_profile

GROUPED = ("--cases-per-task", 100)
PATIENCE_S = 30
REPEAT_UNDER_S = 30
# What is done to the server at PREFECT_API_URL, and after how many answers.
SIGNALS = {
    "alive": (signal.SIGCONT, 100),
    "killed": (signal.SIGKILL, 100),
    "hung": (signal.SIGSTOP, 100),
    "hung-before": (signal.SIGSTOP, 0),
}


@dataclass(frozen=True)
class Job:
    title: str
    cases: int
    show: Callable[[Measured, dict[str, float]], str]
    witness: tuple[object, ...] = ()
    flags: tuple[object, ...] = ()
    concurrency: int = 32
    server: str = "up"
    """Prefect's: `up`, an embedded one that is `warm` or `cold`, or one of `SIGNALS`."""
    peers: bool = True
    runs: int = 1
    kill_at: int | None = None
    patience_s: float = 600
    preamble: str = ""
    words: Callable[..., list[object]] = command
    script: str = "witness.py"
    only: str | None = None
    """The one peer that can do the job, if not all can."""


def seconds(run: Measured, stats: dict[str, float]) -> str:
    finished = run.status in (0, 100)  # promptfoo exits 100 if any answer is wrong.
    return str(run) if finished else ending(run, stats)


def span(run: Measured, stats: dict[str, float]) -> str:
    return f"{stats['span_s']:.1f} s"


def throttled(run: Measured, stats: dict[str, float]) -> str:
    finished = stats["distinct"] >= 300
    return f"{span(run, stats) if finished else ending(run, stats)}, {stats['refused']} refusals"


def on_a_tier(run: Measured, stats: dict[str, float]) -> str:
    lost = 2 * JOBS["tier"].cases - stats["answered"]
    how = "stopped at " if run.status is None else ""
    return f"{how}{run.seconds:.0f} s, {stats['refused']} refusals, {lost} lost"


def ending(run: Measured, stats: dict[str, float]) -> str:
    how = "still waiting" if run.status is None else f"exit {run.status}"
    return f"{how} after {run.seconds:.0f} s and {stats['served']} answers"


def paid_twice(run: Measured, stats: dict[str, float]) -> str:
    return str(stats["repeats"])


def agent_seconds(run: Measured, stats: dict[str, float]) -> str:
    """Inspect exits 0 even if the agent failed, so the calls are counted."""
    return seconds(run, stats) if stats["served"] >= 2400 else ending(run, stats)


def agent_paid_twice(run: Measured, stats: dict[str, float]) -> str:
    """An agent that starts over gets other replies, so its later requests are not repeats."""
    return str(stats["served"] - 2400) if stats["served"] >= 2400 else ending(run, stats)


AGENT = {"witness": ("--steps", 11), "words": on_an_agent, "script": "dialects.py", "only": "Inspect"}
JOBS = {
    "40": Job("40 cases, warm embedded server", 40, seconds, server="warm", runs=5),
    "320": Job("320 cases, warm embedded server", 320, seconds, server="warm", runs=5),
    "40-cold": Job("40 cases, cold embedded server", 40, seconds, server="cold", runs=3),
    "320-cold": Job("320 cases, cold embedded server", 320, seconds, server="cold", runs=3),
    **{
        f"server-{server}": Job(
            f"320 cases, Prefect's server {how}", 320, seconds, server=server, peers=False
        )
        for server, how in {
            "alive": "alive",
            "killed": "killed at 100",
            "hung": "hung at 100",
            "hung-before": "hung from the start",
        }.items()
    },
    "2000": Job("2,000 cases, a task run each", 2000, seconds, runs=3),
    **{
        f"{count}-empty": Job(
            f"{count:,} empty task runs, Prefect alone",
            count,
            seconds,
            peers=False,
            runs=3,
            words=on_prefect_alone,
        )
        for count in (320, 2000)
    },
    "10000": Job("10,000 cases, grouped", 10_000, seconds, flags=GROUPED, runs=3),
    "each": Job("10,000 cases, a task run each", 10_000, seconds, peers=False),
    "100000": Job("100,000 cases, grouped", 100_000, seconds, flags=GROUPED, peers=False),
    "latency": Job(
        "2,000 at 200 ms, 64 at once: span (ideal 6.25 s)",
        2000,
        span,
        ("--latency-ms", 200),
        concurrency=64,
        runs=3,
    ),
    "throttle": Job("300 at 20 a second: span (ideal 15 s)", 300, throttled, ("--rps", 20)),
    "declared": Job(
        "The same, declared", 300, throttled, ("--rps", 20), ("--requests-per-minute", 1200), peers=False
    ),
    "tier": Job(
        "2 models at 6,000 tokens a minute each, 120 cases of 100 tokens (ideal 60 s)",
        120,
        on_a_tier,
        ("--tpm", 6000, "--latency-ms", 500),
        patience_s=240,
        preamble="Reply with the number alone. " * 12 + "Here is the question. ",
        words=on_two_models,
    ),
    "quota": Job("The quota ends at 200 of 300", 300, ending, ("--quota-calls", 200), patience_s=PATIENCE_S),
    "kill": Job(
        "Killed at 300 of 600, 16 at once: paid twice",
        600,
        paid_twice,
        ("--latency-ms", 100),
        concurrency=16,
        kill_at=300,
    ),
    "agent": Job("An agent of 12 calls, 200 cases", 200, agent_seconds, **AGENT),
    "agent-kill": Job(
        "The same, killed at 1,200 calls: paid twice", 200, agent_paid_twice, kill_at=1200, **AGENT
    ),
}


class Bench:
    def __init__(self, work: Path, port: int, plane: Plane) -> None:
        self.work, self.port, self.plane = work, port, plane
        self.ours: dict[str, Path] = {}

    def row(self, name: str, peers: list[str]) -> list[str]:
        """The harnesses take turns, so that a slow spell of the machine falls on all. Each gives its median."""
        job = JOBS[name]
        results: dict[str, list[tuple[Measured, dict[str, float]]]] = {
            harness: []
            for harness in ["twoclocks", *peers * job.peers]
            if job.only in (None, harness) or harness not in PEERS
        }
        if job.server in ("warm", "cold"):  # It makes the database, and leaves the warm server.
            self._run(name, job, "twoclocks")
        for _ in range(job.runs):
            for harness, runs in results.items():
                if not runs or runs[0][0].seconds < REPEAT_UNDER_S:
                    runs.append(self._run(name, job, harness))
        cells = [
            job.show(
                *sorted(runs, key=lambda r: r[1]["span_s"] if job.show is span else r[0].seconds)[
                    len(runs) // 2
                ]
            )
            for runs in results.values()
        ]
        shown = dict(zip(results, cells, strict=True))
        return [shown.get(harness, "") for harness in ["twoclocks", *peers]]

    def _run(self, name: str, job: Job, harness: str) -> tuple[Measured, dict[str, float]]:
        folder = Path(tempfile.mkdtemp(prefix=f"{harness}-{name}-", dir=self.work))
        self.ours.setdefault(name, folder)  # twoclocks goes first.
        os.environ["TWOCLOCKS_HOME"] = str(
            self.plane.folder / "home" if job.server == "up" else self.work / "embedded"
        )
        os.environ["TWOCLOCKS_KEEP_WARM"] = "10m" if job.server == "warm" else "off"
        self._wait_until_idle()
        with (
            endpoint(self.port, *job.witness, script=job.script) as served,
            _signalled(*SIGNALS[job.server], served) if job.server in SIGNALS else contextlib.nullcontext(),
            self._as_a_client() if job.words is on_prefect_alone else contextlib.nullcontext(),
        ):
            cases = case_file(self.work, job.cases, job.preamble)
            words = job.words(harness, served.url, cases, job.concurrency, folder, *job.flags)
            if job.kill_at:
                measure(words, folder / "log", lambda: _served(served) >= job.kill_at)
            give_up = time.monotonic() + job.patience_s
            return measure(words, folder / "log", lambda: time.monotonic() > give_up), served.stats()

    def _as_a_client(self) -> contextlib.AbstractContextManager[object]:
        """The settings with which a sweep uses `up`."""
        address = Address(f"{self.plane.url}/api", self.plane.secret)
        return mock.patch.dict(
            os.environ, own_profile() | address.client_settings() | address.without_proxy()
        )

    def _wait_until_idle(self) -> None:
        """`up` may still be recording the last run."""
        while psutil.Process(self.plane.process.pid).cpu_percent(0.5) > 15:
            pass

    def reading(self, words: list[object]) -> str:
        runs = [measure([*TWOCLOCKS, *words], self.work / "log") for _ in range(3)]
        assert all(run.status == 0 for run in runs), (self.work / "log").read_text()
        return f"{statistics.median(run.seconds for run in runs):.2f} s"


def _served(served: Endpoint) -> float:
    return served.stats()["served"]


@contextlib.contextmanager
def _signalled(number: signal.Signals, after: int, served: Endpoint) -> Iterator[None]:
    """Puts a server at PREFECT_API_URL, and sends it the signal once that many calls are answered."""
    before, server, over = psutil.Process().children(), EmbeddedServer(timed_writes=True), threading.Event()
    (process,) = set(psutil.Process().children()) - set(before)
    server.wait_until_ready()

    def send() -> None:
        while _served(served) < after and not over.wait(0.01):
            pass
        process.send_signal(number)

    (sending := threading.Thread(target=send)).start()
    try:
        with mock.patch.dict(os.environ, server.address.client_settings()):
            yield
    finally:
        over.set()
        sending.join()
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
        server.leave(10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", nargs="+", choices=[*JOBS, "reading"], default=[*JOBS, "reading"])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--port", type=int, default=8911)
    args = parser.parse_args()
    os.environ.update(
        PEERS=str(args.folder.absolute()), DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false"
    )
    if args.peers:
        subprocess.run([HERE / "peers" / "install.sh"], check=True, stdout=subprocess.DEVNULL)
    with tempfile.TemporaryDirectory() as work, contextlib.ExitStack() as stack:
        plane = Plane(Path(work, "up"))
        stack.callback(plane.kill)
        bench = Bench(Path(work), args.port, plane)
        print(
            f"| | twoclocks |{''.join(f' {peer} |' for peer in args.peers)}\n|---|---|{'---|' * len(args.peers)}"
        )
        for name in (name for name in args.jobs if name in JOBS):
            print(f"| {' | '.join([JOBS[name].title, *bench.row(name, args.peers)])} |", flush=True)
        if "reading" in args.jobs:
            JOBS["serial"] = Job("", 10_000, seconds, flags=GROUPED, concurrency=1)
            bench.row("serial", [])
            titles = {"100000": "`summary` of 100,000 units", "serial": "`summary` of 10,000, a commit each"}
            for name, title in titles.items():
                if folder := bench.ours.get(name):
                    took = bench.reading(["summary", folder.name, "--ledger", folder / "ledger"])
                    print(f"| {title} | {took} |{' |' * len(args.peers)}")
            print(f"| `--help` | {bench.reading(['--help'])} |{' |' * len(args.peers)}")


if __name__ == "__main__":
    main()
