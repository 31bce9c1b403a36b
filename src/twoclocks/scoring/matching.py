"""Scorers that compare text: exact, contains and regex."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any, Literal

import regex
from pydantic import field_validator

from twoclocks.cases.case import Case
from twoclocks.scoring.base import Ask, Score, Scorer
from twoclocks.text import excerpt
from twoclocks.usercode import on_own_thread

PATTERN_TIMEOUT_S = 2.0
MAX_EXTRACTED_CHARS = 500
_OTHER_SPACE = re.compile("[\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000]")


def kept(extracted: str) -> str:
    """The output is stored whole, so what was taken from it need not be."""
    return extracted if len(extracted) <= MAX_EXTRACTED_CHARS else extracted[: MAX_EXTRACTED_CHARS - 1] + "…"


def compared(passed: bool, extracted: str, case: Case) -> Score:
    expected = " or ".join(excerpt(answer, 60) for answer in case.expected[:5])
    return Score(passed, f"{'matches' if passed else 'expected'} {expected}", kept(extracted))


def fold(text: str, case_sensitive: bool = False) -> str:
    """Without outer spaces, and with one spelling of spaces, line ends and accents."""
    text = text.strip().replace("\r\n", "\n")
    if not text.isascii():
        text = _OTHER_SPACE.sub(" ", text)
    if not unicodedata.is_normalized("NFC", text):
        # Normalising takes quadratic time on a long run of combining marks, which no language has.
        text = regex.sub(r"\P{M}\p{M}{1,8}", lambda found: unicodedata.normalize("NFC", found[0]), text)
    return text if case_sensitive else text.casefold()


def last_first(pattern: re.Pattern[str], text: str, barrier: str) -> Iterator[re.Match[str]]:
    """The matches in reverse, reading only as far back as is asked for, since an answer comes at the end.

    No match may hold the character `barrier`, or look more than one character past it.
    """
    end = len(text)
    while end:
        start = max(text.rfind(barrier, 0, max(end - 500, 0)), 0)
        yield from reversed(
            [found for found in pattern.finditer(text, start, end + 2) if found.start() < end]
        )
        end = start


class _Text(Scorer):
    case_sensitive: bool = False

    def _compare(self, extracted: str, case: Case) -> Score:
        accepted = [fold(answer, self.case_sensitive) for answer in case.expected]
        return compared(fold(extracted, self.case_sensitive) in accepted, extracted.strip(), case)


class Exact(_Text):
    type: Literal["exact"] = "exact"

    async def score(self, case: Case, output: str, ask: Ask) -> Score:
        return self._compare(output, case)


class Contains(_Text):
    """An accepted answer appears, and not as part of a longer word or number: `37` is not in `137`."""

    type: Literal["contains"] = "contains"
    whole_words: bool = True

    async def score(self, case: Case, output: str, ask: Ask) -> Score:
        text = fold(output, self.case_sensitive)
        for answer in case.expected:
            wanted = fold(answer, self.case_sensitive)
            if _holds_whole(text, wanted) if self.whole_words else wanted in text:
                return Score(True, f"contains {excerpt(answer, 60)}", kept(answer))
        return Score(False, f"does not contain {excerpt(' or '.join(case.expected))}")


# Scripts that put no space between words have no edges to respect.
_PIECE = regex.compile(
    r"(?:(?<![\w)])-)?\d++(?:[.,]\d++)*+|[\p{Latin}\p{Greek}\p{Cyrillic}][\p{Latin}\p{Greek}\p{Cyrillic}\p{M}]*+|\S"
)


def _marked(text: str) -> str:
    """With a mark around each word, number and sign, one substring search respects their edges."""
    return "\0".join(["", *_PIECE.findall(text), ""])


def _holds_whole(text: str, wanted: str) -> bool:
    """No piece crosses a space, so a long text is marked only between the spaces around a likely place.

    Once that would cost as much as marking all of it, all of it is marked.
    """
    marked, pieces = _marked(wanted), _PIECE.findall(wanted)
    if len(text) > 500 and len(pieces) <= 50:
        likely = re.compile(r"[^\S\x1c-\x1f]*+".join(map(re.escape, pieces)))  # As `regex` reads \s.
        position = cost = 0
        while found := likely.search(text, position):
            start, end = text.rfind(" ", 0, found.start()) + 1, text.find(" ", found.end())
            around = text[start : None if end < 0 else end]
            position, cost = found.start() + 1, cost + len(around) + 50
            if cost > len(text):
                break
            if marked in _marked(around):
                return True
        else:
            return False
    return marked in _marked(text)


class Regex(_Text):
    """The last match's first group is compared. With no expected value, any match passes."""

    type: Literal["regex"] = "regex"
    pattern: str

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        if "\b" in pattern:
            raise ValueError(r"YAML read \b as a backspace; put the pattern in single quotes")
        if regex.search(r"\{\d{5}", pattern):
            raise ValueError("a repeat count is at most 9999")
        try:
            regex.compile(pattern)
        except (regex.error, RecursionError) as error:
            raise ValueError(f"this is not a regular expression: {error}") from None
        return pattern

    def check(self, case: Case) -> None:
        if regex.compile(self.pattern).groups:
            super().check(case)

    async def score(self, case: Case, output: str, ask: Ask) -> Score:
        if (found := await on_own_thread(last_match, self.pattern, output)) is None:
            return Score(False, "the pattern does not match")
        extracted = next((group for group in found.groups() if group is not None), found[0])
        if not case.expected:
            return Score(True, "the pattern matches", kept(extracted))
        return self._compare(extracted, case)


def last_match(pattern: str, text: str) -> Any:
    """Run a user's pattern, against the clock. An empty match counts only if there is no other."""
    last = None
    try:
        for found in regex.finditer(pattern, text, concurrent=True, timeout=PATTERN_TIMEOUT_S):
            last = found if found[0] or last is None else last
    except TimeoutError:
        raise ValueError(f"the pattern ran for over {PATTERN_TIMEOUT_S:g} s; simplify it") from None
    return last
