import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from twoclocks.cases.case import Case
from twoclocks.errors import BadInput
from twoclocks.scoring.citation import Citation
from twoclocks.triage.extract import numbered
from twoclocks.triage.floor import FloorLabel, check_floor

SENT = {
    3: "[ERROR]",
    4: 'E   KeyError: "totl" in   basket',
    5: "Killed",
    6: "see src/cart.py#L900, shown at L77 below",
    7: "password=[REDACTED]",
    9: "error[E0308]: expected `i32`, found `&str`",
}
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def label(answer):
    return check_floor(answer, SENT, 20).label


@pytest.mark.parametrize(
    "citation",
    [
        'L4: "KeyError: "totl" in basket"',
        'L4: "KeyError: \\"totl\\""',
        '- **L4**: `KeyError: "totl"`',
        'L4: E   KeyError: "totl" in   basket',
        '```\nL4: E KeyError: "totl"\n```',
        '"L9: error[E0308]: expected `i32`"',
        "L9 says “expected `i32`, found...”",
        "L9: `error[E0308]: expected `i32`, found `&str``",
        'The build says "expected `i32`, found" (L9).',
        'L4-L9: "expected `i32`"',
        'L5:\n"Killed"',
        "**L5:**\n```text\nKilled\n```",
        'L5: "Killed"\nCause: it was "Killed" after L4 filled the L2 cache.',
        'L5: "Killed"',
        'L6: "src/cart.py#L900, shown at L77 below"',
        'L5: "Killed", L9: "expected `i32`"; see also L4',
    ],
)
def test_a_true_quote_passes_as_models_write_it(citation):
    assert label(f"{citation}\nCause: a typo, as shown.\nBasis: inferred") is FloorLabel.INFERRED
    assert label(f"{citation}\r\n**Basis:** Shown") is FloorLabel.SHOWN


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "The tests failed. Basis: shown",
        "It is on L4. Basis: shown",
        'L4: "" shown',
        'L4: " " shown',
        'L4: "..." shown',
        'L4: "E" shown',
        'L9: "error" shown',
        'L3: "[ERROR]" shown',
        'L7: "[REDACTED]" shown',
        'L5: "Killed"',
        'L6: "shown at L77 below"',
        'L5: "Killed"\nBasis: shown or inferred',
        'L5: "Killed"\nBasis: <shown if that line states the cause, else inferred>',
    ],
)
def test_an_answer_that_proves_nothing_is_not_a_citation(answer):
    assert label(answer) is FloorLabel.NO_CITATION


@pytest.mark.parametrize(
    ("claim", "reason"),
    [
        ("L21", "there is no L21: the log ends at L20"),
        ("L0", "there is no L0"),
        ("L" + "9" * 5000, "there is no L999"),
        ("L4-L30", "there is no L30"),
        ('L8: "Killed"', "L8 was not among the lines sent"),
        ('L4: "Killed"', "is not on L4"),
        ('L9: "expected `i64`"', "is not on L9"),
        ("L9: the disk is full", "is not on L9"),
        ('L4: "KeyError: "totl" in the database"', "runs past"),
        ('L4 plainly holds "disk is full"', "is on no line cited for it"),
        ('"Killed" (L4)', "is on no line cited for it"),
        ('L4:\n"Killed"', "is not on L4"),
        ("L9:\n```\nthe disk is full\n```", "is not on L9"),
        ("L9 contains `the disk is full`", "is not on L9"),
        ("Evidence: L9: the disk is full", "is not on L9"),
        ("L999 cache miss", "there is no L999"),
    ],
)
def test_one_false_claim_fails_an_answer_that_also_has_a_true_one(claim, reason):
    finding = check_floor(f'L5: "Killed"\n{claim}\nBasis: shown', SENT, 20)
    assert (finding.label, finding.quoted) == (FloorLabel.FLOOR_FAILURE, {})
    assert reason in finding.reason


QUOTE = 'KeyError: "totl" in basket'
JSON_FORMS = [
    lambda quote: {"line": "L4", "quote": quote},
    lambda quote: {"text": quote, "line_number": 4},
    lambda quote: {"L4": quote},
    lambda quote: {"L4": f'"{quote}"'},
    lambda quote: {"citation": f'L4: "{quote}"'},
    lambda quote: {"citations": [f"L4: {quote}"]},
    lambda quote: {"evidence": [{"line": 5, "quote": "Killed"}, {"line": "4", "quote": quote}]},
    lambda quote: {"lines": [4, 5], "quotes": [quote, "Killed"]},
    lambda quote: {"citation": {"line": 4}, "quote": quote},
]


