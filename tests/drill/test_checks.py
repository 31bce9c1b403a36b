"""The drill can fail: each property is broken in a ledger that had it."""

import time
from pathlib import Path

import pytest

from engine import files, plan_of, records, sweep
from ledgers import commit_rows
from twoclocks.calls.state import day_of
from twoclocks.drill.checks import Checker
from twoclocks.drill.faults import SeenCall
from twoclocks.drill.orders import KillPoint, Shortage, seeded
from twoclocks.results.summary import summarize

TODAY = day_of(time.time(), "UTC")
NEW = {"key": "new", "attempt_id": None, "latency_s": None}
SCHEDULED = {"state": "scheduled", "revision": 1, "position": 9, "tags": "[]", **NEW}
INTENT = {"state": "intent", **NEW}
REFUSED = {"state": "deferred", "reason": "lease_ending", "passed": None, **NEW}
FORGED = {
    "an open intent": ("totality", [SCHEDULED, INTENT]),
    "a unit left deferred": ("totality", [SCHEDULED, REFUSED | {"message": "Too late."}]),
    "a second result": ("uniqueness", [{}]),
    "a zombie's intent": ("uniqueness", [SCHEDULED, INTENT | {"run": "zombie"}, NEW]),
    "a record after the result": ("monotonic_commit", [{"state": "intent"}]),
    "an unknown reason": (
        "deferral_visibility",
        [SCHEDULED, REFUSED | {"reason": "because", "run": "x"}, NEW],
    ),
    "a hidden lost call": ("deferral_visibility", [SCHEDULED, INTENT, INTENT, NEW]),
    "a retry loop": ("deferral_visibility", [SCHEDULED, REFUSED, REFUSED, NEW]),
}


@pytest.fixture
def checker(witness):
    """Has seen one sound run of one unit."""
    sweep(plan_of(witness.url, 1))
    checker = Checker(files())
    checker.after_process(
        [SeenCall(None, "e", TODAY), SeenCall(records("terminal")[0]["key"], "e", TODAY)], killed=False
    )
    checker.after_short_lease()
    checker.check_finished()
    checker.check_caps(2)
    assert (checker.compare(files(), summarize(files()), live=False), broken(checker)) == (0, {})
    return checker


def broken(checker):
    return {name: " ".join(problems) for name, problems in checker.breaches.items() if problems}


def forge(changes):
    commit_rows(files(), [records("terminal")[0] | change for change in changes])


@pytest.mark.parametrize("what", FORGED)
def test_forged_records_break_their_property_alone(checker, what):
    name, changes = FORGED[what]
    forge(changes)
    checker.after_process([], killed=False)
    checker.check_finished()
    assert list(broken(checker)) == [name] and "c0 · a" in broken(checker)[name]


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-9])])
def test_a_commit_that_was_seen_may_not_change_or_go(checker, damage):
    last = max(Path(files().store.address, files().folder).glob("*.parquet"))
    damage(last)
    checker.after_process([], killed=False)
    assert list(broken(checker)) == ["monotonic_commit"] and last.name in broken(checker)["monotonic_commit"]


def test_a_call_that_the_ledger_hides_is_found(checker):
    checker.after_process([checker.calls[-1]], killed=False)
    checker.check_caps(2)
    assert broken(checker) == {
        "totality": "c0 · a was called with no intent in the ledger",
        "uniqueness": "c0 · a was called again after its answer was committed",
        "caps": "3 calls went out, and 2 were metered e got 3 calls under a cap of 2",
    }


def test_a_short_lease_must_name_what_it_leaves(checker):
    forge([SCHEDULED, REFUSED | {"reason": "lease_lost", "run": "an earlier one"}])
    checker.after_process([], killed=False)
    checker.after_short_lease()
    assert broken(checker) == {"deferral_visibility": "c0 · a was left by the short lease with no deferral"}


@pytest.mark.parametrize(
    ("cases", "live", "breach"), [(1, False, "-100.0"), (1, True, ""), (2, True, "not 2")]
)
def test_drift_is_a_breach_unless_live_and_a_lost_unit_always_is(checker, witness, cases, live, breach):
    witness.answer = lambda model, prompt: "0"
    sweep(plan_of(witness.url, cases, name="clean"))
    assert checker.compare(files("clean"), summarize(files("clean")), live=live) == -100 / cases
    assert list(broken(checker)) == (["denominator_stability"] if breach else [])
    assert breach in broken(checker).get("denominator_stability", "")


def test_twelve_seeds_pair_every_point_with_every_shortage():
    drawn = [seeded(seed, 40, live=False) for seed in range(7, 19)]
    assert {(kill.point, shortage) for kill, shortage in drawn} == {
        (p, s) for p in KillPoint for s in (*Shortage, None)
    }
    assert Shortage.CAP not in {seeded(seed, 40, live=True)[1] for seed in range(12)}
