import asyncio
from pathlib import Path

import pytest

from twoclocks.cases.case import Case
from twoclocks.errors import BadInput, Deferral
from twoclocks.scoring import tests as scoring

PROMPT = 'import math\n\n\ndef side(area):\n    """The side of a square."""\n'
CHECK = "def check(candidate):\n    assert candidate(9) == 3\n    assert candidate(16) == 4\n"
CASE = Case("a", {"prompt": PROMPT, "test": CHECK, "entry_point": "side"}, where="cases.jsonl, line 1")
WHOLE = "def side(area):\n    return math.isqrt(area)\n"


@pytest.fixture(scope="module")
def scorer():
    (scorer := scoring.Tests()).load(Path())
    return scorer


def score(scorer, reply, case=CASE):
    scorer.check(case)
    return asyncio.run(scorer.score(case, reply, None))


@pytest.mark.parametrize(
    "reply",
    [
        "    root = math.isqrt(area)\n    return root\n",
        "root = math.isqrt(area)\n    return root",
        "if area:\n    return math.isqrt(area)\nreturn 0",
        "    return math.isqrt(area)\n```\nThat's it.",
        "```python\n    return math.isqrt(area)\n```",
        f"Here it is:\n\n{WHOLE}\nIt's the root.",
        f"```sh\nls\n```\n```Python\r\n{WHOLE}```\nUse:\n```python\nprint(side(int(input())))\n```",
        f"```\ndef side(area): return 0\n```\nNo, rather:\n```py\n{WHOLE}",
        "```python\ndef side(a): return root(a)\n```\nwith\n```python\nfrom math import isqrt as root\n```",
        f"Here it is:\n[PYTHON]\n{WHOLE}[/PYTHON]\n[TESTS]\nassert side(4) == 5\n[/TESTS]",
        f"[BEGIN]\n{WHOLE}[DONE]",
        f"[BEGIN]\n '{WHOLE}'\n[DONE]",
        f"{WHOLE}[/PYTHON]",
        f"```python\n[PYTHON]\n{WHOLE}[/PYTHON]\n```",
        f"[PYTHON]\n```python\n{WHOLE}```\n[/PYTHON]",
        f"<code>{WHOLE}</code>",
        "[PYTHON]\n    return math.isqrt(area)\n[/PYTHON]",
        f'NOTE = """\n[BEGIN]\n[END]\n"""\n{WHOLE}',
        f"from __future__ import annotations\n{WHOLE}if __name__ == '__main__':\n    input()\n",
    ],
)
def test_right_code_passes_however_it_is_wrapped(scorer, reply):
    result = score(scorer, reply)
    assert result.passed, result
    assert "isqrt" in result.extracted and "bubblewrap" in result.why


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ("    return 3", "AssertionError at `assert candidate(16) == 4`"),
        ("    import sys; sys.exit(0)", "SystemExit"),
        ("    import os; os._exit(0)", "ended before the tests did: exit 0"),
        (f"{WHOLE}import os\nprint('passed', flush=True)\nos._exit(0)", "ended before the tests did"),
        ("    return bytearray(8 << 30)", "MemoryError"),
        ("I can't help with that.", "SyntaxError"),
        (" \n", "no code"),
        pytest.param("#" * (scoring.MAX_REPLY_CHARS + 1), "was not run", id="long"),
    ],
)
def test_wrong_code_and_early_exits_fail_with_the_cause(scorer, reply, why):
    result = score(scorer, reply)
    assert not result.passed and why in result.why


def test_an_endless_loop_is_wrong():
    assert "time limit" in score(scoring.Tests(timeout=0.2), "    while True: pass").why


@pytest.mark.parametrize(
    "tests",
    [
        ["assert double(0) == 0", "assert double(2) == 4"],
        "from solution import double\ndef test_two():\n    assert double(2) == 4",
        "class TestIt:\n    def test_two(self):\n        assert double(2) == 4",
        "if __name__ == '__main__':\n    assert double(2) == 4",
        "import unittest\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual(double(2), 4)\n"
        "if __name__ == '__main__':\n    unittest.main()",
    ],
)
def test_every_style_of_test_really_runs(scorer, tests):
    case = Case("a", {"input": "Write double.", "test": tests})
    assert score(scorer, "def double(n): return 2 * n", case).passed
    assert "AssertionError" in score(scorer, "def double(n): return n", case).why


def test_the_expected_value_can_hold_the_tests(scorer):
    assert score(scorer, "def one(): return 1", Case("a", {"input": "?"}, ("assert one() == 1",))).passed


@pytest.mark.parametrize(
    ("tests", "says"),
    [
        ("", "finds no tests"),
        ("assert (", "not valid Python"),
        ("42", "check nothing"),
        ("side(9) == 3", "without `assert`"),
        (CHECK, "no entry point"),
        ("def test_it(tmp_path): assert 0", "needs a test framework"),
        ("import no_such_module\nassert 1", "not installed"),
    ],
)
def test_tests_that_could_not_judge_are_refused_before_any_call(scorer, tests, says):
    with pytest.raises(BadInput, match=f"line 7: .*{says}"):
        scorer.check(Case("a", {"test": tests}, where="cases.jsonl, line 7"))


def test_a_runner_that_cannot_start_is_never_a_wrong_answer(scorer, monkeypatch):
    with pytest.raises(BadInput, match="never runs as root"):
        scoring.Tests(run_as="root").load(Path())
    monkeypatch.setattr("sys.executable", "/gone/python")
    with pytest.raises(Deferral, match="misconfigured"):
        score(scorer, WHOLE)


def test_the_key_covers_the_tests_but_not_the_user(scorer):
    assert CHECK in scorer.reads(CASE)
    assert scoring.Tests(run_as="daemon").identity() == scorer.identity() == {"type": "tests"}


def test_columns_are_found_whatever_their_case_and_spaces(scorer):
    case = Case("a", {"Prompt": PROMPT, "TEST": CHECK, "Entry Point": "side"})
    assert scorer.reads(case) == scorer.reads(CASE) == (CHECK, PROMPT, "side")
    with pytest.raises(BadInput, match="line 1: 'test' could be any of the columns Test, TEST"):
        scorer.check(Case("a", {"Test": CHECK, "TEST": CHECK}, where="line 1"))
