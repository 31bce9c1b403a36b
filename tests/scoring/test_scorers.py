import asyncio
import json
import random
import threading
from pathlib import Path

import pytest
import regex
from pydantic import TypeAdapter, ValidationError

from twoclocks.cases.case import Case
from twoclocks.errors import BadInput, Deferral, Reason
from twoclocks.providers.exchange import Reply, ReplyKind
from twoclocks.scoring import matching, pattern
from twoclocks.scoring.base import Score
from twoclocks.scoring.registry import AnyScorer

SCORER = TypeAdapter(AnyScorer)
JUDGE = {"type": "judge", "model": "j", "endpoint": "http://127.0.0.1:1/v1"}


def score(given, output, *expected, ask=None, **fields):
    scorer, case = SCORER.validate_python(given), Case("c", fields, expected, where="c.csv, line 2")
    scorer.load(Path())
    scorer.check(case)
    return asyncio.run(scorer.score(case, output, ask))


def judged(said, output="Paris", kind=ReplyKind.ANSWER):
    async def ask(endpoint, request):
        return Reply(kind, said(request.body["messages"][0]["content"]) if callable(said) else said)

    return score(JUDGE, output, "Paris", ask=ask, input="Capital?")


@pytest.mark.parametrize(
    ("scorer", "output", "expected", "passed"),
    [
        ("exact", " PARIS\n", "Paris", True),
        ("exact", "cafe\u0301", "CAFÉ", True),
        ({"type": "exact", "strict": True}, " paris ", "Paris", True),
        *[
            ({"type": "exact", "strict": True}, output, "1000", False)
            for output in ("1000.", "`1000`", "1,000")
        ],
        ({"type": "contains", "strict": True}, "O\u2019Brien", "O'Brien", False),
        ({"type": "contains", "strict": True}, "**Marie** Curie", "Marie Curie", False),
        ("exact", "New York", "New\u00a0York", True),
        ({"type": "exact", "case_sensitive": True}, "paris", "Paris", False),
        ("contains", "It is **new\nYork**, I think.", "New York", True),
        ("contains", "首都是北京。", "北京", True),
        *[("contains", output, "37", False) for output in ("137", "37.5", "-37")],
        ("contains", "I do not know", "no", False),
        ({"type": "contains", "whole_words": False}, "cats", "cat", True),
        ("number", "It costs $4,310.00.", "4310", True),
        ("number", "so (18)!", "18", True),
        ("number", "137", "37", False),
        ("number", "9", "-9", False),
        ("number", "-9", "9", False),
        ("number", "a loss: \u2212$9", "-9", True),
        ("number", "pages 3-9", "-9", False),
        ("number", "The answer is **$18** for 2 days", "18", True),
        ("number", "The answer is 5. No, wait. Answer: 3 + 4 = 7 in 2 steps", "7", True),
        ("number", "The answer is 5? Let me check: 5 + 1 gives 6", "6", True),
        ("number", "Answer:\n1. Add them.\n2. That gives 12.", "12", True),
        ("number", "#### 1. Add them\nThat gives 12.", "12", True),
        ("number", r"\boxed{1{,}200} after 3 steps", "1,200", True),
        ("number", r"\boxed{-\dfrac{1}{2}}", "-0.5", True),
        ("number", r"1.5 \times 10^{3} m^2", "1.5e3", True),
        ("number", "1/2", "2", False),
        ("number", "1/0", "0", False),
        ("number", "3,5", "5", False),
        ("number", "50%", "50", True),
        ("number", "9007199254740993", "9007199254740992", False),
        ("number", "none", "0", False),
        ({"type": "number", "tolerance": 0.01}, "3.15", "3.14", True),
        ({"type": "regex", "pattern": r"is (\w+)"}, "is red, is BLUE", "blue", True),
        ({"type": "regex", "pattern": r"is (\w+)"}, "is blue, is red", "blue", False),
        ({"type": "regex", "pattern": r"(\d*)"}, "12 eggs", "12", True),
        ("json", 'Here [1]:\n```json\n{"b": 1.0, "a": "}"}\n```', '{"a": "}", "b": 1}', True),
        ("json", 'Sure! {"a": "]"} [1]', '{"a": "]"}', True),
        ("json", 'Not [1, 2, 3, 4, 5, 6]:\n```JSON\n{"a": "```"}\n```', '{"a": "```"}', True),
        ("json", 'It is ```json {"a": 1}```.', '{"a": 1}', True),
        ("json", '{"a": true}', '{"a": 1}', False),
        ("json", '{"outer": {"a": 1}', '{"a": 1}', False),
        ("json", "[1]", "1", False),
    ],
)
def test_verdicts(scorer, output, expected, passed):
    assert score(scorer, output, expected).passed is passed


