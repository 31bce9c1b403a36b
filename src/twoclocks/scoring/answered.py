"""Whether a reply gave an answer in the form that its scorer reads. It is stored as `found`."""

import re

from twoclocks.cases.case import Case
from twoclocks.results.worth import asks_for_a_label
from twoclocks.scoring.base import Score, Scorer
from twoclocks.scoring.matching import fold

_READ_THE_WHOLE_ANSWER = ("tests", "json", "judge")
_MARKER = r"(?:\banswer\W{0,4}(?:is\b|:|=)|\\boxed\{|####|<answer>)[^\w\n]{0,12}"
_SENTENCE_END = r"[^\w\n.,]{0,12}(?:\.?[^\w\n]{0,4}\n|\.\s+\S|\}|</answer>)"
_LINE_END = r"[^\w\n]{0,12}\n"


def holds_expected(scorer: Scorer, case: Case, output: str, score: Score) -> bool:
    """Whether `exact` failed a reply that has the expected value among other words."""
    if scorer.type != "exact" or score.passed:
        return False
    text = fold(output)
    return any(re.search(rf"(?<![\w.-]){re.escape(fold(one))}(?![.,]?\w)", text) for one in case.expected)


def answered_before_cut(scorer: Scorer, case: Case, output: str, score: Score, cap: int | None) -> bool:
    """Whether a reply that was cut off had given its answer by then.

    Scorers fall back on the last number or letter, which in an unfinished reply is only a step on the way. So
    the answer must be marked as one, or be the first line, and be followed by something that shows it is whole.
    """
    if not (score.found and output.strip()):
        return False
    if score.passed and scorer.type in _READ_THE_WHOLE_ANSWER:
        return True
    answer = re.escape(score.extracted or "")
    if asks_for_a_label(cap):
        if not score.passed and any(fold(label).startswith(fold(output)) for label in case.expected):
            return False  # The cap is too low even for the label.
        return scorer.type != "number" or bool(re.search(rf"(?i)(?:^\W*|{_MARKER}){answer}", output))
    stated = rf"(?i)^\W{{0,12}}{answer}{_LINE_END}(?!\s*$)|{_MARKER}{answer}{_SENTENCE_END}"
    return bool(answer and re.search(stated, output))
