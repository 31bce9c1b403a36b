"""Whether a reply gave an answer in the form that its scorer reads. It is stored as `found`."""

import re

from twoclocks.cases.case import Case
from twoclocks.results.unit_value import asks_for_a_label
from twoclocks.scoring.base import Score, Scorer
from twoclocks.scoring.exact import Exact
from twoclocks.scoring.final_answer import Statement, final_answer
from twoclocks.scoring.markup import BOX_CLOSES, plain_text
from twoclocks.scoring.matching import fold

_READ_THE_WHOLE_ANSWER = ("tests", "json", "judge")
_PUNCTUATION = " *_`$().:"


def holds_expected(scorer: Scorer, case: Case, output: str, score: Score) -> bool:
    """Whether `exact` failed a reply that has the expected value among other words."""
    if not isinstance(scorer, Exact) or scorer.negate or score.passed:
        return False
    text = fold(output)
    held = (one for one in map(fold, scorer.answers(case)) if one in text)
    return any(re.search(rf"(?<![\w.-]){re.escape(one)}(?![.,]?\w)", text) for one in held)


def answered_before_cut(scorer: Scorer, case: Case, output: str, score: Score, cap: int | None) -> bool:
    """Whether a reply that was cut off had given its answer by then.

    Scorers fall back on the last number or letter, which in an unfinished reply is only a step on the way. So
    the answer must be marked as one, or be the first line, and be followed by something that shows it is whole.
    """
    if score.stands_if_cut:
        return True
    if not (score.found and output.strip()):
        return False
    if score.passed and scorer.type in _READ_THE_WHOLE_ANSWER:
        return True
    if asks_for_a_label(cap):
        if not score.passed and any(fold(label).startswith(fold(output)) for label in case.expected):
            return False  # The cap is too low even for the label.
        if scorer.type != "number":
            return True
    if not score.extracted:
        return False
    text, answer = plain_text(output).strip(), fold(score.extracted)
    first_line, more, _ = fold(text).partition("\n")
    if asks_for_a_label(cap) and first_line.lstrip(_PUNCTUATION).startswith(answer):
        return True
    if more and first_line.strip(_PUNCTUATION) == answer:
        return True

    def whole(statement: Statement) -> bool | None:
        after = statement.text[statement.start + len(statement.sentence) :]
        goes_on = after.strip() or len(statement.text) < len(text)
        ended = goes_on or asks_for_a_label(cap) or (statement.boxed and BOX_CLOSES in statement.sentence)
        return bool(ended) if answer in fold(statement.sentence) else None

    return bool(final_answer(text, whole, lambda _: None))
