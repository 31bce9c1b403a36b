"""What a function under test is given of a case: never the answer."""

from pathlib import Path

import pytest

from twoclocks.cases.source import cases_from_rows
from twoclocks.errors import BadInput
from twoclocks.settings.validation import validated
from twoclocks.sweep.make_variant import make_variant
from twoclocks.sweep.spec import SweepSpec

ROW = {"Question": "Which?", "Choices": ["x", "y"], "Right Index": 1, "Topic": "t", "Test": "assert f()"}
DERIVED = {"input": "Question", "derive": "choices[right_index] if question"}
ASKED = ["Question", "input"]


def given(source, variant=None, row=ROW, **settings):
    variants = {"f": {"function": lambda case: "", **(variant or {})}}
    written = {"name": "s", "cases": {"file": "rows", **source}, "variants": variants, **settings}
    spec = validated(SweepSpec, written, "The sweep")
    (case,) = cases_from_rows([row], spec.cases)
    return sorted(make_variant(spec, "f", Path()).visible.of(case))


def test_columns_of_the_answer_and_tags_are_left_out():
    assert given(DERIVED) == ["Question", "Test", "Topic", "input"]
    assert given(DERIVED | {"tags": "topic"}, scorer="tests") == ASKED
    assert given({}, row={"input": "q", "Expected": "a", "tags": "t", "hint": "h"}) == ["hint", "input"]


def test_a_function_gets_what_the_prompt_shows_but_never_the_expected_value():
    shown = given(DERIVED | {"expected": "Test", "tags": "Topic"}, prompt="{{ choices }} {{ test }}")
    assert shown == ["Choices", *ASKED]


def test_with_the_users_own_scorer_extra_columns_must_be_chosen():
    own = {"scorer": lambda case, output: output == case.fields["gold"]}
    row = {"id": "1", "input": "q", "expected": "a", "gold": "g"}
    with pytest.raises(BadInput, match=r"may read the answer from gold.*`columns: \[input\]`"):
        given({}, row=row, **own)
    assert given({}, {"columns": ["input"]}, row=row, **own) == ["input"]
    assert given({}, row={"id": "1", "input": "q", "expected": "a"}, **own) == ["id", "input"]


def test_a_variant_can_choose_its_columns():
    assert given(DERIVED, {"columns": ["choices", "input"]}) == ["choices", "input"]
    with pytest.raises(BadInput, match="row 1: there is no column 'hint'"):
        given(DERIVED, {"columns": ["hint"]})
    with pytest.raises(BadInput, match="under its `columns`, from: a, b"):
        given({"derive": "a + b"}, row={"a": 1, "b": 2})


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        ({"prompt": "{{ input }}"}, "`prompt` is for a model"),
        (
            {"function": lambda question, context: ""},
            r"takes \(question, context\), but is called with \(case\)",
        ),
    ],
)
def test_what_a_function_could_not_use_is_refused(variant, message):
    with pytest.raises(BadInput, match=message):
        given(DERIVED, variant)