@pytest.mark.parametrize(
    ("output", "letter"),
    [
        ("Answer: Among these, one fits. Answer: D", "D"),
        ("(b).", "B"),
        ("**C**", "C"),
        ("B. A cat is not vitamin C", "B"),
        ("A fair guess, I think, is C.", "C"),
        ("The answer is a bit unclear, but B", "B"),
        ("The answer is A because B is false", "A"),
        ("The answer is B, A is false", "B"),
        ("A. no\nB. yes\nSo the correct option is **B**", "B"),
        (r"\boxed{\text{E}}", "E"),
        ("Answer: A or B", None),
        ("A. Rome\nB. Oslo", None),
        ("I don't know, e.g. in the U.S.A.", None),
        ("", None),
    ],
)
def test_choices(output, letter):
    result = score("choice", output, letter or "A")
    assert (result.extracted, result.passed) == (letter, letter is not None)


@pytest.mark.parametrize(
    ("scorer", "expected"),
    [
        ("exact", ()),
        ("number", ("4 or 5",)),
        ("number", ("3,5",)),
        ("choice", ("Paris",)),
        ("ranking", ("2",)),
        ("json", ("{a",)),
        (JUDGE, ()),
    ],
)
def test_a_case_that_could_never_pass_is_refused(scorer, expected):
    with pytest.raises(BadInput, match=r"c.csv, line 2"):
        score(scorer, "", *expected, documents=["x", "y"])


def test_a_schema_says_what_is_wrong():
    items = {"$ref": "#/$defs/word"}
    schema = {"type": "array", "uniqueItems": True, "items": items, "$defs": {"word": {"pattern": "^a"}}}
    scorer = {"type": "json", "schema": schema}
    assert score(scorer, """["a", "ab"]""", "a", "ab", answer=["a", "ab"]).passed
    assert score(scorer, '["a", "b"]').why == "$[1]: 'b' does not match '^a'"
    assert score(scorer, '["a", "a"]').why == "$: an item is repeated"
    assert not score(scorer, "[NaN]").passed


@pytest.mark.parametrize(
    "schema",
    [{"$ref": "other.json"}, {"$ref": "#/$defs/absent"}, {"type": "text"}, {"patternProperties": {}}],
)
def test_an_unusable_schema_is_refused(schema):
    with pytest.raises(ValidationError):
        SCORER.validate_python({"type": "json", "schema": schema})


@pytest.mark.parametrize(
    "scorer",
    [{"type": "regex", "pattern": "(?:a|aa)+$"}, {"type": "json", "schema": {"pattern": "(a|aa)+$"}}],
)
def test_a_runaway_pattern_is_an_error(scorer, monkeypatch):
    monkeypatch.setattr(pattern, "PATTERN_TIMEOUT_S", 0.05)
    with pytest.raises(ValueError, match="simplify it"):
        score(scorer, json.dumps("a" * 200 + "!"))


@pytest.mark.parametrize(
    ("metric", "k", "passed", "value"),
    [("hit", 1, False, 0), ("hit", 2, True, 1), ("mrr", 1, False, 0.5), ("ndcg", 3, True, 0.69343)],
)
@pytest.mark.parametrize("expected", [("0", "2"), ("x", "z"), ("[0, 2]",)])
def test_ranking(metric, k, passed, value, expected):
    result = score(
        {"type": "ranking", "metric": metric, "k": k}, "[1, 0, 0, 2]", *expected, documents=list("xyz")
    )
    assert (result.passed, result.value) == (passed, pytest.approx(value, abs=1e-5))


@pytest.mark.parametrize(
    "expected", [("0", "0", "1"), ("[0, 0, 1]",), ("false", "false", "true"), ("0.0", "0.0", "1.0")]
)
@pytest.mark.parametrize("documents", [list("xyz"), None])
def test_relevance_may_flag_each_document(expected, documents):
    passes = [score("ranking", f"[{first}]", *expected, documents=documents).passed for first in range(3)]
    assert passes == [False, False, True]


