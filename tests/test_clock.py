import contextlib
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from twoclocks.durations import parse_duration
from twoclocks.errors import BadInput


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("90", 90), ("20m", 1200), ("1h30m", 5400), ("1.5 Hours", 5400), ("250ms", 0.25), ("2 min", 120)],
)
def test_durations_as_people_type_them(typed, seconds):
    assert parse_duration(typed) == seconds


@pytest.mark.parametrize(
    "typed", ["", "soon", "-5m", "1,5h", "1h30", "1:30", "nan", "inf", "5 months", "9" * 400]
)
def test_anything_else_is_refused(typed):
    with pytest.raises(BadInput, match="not a duration"):
        parse_duration(typed)


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(st.text("0123456789.,- smhdinour٣", max_size=20))
def test_any_text_is_a_finite_duration_or_refused(typed):
    with contextlib.suppress(BadInput):
        assert 0 <= parse_duration(typed) < math.inf
