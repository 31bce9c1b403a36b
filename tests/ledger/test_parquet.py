from hypothesis import given, settings
from hypothesis import strategies as st

from notes import NOTES, Note
from twoclocks.ledger import parquet

VALUES = {
    "text": st.text(),
    "whole": st.integers(-(2**63), 2**63 - 1),
    "real": st.floats(allow_nan=False, allow_infinity=False),
    "flag": st.booleans(),
    "more": st.dictionaries(st.text(), st.integers(), max_size=2),
}


def stored(notes):
    data = parquet.encode(NOTES.batches(notes, every_column=False))
    return [note for table in parquet.decode(data, "file", NOTES) for note in NOTES.records(table)]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.builds(Note, **{name: st.none() | values for name, values in VALUES.items()}), min_size=1))
def test_values_come_back_exactly(notes):
    assert stored(notes) == notes


def test_long_and_date_like_texts_stay_as_they_are():
    texts = ["a", "\n" * 3_000_000, "b", "é" * 700_000, "2027-01-02", *map(str, range(5000))]
    assert [note.text for note in stored([Note(text=text) for text in texts])] == texts