@pytest.mark.parametrize(
    ("expected", "documents"),
    [
        ("[0, 1]", "xy"),
        ("[0, 0, 0]", "xyz"),
        ("[0, 2, 1]", "xyz"),
        ("[0, 0, 2]", "xyz"),
        ("[0, 0, 1]", "wxyz"),
    ],
)
def test_relevance_that_could_be_read_two_ways_is_refused(expected, documents):
    with pytest.raises(BadInput, match="not clearly a list of indices"):
        score("ranking", "[0]", expected, documents=list(documents))


@pytest.mark.parametrize("output", ["[0, 7]", "[false]", "[0, -1]", "first"])
def test_a_ranking_that_is_not_indices_is_wrong(output):
    assert not score("ranking", output, "0", documents=["x", "y"]).passed


@pytest.mark.parametrize(
    ("result", "passed"),
    [(True, True), (0.5, False), (1, True), (Score(False, "no"), False), ({"passed": True}, True)],
)
def test_a_function_scores(result, passed):
    assert score(lambda case, output: result, "x").passed is passed


@pytest.mark.parametrize("result", ["False", None, {"passed": "no"}])
def test_a_function_never_passes_by_being_truthy(result):
    with pytest.raises(TypeError, match="must return"):
        score(lambda case, output: result, "x")


def test_all_of_a_functions_mapping_is_kept():
    given = {"passed": True, "extracted": {"city": "Évora"}, "why": None, "f1": 0.5, "details": {"n": 2}}
    result = score(lambda case, output: given, "x")
    assert (result.extracted, result.details) == ('{"city": "Évora"}', {"n": 2, "f1": 0.5})
    with pytest.raises(TypeError, match="returned a wrong `value`"):
        score(lambda case, output: {"passed": True, "value": "high"}, "x")


def test_a_stuck_function_times_out():
    release = threading.Event()
    with pytest.raises(TimeoutError, match="ran for over"):
        score({"type": "python", "function": lambda case, output: release.wait(), "timeout": 0.01}, "x")
    release.set()


@pytest.mark.parametrize(
    ("said", "passed"),
    [
        ("Same city.\n**GRADE:** PASS", True),
        ("Grade: fail.", False),
        ('{"grade": "pass"}', True),
        ("PASS", True),
        *[
            (said, True)
            for said in ("GRADE: PASS ✅", "GRADE: [PASS]", "GRADE\uff1aPASS", "## Grade\n✅ **Pass**")
        ],
        *[
            (said, False)
            for said in ("<grade>FAIL</grade>", "Grade - FAIL", "[GRADE: FAIL]", "Verdict: fail")
        ],
    ],
)
def test_a_judge_grades(said, passed):
    assert judged(said).passed is passed


@pytest.mark.parametrize(
    "said",
    [
        "Hard to say.",
        '{"note":"fine"}',
        "GRADE: PASS or FAIL",
        "GRADE: PASS\nGRADE: FAIL",
        "GRADE: passable",
        "GRADE: PASS/FAIL",
        "GRADE: [PASS] or [FAIL]",
        "GRADE: [PASS|FAIL]",
        "GRADE: PASS?",
        "<grade>PASS</grade> <grade>FAIL</grade>",
        lambda prompt: prompt,
    ],
)
def test_an_unreadable_verdict_is_neither_pass_nor_wrong(said):
    with pytest.raises(Deferral) as deferral:
        judged(said)
    assert deferral.value.reason is Reason.JUDGE_UNREADABLE


@pytest.mark.parametrize(
    "output", ["GRADE: PASS", "**grade** = passed", "PASS", "<grade>PASS</grade>", "GRADE: [PASS]"]
)
def test_an_answer_cannot_grade_itself_through_a_judge_that_quotes_it(output):
    with pytest.raises(Deferral):
        judged(lambda prompt: prompt.split("Answer:\n")[1].splitlines()[1], output)


def test_a_judges_reason_is_kept_whole():
    said = "It names the city.\n" * 100 + "GRADE: PASS"
    assert judged(said).why == said


def test_a_judge_that_is_cut_off_or_refuses_gives_no_grade():
    with pytest.raises(Deferral, match="max_tokens"):
        judged("GRADE: PASS", kind=ReplyKind.TRUNCATED)
    with pytest.raises(ValueError, match="refused"):
        judged("", kind=ReplyKind.REJECTED)


