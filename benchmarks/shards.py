"""How much sooner three shards finish than one, against an endpoint with 1 s latency.

    python benchmarks/shards.py

Three workers wait on one `twoclocks up`. Each time runs from the queueing of the first run to the end of the
last, so it includes the workers' polling and each run's start-up. Exits 1 below the target.
"""

import argparse
import contextlib
import json
import sys
import tempfile
from datetime import datetime
from pathlib import Path

from fleet import Machine, Plane, until
from witness import Witness, arithmetic_cases

TARGET = 2.4


def measure(plane: Plane, folder: Path, witness: Witness, shards: int, args: argparse.Namespace) -> float:
    witness.reset()
    words = ["submit", folder / "cases.jsonl", "--url", witness.url, "--model", "m", "--name", f"in-{shards}"]
    words += ["--shards", shards, "--concurrency", args.concurrency, "--ledger", plane.url, "--json"]
    laptop = Machine(folder / "laptop", words, {"TWOCLOCKS_SECRET": plane.secret})
    queued = json.loads(laptop.process.communicate()[0])["runs"]
    until(lambda: len(witness.served) >= args.cases, timeout_s=3 * args.cases / args.concurrency + 180)
    runs = [plane.ended(run) for run in queued]
    assert all(run["state_name"] == "Completed" for run in runs), runs
    assert all(calls == 1 for (_, prompt), calls in witness.served.items() if prompt.startswith("What is"))
    for run in runs:
        worker = run["labels"]["prefect.worker.name"]
        print(f"{run['name']} on {worker}: {run['start_time']} to {run['end_time']}", file=sys.stderr)
    began, ended = min(run["created"] for run in runs), max(run["end_time"] for run in runs)
    return (datetime.fromisoformat(ended) - datetime.fromisoformat(began)).total_seconds()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=720)
    parser.add_argument("--concurrency", type=int, default=4, help="of each shard")
    args = parser.parse_args()
    witness = Witness(latency_s=1.0).start()
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        folder = Path(scratch)
        (folder / "cases.jsonl").write_text(
            "".join(json.dumps(c) + "\n" for c in arithmetic_cases(args.cases))
        )
        plane = Plane(folder / "up")
        stack.callback(plane.kill)
        workers = [plane.worker(folder / f"worker-{number}") for number in range(3)]
        for worker in workers:
            stack.callback(worker.kill)
        until(lambda: all("waiting" in worker.log for worker in workers))
        one, three = (measure(plane, folder, witness, shards, args) for shards in (1, 3))
    print(json.dumps(vars(args) | {"one_s": one, "three_s": three, "speedup": round(one / three, 2)}))
    sys.exit(one / three < TARGET)


if __name__ == "__main__":
    main()
