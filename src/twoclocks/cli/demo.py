"""`twoclocks demo`: the real sweep command, killed part-way and resumed, over recorded replies."""

import argparse
import itertools
import os
import shlex
import subprocess
import sys
import time
from importlib.resources import files
from pathlib import Path

from twoclocks.cli.output import say
from twoclocks.cli.session import command_session
from twoclocks.cli.summary import check_report_arguments, report, report_arguments
from twoclocks.errors import Exit, TwoclocksError
from twoclocks.ledger.store import open_store

_DELAY_S = 0.1
_CONCURRENCY = 16


def arguments(parser: argparse.ArgumentParser) -> None:
    report_arguments(parser)


def run(args: argparse.Namespace) -> int:
    check_report_arguments(args)
    with command_session() as session:
        from twoclocks.ledger.sweeps import sweep_files, sweep_names
        from twoclocks.replay import Replay, read_recording, serving
        from twoclocks.report.text import render
        from twoclocks.results.summary import summarize

        folder = Path(str(files("twoclocks.data") / "demo"))
        recording = read_recording(folder / "replies.jsonl")
        replay = Replay(recording, delay_s=_DELAY_S, latency_scale=0)
        store = open_store(args.ledger)
        taken = sweep_names(store)
        name = next(
            n for n in itertools.chain(["demo"], (f"demo-{i}" for i in itertools.count(2))) if n not in taken
        )
        log = sweep_files(store, name)
        with serving(replay) as url:
            command = [sys.executable, "-m", "twoclocks", "sweep", str(folder / "sweep.yaml"), "--name", name]
            command += ["--url", url, "--endpoint-id", "demo-recording", "--concurrency", str(_CONCURRENCY)]
            command += ["--ledger", store.address]
            environment = os.environ | session.environment()

            say(
                "1. Two small models answer 320 sums. Their replies are recorded, so this needs no key or network."
            )
            session.wait_until_ready()
            with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as first:
                while first.poll() is None and replay.stats()["served"] < len(recording) // 2:
                    time.sleep(0.01)
                first.kill()
            if first.returncode >= 0:
                raise TwoclocksError(f"The demo's sweep ended early, with status {first.returncode}.")
            say(
                "\n2. Half-way, the process is killed with SIGKILL, as when a free server ends. The ledger says:\n"
            )
            say(render(summarize(log)))
            say("\n3. The same command resumes it.")
            second = subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=False)
        if second.returncode != Exit.DONE:
            raise TwoclocksError(f"The demo's sweep did not finish: status {second.returncode}.")
        stats = replay.stats()
        say(
            f"\n4. The endpoint served {stats['served']} calls; {stats['repeats']} were in flight and paid twice.\n"
        )
        status = report(log, summarize(log), args)
        ledger = f" --ledger {shlex.quote(args.ledger)}" if args.ledger else ""
        say(
            f"\nNext: twoclocks summary {name}{ledger} --html report.html, or twoclocks init for your own sweep."
        )
        return status
