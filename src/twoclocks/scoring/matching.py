"""What scorers share when they compare what they extracted with a case's accepted answers."""

import unicodedata

import regex

from twoclocks.cases.case import Case
from twoclocks.scoring.base import Score
from twoclocks.text import excerpt

MAX_EXTRACTED_CHARS = 500


def kept(extracted: str) -> str:
    """The output is stored whole, so what was taken from it need not be."""
    return extracted if len(extracted) <= MAX_EXTRACTED_CHARS else extracted[: MAX_EXTRACTED_CHARS - 1] + "…"


def compared(passed: bool, extracted: str, case: Case) -> Score:
    expected = " or ".join(excerpt(answer, 60) for answer in case.expected[:5])
    return Score(passed, f"{'matches' if passed else 'expected'} {expected}", kept(extracted))


def cased(text: str, case_sensitive: bool) -> str:
    """For a literal comparison, in which only case may be ignored."""
    return text if case_sensitive else text.lower()


def fold(text: str, case_sensitive: bool = False) -> str:
    """Without outer spaces, and with one spelling of spaces, line ends and accents."""
    text = text.strip().replace("\r\n", "\n")
    if not text.isascii():
        text = regex.sub(r"(?! )\p{Zs}", " ", text)
    if not unicodedata.is_normalized("NFC", text):
        # Normalising takes quadratic time on a long run of combining marks, which no language has.
        text = regex.sub(r"\P{M}\p{M}{1,8}", lambda found: unicodedata.normalize("NFC", found[0]), text)
    return text if case_sensitive else text.casefold()