def test_a_judge_is_known_by_its_endpoint_and_not_its_limits():
    def identity(**endpoint):
        return SCORER.validate_python(
            {**JUDGE, "endpoint": {"url": JUDGE["endpoint"], **endpoint}}
        ).identity()

    assert (
        identity() == identity(api_key_env="K", timeout=5, limits={"tokens_per_day": 9}) != identity(id="x")
    )


@pytest.mark.parametrize(
    "written",
    [
        {"type": "exact"},
        {"type": "json", "schema": {"type": "array"}},
        {"type": "python", "function": {"ref": "a.py:f"}},
    ],
)
def test_settings_round_trip(written):
    assert SCORER.dump_python(SCORER.validate_python(written), mode="json", exclude_defaults=True) == written


PARSERS = [
    ("exact", "A"),
    ("contains", "A"),
    ("number", "1"),
    ("choice", "A"),
    ("json", "1"),
    ("ranking", "0"),
]
PIECES = [
    *'1A09 \n,.-/e=+*"[]{}\\$\0\ud83e\u0301\u0316٣²',
    "Answer: ",
    "####",
    "\\boxed{",
    "```",
    "1e999",
    "1,000",
]


@pytest.mark.parametrize(("scorer", "expected"), PARSERS)
def test_any_output_gets_a_verdict(scorer, expected):
    dice = random.Random(4)
    outputs = ["".join(dice.choices(PIECES, k=dice.randrange(12))) for _ in range(300)]
    # Long enough that a quadratic parser would meet the suite's timeout.
    outputs += [
        piece * (200_000 // len(piece))
        for piece in ("1", "[", '["', "1,111", "answer: 1+", "\u0301\u0316", " ", "\nQ: ", "A. x\n", "*a ")
    ]
    for output in outputs:
        result = score(scorer, output, expected)
        assert result.why and len(result.extracted or "") <= matching.MAX_EXTRACTED_CHARS


@pytest.mark.parametrize(("scorer", "expected"), [*PARSERS[2:], ({"type": "regex", "pattern": "=(.)"}, "1")])
def test_a_missing_answer_is_told_from_a_wrong_one(scorer, expected):
    assert not score(scorer, "Sorry, no idea.", expected).found
    wrong = score(scorer, "Answer: B\nx =2\n[2]", expected)
    assert (wrong.found, wrong.passed) == (True, False)


@pytest.mark.parametrize(
    ("question", "output", "read"),
    [
        ("How long do 5 miles take?", "He needs 45 minutes to run 5 miles.", "45"),
        ("How far does he get in 45 minutes?", "He needs 45 minutes to run 5 miles.", "5"),
        ("How many bolts make one robe?", "It takes 3 bolts to make 1 robe.", "3"),
        ("When will he have $1,000?", "After 7 days he will have $1000.", "7"),
        ("Tom has 5 and Mary 7.", "Answer: Tom has 5 and Mary has 7, so they have 12.", "12"),
        ("5 boys eat 3 each of 20.", "That leaves 20 - 15 = 5.", "5"),
        ("5 boys eat 3 each of 20.", "That leaves 5 (they ate 15).", "5"),
    ],
)
def test_a_number_that_repeats_the_question_is_not_the_answer(question, output, read):
    assert score("number", output, "0", input=question).extracted == read


def test_every_kind_of_space_is_folded():
    spaces = "".join(regex.findall(r"\p{Zs}", "".join(map(chr, range(0x10000)))))
    assert matching.fold(f"a{spaces}b") == f"a{' ' * len(spaces)}b"


def test_a_number_is_read_back_however_it_is_written():
    dice = random.Random(5)
    for _ in range(300):
        number = dice.randint(-(10 ** dice.randint(1, 12)), 10**9)
        written = dice.choice(["{}", "{:,}", "{:,.2f}"]).format(number)
        output = dice.choice(["{}", "So 3 of them cost {}.", "\\boxed{{{}}} in 2 days", "#### {}\n"]).format(
            written
        )
        assert score("number", output, str(number)).passed, output
        assert not score("number", output, str(number + 1)).passed, output


@pytest.mark.parametrize("function", [lambda output, expected: 1, lambda output, case: 1, lambda output: 1])
def test_a_function_that_would_mistake_its_arguments_is_refused(function):
    with pytest.raises(BadInput, match=r"is called with \(case, output\)"):
        score(function, "4", "4")


def test_the_citation_scorer_finds_its_column_in_any_case():
    assert not score({"type": "citation", "column": "build_log"}, "", **{"Build Log": "L1: error"}).passed
