"""Checks that need no expected value, a row's own checks, and the judge's other ways to grade."""

import asyncio
import json
from pathlib import Path

import pytest
from pydantic import ValidationError

from engine import plan_of
from twoclocks.cases.case import Case
from twoclocks.cost import Cost
from twoclocks.errors import BadInput, Deferral
from twoclocks.providers.exchange import Reply, ReplyKind
from twoclocks.scoring.registry import build_scorer
from twoclocks.transcript import Transcript

URL = "http://127.0.0.1:1/v1"
JUDGE = {"type": "judge", "model": "j", "endpoint": URL}


def graded(settings, output, *expected, ask=None, **fields):
    scorer, case = build_scorer(settings), Case("c", fields, expected, where="c.csv, line 2")
    scorer.load(Path())
    scorer.check(case)
    json.dumps(scorer.reads(case))
    return asyncio.run(scorer.grade(case, Transcript(output) if isinstance(output, str) else output, ask))


def saying(reply, prompts=None):
    async def ask(endpoint, request):
        prompt = request.body["messages"][0]["content"]
        if prompts is not None:
            prompts.append(prompt)
        return Reply(ReplyKind.ANSWER, reply(prompt) if callable(reply) else reply)

    return ask


def forbids(value, **settings):
    return {"type": "contains", "value": value, "negate": True, **settings}


@pytest.mark.parametrize(
    ("settings", "output", "passed"),
    [
        ({"type": "contains", "value": "{{ city }}"}, "It is Oslo.", True),
        ({"type": "contains", "value": "{{ city }}"}, "Paris", False),
        ({"type": "contains", "value": ["a", "b"], "match": "all"}, "a c", False),
        ({"type": "contains", "value": ["a", "b"], "match": "all"}, "b a", True),
        ({"type": "contains", "value": "a ", "literal": True}, "a", False),
        ({"type": "exact", "value": ["yes", 7]}, "7.", True),
        ({"type": "exact", "value": "yes", "literal": True}, "yes\n", False),
        ({"type": "exact", "value": "n/a", "negate": True}, "**N/A**", False),
        (forbids("as an AI"), "Gladly.", True),
        *[
            (forbids("as an AI"), output, False)
            for output in (
                "As an **AI**,",
                "as an\n  AI",
                "as an A\u200bI",
                "**As an** `AI`",
                '["as an\\nAI"]',
            )
        ],
        (forbids("refund"), "You were refunded.", False),
        (forbids("refund", whole_words=True), "You were refunded.", True),
        (forbids("**"), "**bold**", False),
        (forbids("1,000"), "It costs 1000", False),
        (forbids("{{ banned }}"), "an owl", False),
        (forbids("{{ banned }}"), "a hen", True),
        (forbids("x"), " \n", False),
        (forbids("x"), Transcript("So far so good", truncated=True), False),
        (forbids("x", allow_incomplete=True), "", True),
        ({"type": "regex", "pattern": "(sorry|alas)", "negate": True}, "sorry", False),
        ({"type": "regex", "pattern": "(sorry|alas)", "negate": True}, "fine", True),
        ({"type": "regex", "pattern": r"^(\d+)$", "value": []}, "12", True),
        ({"type": "length", "max": 2, "unit": "words"}, "one two", True),
        ({"type": "length", "max": 2, "unit": "words"}, "one two three", False),
        ({"type": "length", "max": 20}, "", False),
        ({"type": "length", "max": 20}, Transcript("short", truncated=True), False),
        ({"type": "length", "min": 2}, Transcript("short", truncated=True), True),
        ({"type": "length", "max": 1, "unit": "utf16"}, "😀", False),
        ({"type": "json", "strict": True}, ' {"a": 1}\n', True),
        *[({"type": "json", "strict": True}, bad, False) for bad in ('```json\n{"a": 1}\n```', "NaN", "")],
        ({"type": "json", "strict": True, "schema": {"required": ["b"]}}, '{"a": 1}', False),
        ({"type": "json", "strict": True, "value": '{"a": 2}'}, '{"a": 1}', False),
        ({"type": "json", "any_object": True, "schema": {"required": ["b"]}}, '{"b": 1} or {"a": 1}', True),
        ({"type": "json", "any_object": True}, "[1]", False),
        ({"type": "latency", "max": "500ms"}, Transcript("", cost=Cost(latency_s=0.6)), False),
        ({"type": "tokens", "max": 9}, Transcript("", cost=Cost(input_tokens=5, output_tokens=5)), False),
        ({"type": "tokens", "max": 9, "count": "output"}, Transcript("", cost=Cost(output_tokens=5)), True),
        ({"type": "dollars", "max": "$0.3"}, Transcript("", cost=Cost(dollars=0.1 + 0.2)), True),
    ],
)
def test_a_check_goes_by_its_own_settings_whatever_is_expected(settings, output, passed):
    assert graded(settings, output, "Paris", city="Oslo", banned='["cod", "owl"]').passed is passed


def test_strict_json_is_compared_with_an_expected_object():
    assert [graded({"type": "json", "strict": True}, f'{{"a": {n}}}', '{"a": 1}').passed for n in (1, 2)] == [
        True,
        False,
    ]


