"""Lists and objects that a cell spells as text: as JSON, or as Python, pandas and numpy print them."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from typing import Any

from twoclocks.cases.values import Spelled, plain

_BRACKETED = re.compile(r"\s*+[\[{]")
_TOKEN = re.compile(
    r"""(?P<skipped>\s++|,(?:\s*+dtype=[\w'<>|]++)?)
    |(?P<text>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")
    |(?P<number>-?[0-9]++(?:\.[0-9]*+)?(?:[eE][-+]?[0-9]++)?(?![\w.-]))
    |(?P<word>(?:True|False|None|nan|true|false|null)\b)
    |(?P<opening>[\[{(]|(?:array|list|np\.\w++)\()
    |(?P<closing>[\]})])
    |(?P<colon>:)
    |.""",
    re.VERBOSE | re.DOTALL,
)
_WORDS = {"True": "true", "False": "false", "None": "null", "nan": "null"}
_BRACKETS = {"[": ("[", "]"), "(": ("[", "]"), "{": ("{", "}")}
_DECODER = json.JSONDecoder(parse_float=Spelled, strict=False)


def is_bracketed(text: str) -> bool:
    return bool(_BRACKETED.match(text)) and text.rstrip().endswith(("]", "}"))


def structure(cell: object) -> list[Any] | dict[str, Any] | None:
    """The list or object that a cell is, or that its text spells. Decimals keep their spelling."""
    if isinstance(cell, list | dict):
        return cell
    if not (isinstance(cell, str) and is_bracketed(cell)):
        return None
    try:
        try:
            value: list[Any] | dict[str, Any] = _DECODER.decode(cell)
        except ValueError:
            value = _DECODER.decode("".join(_as_json(cell)))
        plain(value)  # It refuses what is nested too deeply.
    except (ValueError, SyntaxError, RecursionError):
        return None
    return value


def _as_json(text: str) -> Iterator[str]:
    """Commas are dropped and written anew, since numpy prints none: to Python, `['a' 'b']` is `['ab']`."""
    closings: list[str] = []
    after_value = False
    for token in _TOKEN.finditer(text):
        kind, written = token.lastgroup, token[0]
        if kind == "skipped":
            continue
        if kind is None or (kind == "closing" and not closings):
            raise ValueError("this text is no list or object")
        if after_value and kind not in ("closing", "colon"):
            yield ","
        after_value = kind not in ("opening", "colon")
        if kind == "opening":
            opening, closing = _BRACKETS.get(written, (" ", " "))  # JSON has no `array(`.
            closings.append(closing)
            yield opening
        elif kind == "closing":
            yield closings.pop()
        elif kind == "text":
            yield json.dumps(_unquoted(written))
        else:
            yield _WORDS.get(written, written.removesuffix("."))


def _unquoted(quoted: str) -> str:
    if "\\" not in quoted:
        return quoted[1:-1]
    with warnings.catch_warnings(action="ignore"):  # Of unknown escapes, as in '\pi'.
        return str(ast.literal_eval(quoted))
