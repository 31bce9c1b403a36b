"""An answer that a model gave as JSON, rewritten as the lines that the floor check reads."""

import json
import re
from collections.abc import Iterator

_START = re.compile(r'^[ \t]*(?:```(?:json)? *)?(?=(?:\[\s*)?\{\s*"|\[\s*"L\d)', re.M | re.I)
_CITES = re.compile(r"(?<!\w)L\d")
_PLACE = re.compile(r"L?(\d+(?:-L?\d+)?)", re.A)
_PLACE_KEY = re.compile(r"(?:\w+[_ ])?(?:lines?[_ ]?(?:n[ou]\w*)?|number|citations?|l)", re.I)
_QUOTE_KEY = re.compile(r"(?:\w+[_ ])?(?:quotes?|text|excerpt|snippet|content|line)", re.I)
# An object becomes a tuple of pairs, so that a key that is repeated hides nothing.
_DECODER = json.JSONDecoder(object_pairs_hook=tuple, strict=False)


def as_lines(answer: str) -> str:
    """JSON that follows a citation is a quote from the log, and stays. Raises ValueError if it is broken."""
    parts, position = [], 0
    while (start := _START.search(answer, position)) and not _CITES.search(answer, position, start.end()):
        parts.append(answer[position : start.start()])
        try:
            value, position = _DECODER.raw_decode(answer, start.end())
            parts += _lines("", value, [])
        except RecursionError:
            raise ValueError("nested too deeply") from None
    return "\n".join([*parts, answer[position:]])


def _places(key: str, value: object) -> list[str]:
    """The lines that a field names, as in `"line": 4` or `"lines": ["L4", "L9"]`."""
    items = map(str, value if isinstance(value, list) else [value])
    found = (_PLACE.fullmatch(item) for item in items if item[:1] == "L" or _PLACE_KEY.fullmatch(key))
    return [f"L{place[1]}" for place in found if place]


def _lines(key: str, value: object, places: list[str]) -> Iterator[str]:
    """`places` are the lines that the enclosing object names."""
    if keyed := _places("", key):
        key, places = "quote", keyed
    if isinstance(value, tuple):
        places = [place for field in value for place in _places(*field)] or places
        for name, item in value:
            yield from _lines(name, item, places)
    elif isinstance(value, list):
        for item in value:
            yield from _lines(key, item, places)
    elif named := _places(key, value):
        yield from named
    elif value is True:
        yield key
    elif isinstance(value, str):
        yield from (_line(key, text.strip(), places) for text in value.split("\n"))


def _line(key: str, text: str, places: list[str]) -> str:
    if heading := re.search("basis", key, re.I) or re.search("cause", key, re.I):
        return f"{heading[0]}: {text}"
    if _CITES.match(text):
        return text
    if _QUOTE_KEY.fullmatch(key):
        text = text[1:-1] if text[:1] == text[-1:] == '"' else text
        return f'{places[0]}: "{text}"' if len(places) == 1 else f"“{text}” {' '.join(places)}"
    # Any other field may be prose. In this form it counts as a quote only if it is one.
    return f"from {places[0]}: {text}" if len(places) == 1 else text
