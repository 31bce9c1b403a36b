"""What a ledger's history costs: `python benchmarks/history.py` runs 200 nightly sweeps of 300 units."""

import argparse
import asyncio
import math
import tempfile
from collections import Counter
from pathlib import Path

from twoclocks.calls.caller import calling
from twoclocks.calls.lease import Lease
from twoclocks.cases.source import cases_from_rows
from twoclocks.clock import Clock
from twoclocks.ledger.folder import FolderStore
from twoclocks.ledger.sweeps import Origin, sweep_files, sweep_names
from twoclocks.results.saved import saved_or_new_summary
from twoclocks.sweep.engine import Steps, run_sweep
from twoclocks.sweep.job import Job
from twoclocks.sweep.options import RunOptions
from twoclocks.sweep.plan import make_plan
from twoclocks.sweep.spec import SweepSpec
from witness import Witness, arithmetic_cases


class Counting(FolderStore):
    """Counts requests as a bucket would: a listing takes one for each thousand files."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.requests: Counter[str] = Counter()

    def get(self, path):
        self.requests["get"] += 1
        return super().get(path)

    def create(self, path, data):
        self.requests["create"] += 1
        return super().create(path, data)

    def list(self, folder):
        entries = super().list(folder)
        self.requests["list"] += max(1, math.ceil(len(entries) / 1000))
        return entries


def night(store: Counting, url: str, number: int, units: int, rate: int = 60_000) -> Counter[str]:
    """The requests of one new sweep, at a declared rate."""
    endpoint = {"url": url, "limits": {"requests_per_minute": rate}}
    spec = SweepSpec.model_validate(
        {"name": f"night-{number}", "cases": "rows", "endpoint": endpoint, "variants": {"a": "a"}}
    )
    plan = make_plan(spec, Path.cwd(), cases_from_rows(arithmetic_cases(units)))
    job = Job(plan, RunOptions(), Origin(command="twoclocks sweep", ledger=None, submitted=False))

    async def run() -> None:
        async with calling(store, Lease(Clock(), math.inf, None)) as caller:
            assert (await run_sweep(job, caller, Steps())).summary["complete"]

    store.requests.clear()
    asyncio.run(run())
    return store.requests.copy()


def list_requests(store: Counting) -> int:
    store.requests.clear()
    for name in sweep_names(store):
        saved_or_new_summary(sweep_files(store, name))
    return store.requests.total()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=200)
    nights, url = parser.parse_args().nights, Witness().start().url
    with tempfile.TemporaryDirectory() as new, tempfile.TemporaryDirectory() as old:
        store = Counting(Path(old))
        for number in range(nights):
            night(store, url, number, 300)
        for title, ledger in {"A new ledger": Counting(Path(new)), f"After {nights} nights": store}.items():
            cost = night(ledger, url, nights, 300, rate=1200)
            print(f"{title}: {cost.total():,} requests, {cost['create'] / 300:.2f} writes a unit")
        print(f"list: {list_requests(store) / (nights + 1):.2f} requests a sweep")
