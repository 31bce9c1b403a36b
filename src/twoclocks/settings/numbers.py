"""Numbers as people type them in a sweep file or a flag."""

import re

_INTEGER = re.compile(r"[-+]?([0-9]{1,30}|[1-9][0-9]{0,2}(,[0-9]{3}){1,9}|[0-9]{1,9}(_[0-9]{1,9}){1,9})")
_FLOAT = re.compile(r"[-+]?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})([eE][-+]?[0-9]{1,2})?")


class _Spelling:
    """A number that a text setting takes as it was typed, so that the model `3.10` is not `3.1`."""

    text: str

    def __str__(self) -> str:
        return self.text


class _Int(_Spelling, int):
    """A whole number that keeps its spelling."""


class _Float(_Spelling, float):
    """A fraction that keeps its spelling."""


def whole_number(text: str) -> int | str:
    """A flag's `200,000` as a file's is read. Any other text is left for its setting to judge."""
    return int(text.replace(",", "")) if _INTEGER.fullmatch(text) else text


def number(text: str) -> int | float | None:
    """The number that `text` spells, if any. `2e5` is whole, and `010` is ten."""
    if isinstance(whole := whole_number(text), int):
        return whole
    if not _FLOAT.fullmatch(text):
        return None
    return int(float(text)) if "e" in text.lower() and float(text).is_integer() else float(text)


def spelled(value: int | float, text: str) -> int | float:
    """`value`, as a number whose `str` is `text`."""
    kept = _Int(value) if isinstance(value, int) else _Float(value)
    kept.text = text
    return kept
