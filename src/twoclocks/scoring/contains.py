"""The `contains` scorer: an accepted answer appears somewhere in the output."""

import contextlib
import json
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
# A fraction, a time or a power is one number. The parts of a date, such as 1/2/2020, are three.
_NUMBER = rf"(?<!\d/){_DIGITS}[/:]{_DIGITS}(?!/\d)|{_DIGITS}(?:[\p{{No}}⁻]++|\^-?\d++)?"
_WORD = rf"(?i:(?:non|un|anti)-)?[{_LETTERS}][{_LETTERS}\p{{M}}]*+(?:-free\b|'t\b)?"
_STRICT_PIECE = regex.compile(rf"(?:(?<![\w)])-)?(?:{_NUMBER})|{_WORD}|\S")
# Here `C#`, `C++` and `__init__` are one word each.
_PIECE = regex.compile(rf"(?:(?<![{_LETTERS}\d)])-)?(?:{_NUMBER})|(?:{_WORD}|_)++(?:#(?!\w)|\+\+)?|\S")


class Contains(Scorer):
    """An accepted answer appears, and not as part of a longer word or number: `37` is not in `137`."""

    type: Literal["contains"] = "contains"
    case_sensitive: bool = False
    whole_words: bool = True
    strict: bool = False

    version: ClassVar[int] = 3

    async def score(self, case: Case, output: str, ask: Ask) -> Score:
        text = self._searchable(_unescaped(output))
        for answer in case.expected:
            wanted = self._searchable(answer if self.strict else without_full_stop(answer.strip()))
            if wanted and wanted in text:
                return Score(True, f"contains {excerpt(answer, 60)}", kept(answer))
        return Score(False, f"does not contain {excerpt(' or '.join(case.expected))}", found=bool(text))

    def _searchable(self, text: str) -> str:
        """With a mark around each word, number and sign, one substring search respects their edges."""
        text = fold(text if self.strict else without_styling(text), self.case_sensitive)
        piece = _STRICT_PIECE if self.strict else _PIECE
        return "\0".join(["", *piece.findall(text), ""]) if text and self.whole_words else text


def _unescaped(output: str) -> str:
    """An output that is JSON, followed by its strings as they read, since `\\n` would join two words."""
    if "\\" not in output or not output.startswith(("{", "[")):
        return output
    texts = [output]
    with contextlib.suppress(ValueError, RecursionError):
        waiting = [json.loads(output)]
        for value in waiting:
            if isinstance(value, dict | list):
                waiting += value.values() if isinstance(value, dict) else value
            elif isinstance(value, str):
                texts.append(value)
    return " | ".join(texts)
