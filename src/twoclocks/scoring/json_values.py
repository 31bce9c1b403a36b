"""The JSON value that an output gives as its answer."""

import contextlib
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from twoclocks.cases.values import plain
from twoclocks.sandbox.fences import fenced
from twoclocks.scoring.final_answer import OR, Statement, final_answer

_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|[\[\]{}]')
_OPENING = re.compile(r"[\[{]")
_OBJECT_OPENING = re.compile(r'\{\s*+["}]')
_LANGUAGE = re.compile(r"(?:json\s*+)?", re.IGNORECASE)
_FOOTNOTE_OR_EMPTY = re.compile(r"\[\d{0,3}\]|\{\}")
_ASIDE = re.compile(
    r"\b(?:not|instead of|rather than|such as|e\.g\.|for example|would be)[,:` ]{0,4}\Z", re.I
)
_ALTERNATIVE = re.compile(rf"[`, ]{{0,3}}{OR}(?: maybe| perhaps| possibly)?[` ]{{0,3}}(?=[\[{{])")
_MOST_VALUES = 100


def _not_json(word: str) -> None:
    raise ValueError(f"{word} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_not_json)


def parse_json(text: str) -> list[Any]:
    """The value that `text` spells, as a list of one, or else an empty list."""
    try:
        return [plain(_DECODER.decode(text))]
    except (ValueError, RecursionError):
        return []


def json_objects(output: str) -> list[Any]:
    """Each outermost object in the output, up to a limit."""
    found, end = [], 0
    for opening in islice(_OBJECT_OPENING.finditer(output), _MOST_VALUES):
        if opening.start() >= end:
            with contextlib.suppress(ValueError, RecursionError):
                value, end = _DECODER.raw_decode(output, opening.start())
                found.append(plain(value))
    return found


def find_json(output: str) -> list[Any]:
    """The output's answer as a list of one value, or else an empty list. A part of a value is never taken."""
    if whole := parse_json(output.strip()):
        return whole
    ends = dict(_bracketed(output))

    def stated(statement: Statement) -> list[Any] | None:
        language = _LANGUAGE.match(output, statement.start)
        assert language is not None
        if (end := ends.get(language.end())) is None:
            return parse_json(statement.rest.partition("</")[0]) or None if statement.boxed else None
        span = output[language.end() : end]
        if _ALTERNATIVE.match(output, end):
            return []
        return parse_json(span) or ([] if '"' in span else None)

    return final_answer(output, stated, _unmarked) or []


def _unmarked(text: str) -> list[Any] | None:
    """The last code block that is JSON, or else the last object or array that is no passing mention."""
    for _, block in reversed(fenced(text)):
        if found := parse_json(block.strip()):
            return found
    best: tuple[int, list[Any] | None] = (0, None)
    chosen, alternative_at = "", -1
    for start, end in list(_bracketed(text))[-_MOST_VALUES:]:
        span, before = text[start:end], text[max(start - 30, 0) : start]
        if not (found := parse_json(span)):
            continue
        set_apart = before.rstrip(" `*")[-1:] in ("", ":", "\n")
        if _FOOTNOTE_OR_EMPTY.fullmatch(span) or _ASIDE.search(before) or span in chosen[1:]:
            weight = 1
        else:
            weight = 3 if set_apart or "{" in span else 2
        if weight >= best[0]:
            best, chosen = (weight, [] if start == alternative_at else found), span
        alternative_at = joined.end() if (joined := _ALTERNATIVE.match(text, end)) else -1
    return best[1]


def _bracketed(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each outermost pair of brackets. One that is never closed runs to the end."""
    position = 0
    while opening := _OPENING.search(text, position):
        depth, position = 0, len(text)
        for token in _TOKEN.finditer(text, opening.start()):
            depth += (token[0] in "[{") - (token[0] in "]}")
            if depth == 0:
                position = token.end()
                break
        yield opening.start(), position
