"""Reading a judge's reply. Each reader gives None unless the reply holds one clear result."""

import re

_GRADE = re.compile(r"grade[\s*_`\"']{0,6}[:=][\s*_`\"']{0,6}(pass|fail)(?:ed)?(?![a-z])", re.IGNORECASE)
_ENDING = re.compile(r"[ \t\r*_`\"']*+(?:[\n.!},(]|-\s|\Z)")
# Other ways to write a grade. The prompt is in the call's key, so these are not blanked in it.
_STYLED_GRADE = re.compile(
    r"(?<![a-z/])(?:grade|verdict)[\s*_`\"'\]]{0,6}(?:[:=>\uff1a\n\u2013\u2014-]|is\b)[\W_]{0,12}?"
    r"(pass|fail)(?:ed)?(?![a-z])",
    re.IGNORECASE,
)
_STYLED_ENDING = re.compile(r"[^\w\n/|?<]{0,20}(?:\n|</|\Z)|[\]*]{0,4} ?[.\u2013\u2014]")
_WRAPPING = " \t\r\n*_`.!\"'}"
_LABEL_ENDS = r"""[\s*_`"']{0,6}[:=][\s*_`"'\[]{0,6}"""
_NUMBER = r"-?\d{1,9}(?:\.\d{1,9})?"
_SCORE = re.compile(
    rf"(?<![a-z])score{_LABEL_ENDS}({_NUMBER})(?:[*\]]{{0,2}} ?(?:/|out of) ?({_NUMBER}))?", re.IGNORECASE
)
_WINNER = re.compile(rf"(?<![a-z])winner{_LABEL_ENDS}(?:answer )?([12]|tie)(?![a-z\d])", re.IGNORECASE)
_RESULT_ENDS = re.compile(r"""[ \t\r*_`"'\]]*+(?:[\n!}(]|[.,](?!\d)|[\u2013\u2014-]\s(?!\d)|\Z)""")


def without_grades(text: str) -> str:
    return _GRADE.sub("[grade removed]", text)


def without_scores(text: str) -> str:
    """Only the label is changed, since an answer may be about a score."""
    return _SCORE.sub(lambda found: f"score of {found.string[found.start(1) : found.end()]}", text)


def without_winners(text: str) -> str:
    return _WINNER.sub(r"winner is \1", text)


def score_on(scale: tuple[float, float], reply: str) -> float | None:
    """A score outside the scale, or out of another top, is no score."""
    found = list(_SCORE.finditer(reply))
    scores = {float(one[1]) for one in found}
    on_scale = all(scale[0] <= float(one[1]) <= scale[1] == float(one[2] or scale[1]) for one in found)
    return scores.pop() if len(scores) == 1 and on_scale and _ends_clearly(found) else None


def winner(reply: str) -> str | None:
    """`1`, `2` or `TIE`."""
    found = list(_WINNER.finditer(reply))
    named = {one[1].upper() for one in found}
    return named.pop() if len(named) == 1 and _ends_clearly(found) else None


def _ends_clearly(found: list[re.Match[str]]) -> bool:
    return bool(_RESULT_ENDS.match(found[-1].string, found[-1].end()))


def pass_or_fail(reply: str, graded: str) -> str | None:
    """The reply's one grade. A bare PASS or FAIL counts, unless it may be an echo of the graded text."""
    bare = reply.strip(_WRAPPING).upper()
    if bare in ("PASS", "FAIL"):
        return None if bare == "PASS" and bare in graded.upper() else bare
    if plain := _one_grade(reply, _GRADE, _ENDING):
        return plain
    styled = _one_grade(reply, _STYLED_GRADE, _STYLED_ENDING)
    echoes = {one[1].upper() for one in _STYLED_GRADE.finditer(_GRADE.sub("", graded))}
    others = {one[1].upper() for one in _GRADE.finditer(reply)} - {styled}
    return None if others or (styled == "PASS" and styled in echoes) else styled


def _one_grade(reply: str, grade: re.Pattern[str], ending: re.Pattern[str]) -> str | None:
    found = list(grade.finditer(reply))
    grades = {one[1].upper() for one in found}
    ends_clearly = any(ending.match(reply, one.end()) for one in found)
    return grades.pop() if len(grades) == 1 and ends_clearly else None
