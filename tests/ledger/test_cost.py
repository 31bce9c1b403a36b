"""What a sweep asks of its store: few writes for each unit, and no more after many nights."""

import asyncio
import math

import pytest

from engine import plan_of, sweep
from history import Counting, ServedLedger
from twoclocks.calls.caller import calling
from twoclocks.calls.lease import Lease
from twoclocks.clock import Clock
from twoclocks.ledger.sweeps import Origin
from twoclocks.sweep.engine import Steps, run_sweep
from twoclocks.sweep.job import Job
from twoclocks.sweep.options import RunOptions


def test_at_a_declared_rate_a_unit_takes_little_more_than_its_intent_and_its_result(witness, tmp_path):
    store = Counting(tmp_path / "ledger")
    endpoint = {"url": witness.url, "limits": {"requests_per_minute": 3000, "tokens_per_day": 1_000_000}}
    assert sweep(plan_of(endpoint, 150), store)["complete"]
    assert store.requests["create"] <= 2.3 * 150


async def requests_of(plan, store):
    job = Job(plan, RunOptions(), Origin(command="twoclocks sweep", ledger=None, submitted=False))
    store.requests.clear()
    async with calling(store, Lease(Clock(), math.inf, None)) as caller:
        assert (await run_sweep(job, caller, Steps())).summary["complete"]
    return store.requests.total()


@pytest.mark.servers
def test_earlier_nights_add_little_to_a_run_or_to_list(witness, tmp_path):
    ledger = ServedLedger(tmp_path / "ledger")
    endpoint = {"url": witness.url, "limits": {"requests_per_minute": 60_000}}
    plans = (plan_of(endpoint, 4, name=f"night-{night}") for night in range(60))
    costs = [asyncio.run(requests_of(plan, ledger.store)) for plan in plans]
    assert max(costs) <= 2 * costs[0]
    assert ledger.cost("list").total() <= 3 * 60
