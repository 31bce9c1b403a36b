"""Each command and the Python API on inputs of many shapes: `python benchmarks/inputs.py`.

It prints a Markdown table of whole processes, with `twoclocks up` running. `--s3` needs the AWS_* variables.
"""

import argparse
import contextlib
import json
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from fleet import Plane
from harnesses import TWOCLOCKS, Measured, endpoint, measure
from witness import arithmetic_cases, long_texts


@dataclass(frozen=True)
class Shape:
    title: str
    cases: int
    variants: int = 1
    long_prompts: bool = False
    long_replies: bool = False
    concurrency: int = 32
    store: str = "folder"


SHAPES = {
    "small": Shape("40 cases", 40),
    "large": Shape("100,000 cases", 100_000),
    "prompts": Shape("5,000 prompts of 20 kB", 5000, long_prompts=True),
    "replies": Shape("20,000 replies of 20 kB", 20_000, long_replies=True),
    "variants": Shape("500 cases, 20 variants", 500, variants=20),
    "commits": Shape("5,000 cases, one at a time", 5000, concurrency=1),
    "http": Shape("10,000 cases, HTTP ledger", 10_000, store="http"),
    "s3": Shape("10,000 cases, S3 ledger", 10_000, store="s3"),
}
RUN_SWEEP = "run_sweep('sweep.yaml', concurrency={concurrency}, cases_per_task=100)"
STEPS = {
    "plan": "plan sweep.yaml",
    "sweep": "sweep sweep.yaml --concurrency {concurrency} --cases-per-task 100",
    "sweep, finished": "sweep sweep.yaml",
    "summary": "summary s",
    "summary --html": "summary s --html r.html",
    "summary --csv": "summary s --csv r.csv",
    "list": "list",
    "show": "show s",
    "show CASE": "show s c7",
    "audit": "audit s",
    "spend": "spend",
    "resolve --errors": "resolve s --errors",
    "read_summary()": "read_summary('s')",
    "read_units()": "read_units('s')",
    "sweep, another scorer": "sweep sweep.yaml --scorer contains --cases-per-task 100",
    "run_sweep()": RUN_SWEEP,
}


def write_sweep(shape: Shape, url: str) -> None:
    texts = long_texts()
    with open("cases.jsonl", "w") as file:
        for number, case in enumerate(arithmetic_cases(shape.cases)):
            before = f"{texts[number % len(texts)]} " if shape.long_prompts else ""
            print(json.dumps(case | {"input": before + case["input"]}), file=file)
    variants = {f"v{number}": f"m{number}" for number in range(shape.variants)}
    sweep = {"name": "s", "cases": "cases.jsonl", "endpoint": url, "variants": variants}
    Path("sweep.yaml").write_text(json.dumps(sweep))


def run_step(step: str) -> tuple[Measured, str]:
    """Runs a command, or a call of the Python API, and gives what it printed too. It must succeed."""
    python, log = [sys.executable, "-c", f"from twoclocks import *; {step}"], Path("log.txt")
    log.unlink(missing_ok=True)
    run = measure(python if re.match(r"\w+\(", step) else [*TWOCLOCKS, *shlex.split(step)], log)
    assert run.status == 0, f"{step}: {log.read_text()[-2000:]}"
    return run, log.read_text()


@contextlib.contextmanager
def beside_up(folder: Path, ledger: Callable[[Plane], str] = lambda plane: "ledger") -> Iterator[Plane]:
    """Inside, commands run in the folder, with a `twoclocks up` and a ledger of their own."""
    quiet = {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
    plane = Plane(folder, env=quiet)
    try:
        own = {"TWOCLOCKS_HOME": str(folder / "home"), "TWOCLOCKS_LEDGER": ledger(plane)}
        with contextlib.chdir(folder), mock.patch.dict(os.environ, quiet | own):
            yield plane
    finally:
        plane.kill()


def print_table(columns: dict[str, dict[str, str]]) -> None:
    """Each column has its cells by step."""
    print(f"| | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for title in next(iter(columns.values())):
        print(f"| `{title}` | {' | '.join(cells.get(title, '') for cells in columns.values())} |")


def timed(step: str, shape: Shape) -> str:
    if step == RUN_SWEEP:  # A new name calls again.
        Path("sweep.yaml").write_text(Path("sweep.yaml").read_text().replace('"s"', '"again"'))
    return str(run_step(step.format(concurrency=shape.concurrency))[0])


def column(name: str, work: Path, port: int, s3: str | None) -> dict[str, str]:
    shape = SHAPES[name]

    def ledger(plane: Plane) -> str:
        return {"folder": "ledger", "http": plane.url, "s3": f"{s3}/{work.name}"}[shape.store]

    with endpoint(port, *["--long-replies"] * shape.long_replies) as served, beside_up(work / name, ledger):
        write_sweep(shape, served.url)
        return {title: timed(step, shape) for title, step in STEPS.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--s3", metavar="s3://BUCKET")
    parser.add_argument("--port", type=int, default=8911)
    args = parser.parse_args()
    names = [name for name in args.shapes if args.s3 or SHAPES[name].store != "s3"]
    with tempfile.TemporaryDirectory() as work:
        print_table({SHAPES[name].title: column(name, Path(work), args.port, args.s3) for name in names})


if __name__ == "__main__":
    main()