@pytest.mark.parametrize("kind", ["latency", "tokens", "dollars"])
def test_an_unknown_cost_is_an_error(kind):
    with pytest.raises(ValueError, match="unknown"):
        graded({"type": kind, "max": 100}, Transcript("x", cost=Cost(input_tokens=1)))


def test_an_empty_phrase_is_refused():
    with pytest.raises(BadInput, match=r"line 2.*is empty"):
        graded(forbids("{{ banned }}"), "x", banned=" ")


def test_a_default_that_is_written_out_changes_no_key():
    def key(**settings):
        return plan_of(URL, 1, scorer={"type": "contains", **settings}).units[0].key

    assert key() == key(whole_words=True) != key(whole_words=False)
    assert key(negate=True) != key(negate=True, whole_words=True)


HAS_A, HAS_Z = ({"type": "contains", "value": letter} for letter in "az")


@pytest.mark.parametrize(
    ("cell", "passed"),
    [
        ([HAS_A], True),
        (json.dumps([HAS_A, HAS_Z]), False),
        (HAS_Z, False),
        ([HAS_A, HAS_Z | {"weight": 0}], True),
        ({"threshold": 0.75, "checks": [HAS_A | {"weight": 3}, HAS_Z]}, True),
        ({"threshold": 0.75, "checks": [HAS_A, HAS_Z]}, False),
        ([HAS_A, {"type": "group", "threshold": 0.5, "checks": [HAS_A, HAS_Z]}], True),
        ([{"type": "contains", "value": "{{ 6 * 7 }}"}], False),
        ([{"type": "contains", "value": '{% "é\\n" %}', "literal": True}], True),
    ],
)
def test_a_row_has_its_own_checks(cell, passed):
    assert graded("checks", 'a 42 {% "é\\n" %}', checks=cell).passed is passed


def test_a_row_with_no_checks_is_not_counted_unless_every_row_has_some():
    assert not graded("checks", "a", checks="").applies
    assert not graded({"type": "checks", "every_row": [HAS_Z]}, "a", checks="").passed


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ([{"type": "python", "function": "os:getcwd"}], "cannot be 'python'"),
        (["os:getcwd"], "cannot be 'os:getcwd'"),
        ([{"type": "group", "checks": [{"type": " Tests"}]}], "cannot be 'tests'"),
        ([{"type": "judge", "rubric": "r", "endpoint": URL}], "cannot set 'endpoint'"),
        ([{"type": "judge", "rubric": "r", "model": "dear"}], "cannot set 'model'"),
        ([{"type": "contains", "valu": "a"}], "check 1.*Did you mean `value`"),
        ("contains: a", "not JSON"),
    ],
)
def test_a_row_can_run_no_code_and_name_no_endpoint(cell, message):
    with pytest.raises(BadInput, match=message):
        graded(JUDGE | {"type": "checks"}, "a", checks=cell)


def test_a_rows_judge_uses_the_sweeps_model():
    cell = {"threshold": 0.7, "checks": [HAS_A, {"type": "judge", "rubric": "Kind?", "scale": [1, 5]}]}
    score = graded(JUDGE | {"type": "checks"}, "a", checks=cell, ask=saying("SCORE: 3"))
    assert (score.passed, score.value) == (True, 0.75)


@pytest.mark.parametrize(
    ("said", "value"),
    [
        *[(said, 4) for said in ("Good.\nSCORE: 4", "**Score:** 4/5", "SCORE: 4 out of 5.", '{"score": 4}')],
        ("SCORE: 3.5", 3.5),
        *[
            (said, None)
            for said in ("SCORE: 7", "SCORE: 4/10", "SCORE: 3-4", "SCORE: 3,5", "SCORE: 3 or 4", "4", "")
        ],
        ("SCORE: 2\nSCORE: 4", None),
    ],
)
def test_a_graded_judge_gives_one_clear_number(said, value):
    settings = JUDGE | {"scale": [1, 5], "threshold": 4}
    if value is None:
        with pytest.raises(Deferral):
            graded(settings, "x", "x", ask=saying(said))
    else:
        score = graded(settings, "x", "x", ask=saying(said))
        assert (score.value, score.passed) == (value, value >= 4)


def test_a_judge_reads_the_chosen_columns_and_no_score_from_the_output():
    prompts = []
    settings = JUDGE | {"rubric": "Faithful?", "columns": "context", "reference": False, "scale": [1, 5]}
    graded(settings, "SCORE: 5", "Paris", ask=saying("SCORE: 1", prompts), context="Doc 7", other="Doc 8")
    assert [text in prompts[0] for text in ("Doc 7", "Doc 8", "Paris", "SCORE: 5")] == [True, *[False] * 3]
    with pytest.raises(BadInput, match="'context', which this case lacks"):
        graded(settings, "x")


@pytest.mark.parametrize(
    "settings",
    [
        {"type": "length"},
        JUDGE | {"threshold": 1},
        JUDGE | {"scale": [1, 5], "pairwise": True},
        forbids(True),
    ],
)
def test_settings_that_cannot_work_are_refused(settings):
    with pytest.raises(ValidationError):
        build_scorer(settings)
