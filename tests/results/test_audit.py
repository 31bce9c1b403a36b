"""The audit can fail: each property is broken by a writer with no rules."""

from pathlib import Path

import pytest

from engine import files, plan_of, records, sweep
from ledgers import commit_rows
from twoclocks.ledger import log
from twoclocks.results.audit import audit

NEW = {"key": "new", "attempt_id": "new-1", "latency_s": None}
SCHEDULED = {"state": "scheduled", "position": 9, **NEW}
BREACHES = {
    "totality": [SCHEDULED, {"state": "intent", **NEW}],
    "uniqueness": [{}],
    "monotonic_commit": [{"state": "intent"}],
    "named_deferrals": [SCHEDULED, {"state": "deferred", "reason": "because", **NEW, "attempt_id": None}],
    "intent_first": [SCHEDULED, NEW],
    "fencing": [SCHEDULED, {"state": "intent", "run": "zombie", **NEW}, NEW],
}


def broken():
    return {name: found for name, found in audit(files())["offenders"].items() if found}


@pytest.mark.parametrize("name", BREACHES)
def test_each_breach_is_found_with_its_case(witness, name):
    sweep(plan_of(witness.url, 1))
    assert not broken()

    commit_rows(files(), [records("terminal")[0] | change for change in BREACHES[name]])
    assert {found: [one["case_id"] for one in offenders] for found, offenders in broken().items()} == {
        name: ["c0"]
    }


def test_damage_behind_a_checkpoint_is_found(witness, monkeypatch):
    monkeypatch.setattr(log, "COMMITS_PER_CHECKPOINT", 4)
    sweep(plan_of(witness.url, 1))
    first = Path(files().store.address, files().commit_path(1))
    first.write_bytes(first.read_bytes().replace(b"What is", b"Whot is"))
    assert "0000000001.parquet is damaged" in broken()["intact"][0]["problem"]
