"""The `contains` scorer: an accepted answer appears somewhere in the output."""

import re
from typing import ClassVar, Literal

import regex

from twoclocks.cases.case import Case
from twoclocks.providers.exchange import Ask
from twoclocks.scoring.base import Score, Scorer
from twoclocks.scoring.markup import without_full_stop, without_styling
from twoclocks.scoring.matching import fold, kept
from twoclocks.text import excerpt

# A piece is a number, a word or a sign. Scripts that put no space between words have no edges to respect.
_LETTERS = r"\p{Latin}\p{Greek}\p{Cyrillic}"
_DIGITS = r"\d++(?:[.,]\d++)*+"
_STRICT_PIECE = regex.compile(rf"(?:(?<![\w)])-)?{_DIGITS}|[{_LETTERS}][{_LETTERS}\p{{M}}]*+|\S")
# Here `C#`, `C++` and `__init__` are one word each.
_PIECE = regex.compile(
    rf"(?:(?<![{_LETTERS}\d)])-)?{_DIGITS}|[{_LETTERS}_][{_LETTERS}\p{{M}}_]*+(?:#(?!\w)|\+\+)?|\S"
)


class Contains(Scorer):
    """An accepted answer appears, and not as part of a longer word or number: `37` is not in `137`."""

    type: Literal["contains"] = "contains"
    case_sensitive: bool = False
    whole_words: bool = True
    strict: bool = False

    version: ClassVar[int] = 2

    async def score(self, case: Case, output: str, ask: Ask) -> Score:
        text, piece = self._folded(output), _STRICT_PIECE if self.strict else _PIECE
        for answer in case.expected:
            wanted = self._folded(answer if self.strict else without_full_stop(answer.strip()))
            if wanted and (_holds_whole(text, wanted, piece) if self.whole_words else wanted in text):
                return Score(True, f"contains {excerpt(answer, 60)}", kept(answer))
        return Score(False, f"does not contain {excerpt(' or '.join(case.expected))}", found=bool(text))

    def _folded(self, text: str) -> str:
        return fold(text if self.strict else without_styling(text), self.case_sensitive)


def _marked(text: str, piece: regex.Pattern[str]) -> str:
    """With a mark around each word, number and sign, one substring search respects their edges."""
    return "\0".join(["", *piece.findall(text), ""])


def _holds_whole(text: str, wanted: str, piece: regex.Pattern[str]) -> bool:
    """No piece crosses a space, so a long text is marked only between the spaces around a likely place.

    Once that would cost as much as marking all of it, all of it is marked.
    """
    marked, pieces = _marked(wanted, piece), piece.findall(wanted)
    if len(text) > 500 and len(pieces) <= 50:
        likely = re.compile(r"[^\S\x1c-\x1f]*+".join(map(re.escape, pieces)))  # As `regex` reads \s.
        position = cost = 0
        while found := likely.search(text, position):
            start, end = text.rfind(" ", 0, found.start()) + 1, text.find(" ", found.end())
            around = text[start : None if end < 0 else end]
            position, cost = found.start() + 1, cost + len(around) + 50
            if cost > len(text):
                break
            if marked in _marked(around, piece):
                return True
        else:
            return False
    return marked in _marked(text, piece)
