"""The letter that an output picks in a multiple-choice question."""

import re
from typing import Literal

from pydantic import Field

from twoclocks.cases.case import Case
from twoclocks.errors import BadInput
from twoclocks.scoring.base import Ask, Score, Scorer
from twoclocks.scoring.matching import compared, last_first
from twoclocks.text import excerpt

_WRAPPING = " \t\r\n*_`$()[]{}.:\"'"
_ALONE = r"(?![^\W_]|['\u2019.-][^\W_])"
_MARKED = re.compile(
    r"(?i:\\boxed\{(?:\\text(?:bf)?\{)?|\b(?:answer|(?:correct|best|right|my) (?:option|choice))"
    r"[*_\" ]{0,4}(?:is\b|would be\b|:|=|-)|\bI (?:choose|pick|select)\b)"
    rf"[\s:*_`$(\[\"']{{0,20}}(?i:(?:option|choice|letter) [*(]{{0,3}})?(?P<letter>[A-Za-z]){_ALONE}"
)
_LABEL = re.compile(r"^[ *_(\[]{0,6}(?P<letter>[A-Za-z])[*_]{0,2}(?:[).:\]](?!\w)|[ \r]*+$)", re.MULTILINE)
_CAPITAL = re.compile(rf"(?P<letter>[A-Z])(?<![^\W_].)(?<!\w['\u2019.-].){_ALONE}")
_WORD_FOLLOWS = re.compile(r" (?!(?:is|because|since|as|or|and)\b)\w")
_HEDGE = re.compile(r"[)*\]]{0,3}(?: ?[,/&] ?| or | and )[(*\[]{0,3}([A-Z])(?![\w'\u2019]| [a-z])")


def _is_word(found: re.Match[str]) -> bool:
    """As in `A fair guess` and `I think`."""
    letter = found["letter"]
    return (letter in "AI" or letter.islower()) and bool(_WORD_FOLLOWS.match(found.string, found.end()))


class Choice(Scorer):
    """An output that names several letters and marks none as its answer is wrong."""

    type: Literal["choice"] = "choice"
    letters: str = Field(default="ABCDEFGHIJ", pattern=r"^[A-Z]{2,26}$")

    def check(self, case: Case) -> None:
        super().check(case)
        for answer in case.expected:
            if answer.strip(_WRAPPING).upper() not in set(self.letters):
                raise BadInput(
                    f"{case.where}: the expected value {excerpt(answer, 60)!r} is not one of the letters "
                    f"{self.letters}. Correct it, set `letters`, or work the letter out with `derive`."
                )

    async def score(self, case: Case, output: str, ask: Ask) -> Score:
        picked = self._picked(output)
        if len(picked) != 1:
            return Score(
                False, f"several choices: {', '.join(sorted(picked))}" if picked else "no choice made"
            )
        letter = picked.pop()
        return compared(letter in [answer.strip(_WRAPPING).upper() for answer in case.expected], letter, case)

    def _picked(self, output: str) -> set[str]:
        if len(bare := output.strip(_WRAPPING).upper()) == 1:
            return {bare} & set(self.letters)
        for marked in last_first(_MARKED, output, "."):
            if (letter := marked["letter"].upper()) in self.letters and not _is_word(marked):
                hedge = _HEDGE.match(output, marked.end())
                return {letter, *(hedge[1] if hedge else "")} & set(self.letters)
        for pattern in (_LABEL, _CAPITAL):
            found = [
                one
                for one in pattern.finditer(output)
                if one["letter"].upper() in self.letters and (pattern is _LABEL or not _is_word(one))
            ]
            if found:
                return {one["letter"].upper() for one in found}
        return set()
