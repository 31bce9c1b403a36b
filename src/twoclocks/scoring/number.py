"""The number that an output gives as its answer."""

import re
from fractions import Fraction
from typing import Literal

from pydantic import Field

from twoclocks.cases.case import Case
from twoclocks.errors import BadInput
from twoclocks.scoring.base import Ask, Score, Scorer
from twoclocks.scoring.matching import compared, last_first
from twoclocks.text import excerpt

MAX_NUMBER_CHARS = 1000
_NUMBER = re.compile(
    r"""(?P<sign>(?<![\w)%-])-[$€£¥]?)?
        (?P<digits>(?:\d{1,3}(?:,\d{2}){0,5}(?:,\d{3}(?!\d))++|\d++(?P<comma>,\d{1,2}(?!\d))?)(?:\.\d++)?
            |(?<![\w.])\.\d++)
        (?:[eE](?P<exponent>[-+]?\d{1,3})(?!\d)|/(?P<divisor>\d++)(?![.,]\d))?""",
    re.VERBOSE,
)
# A pattern that opens with a plain set of characters is searched for several times faster.
_MARKER = re.compile(
    r"""[\\#Aa](?i:(?<=\\)boxed\{
        |(?<=\#)(?<!\#\#)\#{3}(?![ ]*+\d++[.)][ ]++\S)
        |(?<=^a):
        |(?<=\ba)nswer[*_ ]{0,4}(?:is\b|:|=))""",
    re.MULTILINE | re.VERBOSE,
)
_DECORATION = re.compile(r"[\s:*_`$€£¥\\(\[{]{0,20}")
_NOT_FINAL = re.compile(r"\?|[.)] [^\n]{1,500}+\n\s{0,9}2[.)] ")  # A question, or the first step of a list.
_CALCULATION = re.compile(r"(?: *+[-+*/x\u00d7÷] *+[$(]*+[\d.,]++\)*+)++ *+= *+")
# Each pattern is run only on a text that holds one of its signs, which are far quicker to look for.
_SPELLINGS = [
    (["\u2212", "\u2013"], re.compile(r"\u2212|\u2013(?=\d)"), "-"),
    (
        ["{,}", ",\\!", "\\,", "\u00a0", "\u2009", "\u202f"],
        re.compile(r"(?<=\d)(?:\{,\}|,\\!|\\,|[\u00a0\u2009\u202f])(?=\d{3})"),
        ",",
    ),
    (["frac{"], re.compile(r"\\[dt]?frac\{(-?\d++)\}\{(\d++)\}"), r"\1/\2"),
    (["10^"], re.compile(r"(?<=\d) ?(?:\\times|\\cdot|[x*\u00d7]) ?10\^\{?(-?\d{1,3})\}?"), r"e\1"),
    (["^", "\\"], re.compile(r"\^(?<=[a-z]\^)\{?[23]\}?|\\(?=[$%])"), ""),
]


def _respelled(text: str) -> str:
    for signs, pattern, plain in _SPELLINGS:
        if any(sign in text for sign in signs):
            text = pattern.sub(plain, text)
    return text


def _value(found: re.Match[str]) -> Fraction | None:
    """None for `3,5`, which is a decimal to some and a list to others."""
    if found["comma"] or len(found[0]) > MAX_NUMBER_CHARS or int(found["divisor"] or 1) == 0:
        return None
    value = Fraction(found["digits"].replace(",", "")) * Fraction(10) ** int(found["exponent"] or 0)
    return (-value if found["sign"] else value) / int(found["divisor"] or 1)


def _answer(output: str) -> re.Match[str] | None:
    """The number right after the last marker that has one, or else the last number."""
    text = _respelled(output)
    marked = None
    for marker in _MARKER.finditer(text):
        gap = _DECORATION.match(text, marker.end())
        found = _NUMBER.match(text, gap.end() if gap else marker.end())
        if found and not _NOT_FINAL.match(text, found.end()):
            marked = found
    if marked is None:
        return next(last_first(_NUMBER, text, " "), None)
    while (step := _CALCULATION.match(text, marked.end())) and (result := _NUMBER.search(text, step.end())):
        marked = result
    return marked


def _expected(answer: str) -> Fraction | None:
    text = _respelled(answer).strip().strip("$€£¥% ").removeprefix("+").removesuffix(".")
    found = _NUMBER.fullmatch(text)
    return None if found is None or text.startswith("0,") else _value(found)


class Number(Scorer):
    """`tolerance` is the largest difference that passes. A percent sign is ignored: `50%` is 50."""

    type: Literal["number"] = "number"
    tolerance: float = Field(default=0, ge=0, allow_inf_nan=False)

    def check(self, case: Case) -> None:
        super().check(case)
        for answer in case.expected:
            if _expected(answer) is None:
                raise BadInput(
                    f"{case.where}: the expected value {excerpt(answer, 60)!r} is not a number like 1234.5. "
                    "Correct it, take the number out of it with `derive`, or choose another scorer."
                )

    async def score(self, case: Case, output: str, ask: Ask) -> Score:
        if (found := _answer(output)) is None:
            return Score(False, "no number in the output")
        value, tolerance = _value(found), Fraction(str(self.tolerance))
        accepted = [number for number in map(_expected, case.expected) if number is not None]
        passed = value is not None and any(abs(value - number) <= tolerance for number in accepted)
        return compared(passed, found[0], case)
