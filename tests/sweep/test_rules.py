"""Whatever records are offered, in whatever batches, those that the rules accept keep the promise."""

import json
from collections import Counter

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from twoclocks.ledger.sweeps import LAYOUT, PlanRecord, ScheduledRecord
from twoclocks.sweep.rules import LEGAL, Move, Phase
from twoclocks.sweep.state import SweepState

UNIT = {"case_id": "c", "variant": "a", "repeat": 0}
KEYS, RUNS = ["k0", "k1"], ["r0", "r1"]
moves = st.fixed_dictionaries(
    {
        "state": st.sampled_from(["intent", "intent", "deferred", "deferred", "answer", "terminal"]),
        "key": st.sampled_from(KEYS),
        "run": st.sampled_from([*RUNS, *RUNS, None]),
        "attempt": st.sampled_from([None, 1, 1, 2, 3]),
        "reason": st.sampled_from(["throttled", "throttled", "held"]),
    }
)
claims = st.builds(
    lambda run, share: {"state": "claim", "run": run, "revision": 1, "detail": json.dumps(share)},
    st.sampled_from(RUNS),
    st.sampled_from([{"shard": 0, "shards": 1}, {"shard": 0, "shards": 2}, {"shard": 1, "shards": 2}]),
)
batches = st.lists(st.lists(moves, max_size=6) | claims.map(lambda claim: [claim]), max_size=20)


def accepted(batches):
    state, log = SweepState(), []
    state.apply([PlanRecord(revision=1, detail={"pass_number": 0})])
    state.apply(
        ScheduledRecord(key=key, position=n, revision=1, call_key="c", **UNIT) for n, key in enumerate(KEYS)
    )
    for batch in [
        [{"state": "claim", "run": "r0", "revision": 1, "detail": '{"shard": 0, "shards": 1}'}],
        *batches,
    ]:
        records = list(LAYOUT.records(pa.Table.from_pylist([row | UNIT for row in batch], LAYOUT.schema)))
        refusals = state.refusals(records)
        state.apply(record for record, refusal in zip(records, refusals, strict=True) if not refusal)
        log += [row for row, refusal in zip(batch, refusals, strict=True) if not refusal]
    return log


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(batches)
def test_accepted_records_keep_the_promise(batches):
    last, owner, intents = {}, {}, Counter()
    for row in accepted(batches):
        if row["state"] == "claim":
            share = json.loads(row["detail"])
            owner |= {key: row["run"] for n, key in enumerate(KEYS) if n % share["shards"] == share["shard"]}
            continue
        before = last.get(row["key"], {"state": "scheduled"})
        was_held = before["state"] == "deferred" and before["reason"] == "held"
        assert before["state"] != "terminal"
        if row["state"] == "intent":
            intents[row["key"]] += 1
            assert (row["run"], row["attempt"]) == (owner[row["key"]], intents[row["key"]])
            assert before["state"] in ("scheduled", "deferred") and not was_held
        if row["state"] == "deferred":
            assert row["run"] == (None if was_held else owner[row["key"]])
            assert before["state"] != "intent" or row["attempt"] == before["attempt"]
        last[row["key"]] = row


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(batches)
def test_sharing_a_commit_changes_no_verdict(batches):
    assert accepted(batches) == accepted([[row] for batch in batches for row in batch])


def test_a_paid_result_is_welcome_until_there_is_one():
    assert {phase for phase in Phase if Move.FINISH not in LEGAL[phase]} == {Phase.DONE}
