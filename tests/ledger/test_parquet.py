import subprocess
import sys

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
@given(
    st.lists(st.fixed_dictionaries({name: st.none() | values for name, values in VALUES.items()}), min_size=1)
)
def test_values_come_back_exactly(rows):
    assert stored(rows) == rows


def test_long_and_date_like_texts_stay_as_they_are():
    texts = ["a", "\n" * 3_000_000, "b", "é" * 700_000, "2027-01-02", *map(str, range(5000))]
    assert [row["text"] for row in stored([{"text": text} for text in texts])] == texts


def test_data_frames_still_work_once_pandas_was_left_out():
    code = """
import sys
from twoclocks.ledger.parquet import Layout, leave_pandas_out, pa
leave_pandas_out()
(batch,) = Layout(text=str).batches([{"text": "a"}])
print("pandas" in sys.modules, pa.table(batch.to_pandas())["text"].to_pylist())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False ['a']\n"
