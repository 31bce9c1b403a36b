"""What a sweep asks of its store: few writes for each unit, and no more after many nights."""

from collections import Counter
from pathlib import Path

from engine import plan_of, sweep
from history import Counting, list_requests, night


def test_at_a_declared_rate_a_unit_takes_little_more_than_its_intent_and_its_result(witness, tmp_path):
    store = Counting(Path(tmp_path, "ledger"))
    endpoint = {"url": witness.url, "limits": {"requests_per_minute": 3000, "tokens_per_day": 1_000_000}}
    assert sweep(plan_of(endpoint, 150), store)["complete"]
    assert store.requests["create"] <= 2.3 * 150


def test_earlier_nights_add_little_to_a_run_or_to_list(witness, tmp_path):
    store = Counting(Path(tmp_path, "ledger"))
    costs: list[Counter] = [night(store, witness.url, number, units=4) for number in range(60)]
    assert max(cost.total() for cost in costs) <= 2 * costs[0].total()
    assert list_requests(store) <= 3 * 60
