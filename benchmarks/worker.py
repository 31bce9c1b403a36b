"""The peak memory of a worker and its run, with a task run for each case: `python benchmarks/worker.py`."""

import argparse
import contextlib
import json
import tempfile
import time
from pathlib import Path

import psutil

from fleet import Machine, Plane
from harnesses import case_file
from witness import Witness


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000)
    cases, witness = parser.parse_args().cases, Witness().start()
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        folder = Path(scratch)
        plane = Plane(folder / "up")
        stack.callback(plane.kill)
        worker = plane.worker(folder / "worker")
        stack.callback(worker.kill)
        words = ["submit", case_file(folder, cases), "--url", witness.url, "--model", "m", "--json"]
        laptop = Machine(
            folder / "laptop", [*words, "--ledger", plane.url], {"TWOCLOCKS_SECRET": plane.secret}
        )
        [run] = json.loads(laptop.process.communicate()[0])["runs"]
        parent, peak = psutil.Process(worker.process.pid), (0, 0, 0)
        while "Completed:" not in worker.log:
            assert "Deferred:" not in worker.log and "Failed:" not in worker.log, worker.log
            with contextlib.suppress(psutil.NoSuchProcess):
                sizes = [process.memory_full_info() for process in (parent, *parent.children(recursive=True))]
                now = sum(size.rss for size in sizes), sizes[0].rss, sum(size.pss for size in sizes)
                peak = max(peak, now)
            time.sleep(0.5)
        assert plane.ended(run)["state_name"] == "Completed"
    both, own, shared_out = (round(size / 1e6) for size in peak)
    print(f"worker {own} MB and run {both - own} MB resident; {shared_out} MB with shared pages shared out")


if __name__ == "__main__":
    main()
