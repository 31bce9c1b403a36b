import math

from hypothesis import given, settings
from hypothesis import strategies as st

from twoclocks.ledger.parquet import Layout

LAYOUT = Layout(text=str, whole=int, real=float, flag=bool)
VALUES = {
    "commit": st.none(),
    "text": st.text(),
    "whole": st.integers(-(2**63), 2**63 - 1),
    "real": st.floats(allow_nan=False, allow_infinity=False),
    "flag": st.booleans(),
}


def stored(rows):
    data = LAYOUT.encode(LAYOUT.batches(rows))
    return [row for batch in LAYOUT.decode(data, "file") for row in batch.to_pylist()]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.fixed_dictionaries({name: st.none() | values for name, values in VALUES.items()})))
def test_values_come_back_exactly(rows):
    assert stored(rows) == rows


def test_rows_larger_than_a_batch_keep_their_order():
    texts = ["a", "\n" * 3_000_000, "b", "é" * 700_000, "2027-01-02", "12"]
    assert [row["text"] for row in stored([{"text": text} for text in texts])] == texts


def test_what_parquet_cannot_hold_does_not_fail_the_commit():
    rows = stored(
        [{"text": "a\ud800", "real": math.inf, "other": {"x": [1]}}, {"real": math.nan}, {"real": 3}]
    )
    assert [(row["text"], row["real"]) for row in rows] == [("a\\ud800", None), (None, None), (None, 3.0)]