@pytest.mark.parametrize("form", JSON_FORMS)
@pytest.mark.parametrize(("frame", "indent"), [("{}", None), ("Here it is:\n```json\n{}\n```", 2)])
def test_an_answer_in_json_is_checked_like_any_other(form, frame, indent):
    def answer(quote, **rest):
        return frame.format(
            json.dumps(form(quote) | {"root_cause": "A typo, as shown."} | rest, indent=indent)
        )

    finding = check_floor(answer(QUOTE, basis="inferred"), SENT, 20)
    assert (finding.label, finding.quoted[4]) == (FloorLabel.INFERRED, SENT[4])
    assert label(answer(QUOTE, Basis="shown")) is FloorLabel.SHOWN
    assert label(answer("the disk is full", basis="shown")) is FloorLabel.FLOOR_FAILURE
    assert label(answer(QUOTE, basis="shown", also="L21")) is FloorLabel.FLOOR_FAILURE


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (
            '{"line": 5, "quote": "the disk is full", "quote": "Killed", "basis": "shown"}',
            FloorLabel.FLOOR_FAILURE,
        ),
        ('{"line": 5, "quote": "Killed", "basis": "shown"}\nL4: "Killed"', FloorLabel.FLOOR_FAILURE),
        ('{"line": 4, "quote": "Killed", "basis": "shown"}', FloorLabel.FLOOR_FAILURE),
        ('{"line": 5, "evidence": "Killed", "shown": true, "inferred": false}', FloorLabel.SHOWN),
        ('{"line": 5, "evidence": "It was stopped.", "basis": "shown"}', FloorLabel.NO_CITATION),
        ('{"line": "L5", "quote": "Killed", "cause": "cut of', FloorLabel.NO_CITATION),
        pytest.param('{"a":' * 100_000, FloorLabel.NO_CITATION, id="deep"),
    ],
)
def test_json_hides_no_false_claim_and_broken_json_is_asked_again(answer, expected):
    assert label(answer) is expected


def test_json_under_a_citation_is_a_quote_from_the_log():
    line = '{"level": "error", "message": "no such table"}'
    assert check_floor(f"L1:\n```json\n{line}\n```\nBasis: shown", {1: line}, 1).quoted == {1: line}


PIECES = [
    "L4",
    "L5",
    "L9",
    "L21",
    ":",
    " ",
    "\n",
    '"',
    "`",
    "'",
    "“",
    "”",
    "-",
    "shown",
    "Killed",
    "KeyError",
    "\\",
]


@seeded
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=14).map("".join))
def test_no_answer_passes_without_the_number_and_text_of_a_sent_line(tail):
    answer = f"shown {tail}"
    for number in check_floor(answer, SENT, 20).quoted:
        assert {4: "KeyError", 5: "Killed"}[number] in answer and "L" in answer


@seeded
@given(st.text(" ab\"'`L1:\\é", max_size=20), st.text("abcdef", min_size=8, max_size=12), st.data())
def test_a_copied_line_passes_and_one_changed_letter_fails(noise, word, data):
    line = f"x{noise}{word}"
    assert check_floor(f'L2: "{line}"\nBasis: shown', {2: line}, 2).quoted == {2: line}
    place = data.draw(st.integers(0, len(line) - 1))
    changed = f"{line[:place]}Z{line[place + 1 :]}"
    assert not check_floor(f'L2: "{changed}"\nBasis: shown', {2: line}, 2).quoted


@pytest.mark.parametrize(
    ("expected", "output", "passed"),
    [
        ((), 'L5: "Killed" shown', True),
        (("L4-L5, 9",), 'L5: "Killed" inferred', True),
        (("L9",), 'L5: "Killed" shown', False),
        ((), 'L4: "Killed" shown', False),
    ],
)
def test_the_citation_scorer(expected, output, passed):
    scorer, case = Citation(type="citation"), Case("a", {"input": f"Why?\n{numbered(SENT)}"}, expected)
    scorer.check(case)
    assert asyncio.run(scorer.score(case, output, None)).passed is passed


@pytest.mark.parametrize(("log", "expected"), [("Killed", ()), ("L1: Killed", ("out of memory",))])
def test_the_citation_scorer_refuses_a_case_that_could_never_pass(log, expected):
    with pytest.raises(BadInput, match=r"cases\.csv, line 2: the citation scorer"):
        Citation(type="citation").check(Case("a", {"input": log}, expected, where="cases.csv, line 2"))
