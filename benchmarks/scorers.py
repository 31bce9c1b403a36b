"""Several scorers in one sweep: `python benchmarks/scorers.py time`, `verdicts` or `coverage`."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from twoclocks.results.fixed_sample import mean_interval
from twoclocks.results.pairing import Observations
from twoclocks.results.verdicts import compare_at_end
from witness import Witness, arithmetic_cases

TEN = {
    "exact": "exact",
    "number": "number",
    "contains": "contains",
    "json": "json",
    "digits": {"type": "regex", "pattern": r"(\d+)"},
    "strict": {"type": "exact", "strict": True},
    "close": {"type": "number", "tolerance": 1},
    "anywhere": {"type": "contains", "whole_words": False},
    "plain": {"type": "contains", "value": "as an AI", "negate": True},
    "valid": {"type": "json", "strict": True},
}
SHAPES = {
    "uniform": (0.5, lambda rng, n: rng.random(n)),
    "skewed low": (0.2 / 4.2, lambda rng, n: rng.beta(0.2, 4, n)),
    "skewed high": (8 / 8.5, lambda rng, n: rng.beta(8, 0.5, n)),
    "rare zeros": (0.97 * 0.9, lambda rng, n: (rng.random(n) < 0.97) * rng.uniform(0.85, 0.95, n)),
    "five grades": (0.85, lambda rng, n: rng.choice(5, n, p=[0.02, 0.03, 0.1, 0.23, 0.62]) / 4),
}


def timed(cases: int, flags: list[str]) -> None:
    """The whole command, against an endpoint that answers at once. The first run only warms the caches."""
    witness = Witness().start()
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "cases.jsonl").write_text("\n".join(map(json.dumps, arithmetic_cases(cases))))
        for name, scorers, limit in (("warm", 1, 10), ("one", 1, cases), ("ten", 10, cases)):
            spec = {"cases": "cases.jsonl", "endpoint": witness.url, "variants": {"a": "a"}, "limit": limit}
            path = Path(folder) / f"{name}.yaml"
            path.write_text(json.dumps(spec | {"scorers": dict(list(TEN.items())[:scorers])}))
            command = [sys.executable, "-m", "twoclocks", "sweep", str(path), "--ledger", f"{folder}/ledger"]
            began, before = time.monotonic(), _cpu_s()
            subprocess.run([*command, *flags], check=True, capture_output=True)
            if name != "warm":
                print(
                    f"{name}: {time.monotonic() - began:.1f} s, {_cpu_s() - before:.1f} s of CPU", flush=True
                )
    witness.stop()


def _cpu_s() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def verdicts(sweeps: int) -> None:
    """No variant differs. The four later scorers are independent, which is the worst case for the correction."""
    rng = np.random.default_rng(0)
    later = [
        (False, lambda rng, n: (rng.random(n) < 0.5) * 1.0),
        (False, lambda rng, n: (rng.random(n) < 0.9) * 1.0),
        (True, SHAPES["five grades"][1]),
        (True, SHAPES["skewed low"][1]),
    ]
    for cases, variants in ((30, 2), (300, 2), (100, 4)):
        false = 0
        for _ in range(sweeps):
            found = []
            for numeric, draw in later:
                drawn = {str(variant): draw(rng, cases) for variant in range(variants)}
                results = {name: Observations(x, np.ones(cases), x, x) for name, x in drawn.items()}
                found += compare_at_end(results, numeric=numeric, family=len(later))
            false += any(comparison["verdict"] in ("better", "worse") for comparison in found)
        print(
            f"{cases} cases, {variants} variants: {false} of {sweeps} sweeps had a false verdict", flush=True
        )


def coverage(sweeps: int) -> None:
    rng = np.random.default_rng(0)
    for name, (mean, draw) in SHAPES.items():
        for cases in (20, 200):
            held = sum(
                low <= mean <= high for low, high in (mean_interval(draw(rng, cases)) for _ in range(sweeps))
            )
            print(
                f"{name}, {cases} cases: {held / sweeps:.1%} of {sweeps} intervals held the mean", flush=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the timed command.")
    parser.add_argument("measure", choices=("time", "verdicts", "coverage"))
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--sweeps", type=int, default=1000)
    args, flags = parser.parse_known_args()
    if args.measure == "time":
        timed(args.cases, flags)
    else:
        {"verdicts": verdicts, "coverage": coverage}[args.measure](args.sweeps)
