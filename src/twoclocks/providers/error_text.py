"""The words of a failure: what to show the user, and what the rules may read."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from twoclocks.providers.envelope import mapping, parsed

MAX_MESSAGE_CHARS = 2000
_MAX_READ_CHARS = 16_000
_MAX_FIELDS = 400
_MIN_ECHO_CHARS = 12

_PROSE = {"", "error", "errors", "message", "msg", "detail", "raw", "title", "loc"}
_CODES = {"code", "status", "status_code", "statuscode"}
_ECHOES = {"input", "flagged_input", "failed_generation", "body", "request", "messages", "prompt", "choices"}
_QUOTED_INPUT = re.compile(
    r"""\b(?:input|input_value|prompt|content|text|query|got|received)(?:["']?[:=] ?| was:? | )"""
    r"""(["'“])(?:\\.|(?!\1|”).)*+"""
)
_ADVERT = re.compile(
    r"\b(?:upgrade|to unlock|to increase|need more|add (?:a payment|\S{1,9} credits)|subscribe)\b[^.;]*"
)
_LINK = re.compile(r"https?://\S+")


@dataclass(frozen=True, slots=True)
class ErrorText:
    """A failure as the provider put it. `message` is for the user, and `words` for the rules.

    `words` is every telling field as lower-case `name: value`, less adverts and echoes of the prompt.
    """

    message: str
    words: str
    code: int | None
    headers: dict[str, str]
    is_page: bool


def read_error(error: Any, sent: Iterable[str]) -> ErrorText:
    page = isinstance(error, str) and error.lstrip().startswith("<")
    if page:
        title = re.search(r"<(?:title|h1)[^<>]*>([^<]+)", error[:_MAX_READ_CHARS], re.IGNORECASE)
        error = f"a web page: {title[1].strip()}" if title else "a web page"
    fields = list(islice(_fields(error, "", 0), _MAX_FIELDS))
    prose = dict.fromkeys(value.strip() for name, value in fields if name in _PROSE)
    message = " ".join(prose).strip() or " ".join(f"{name}: {value}" for name, value in fields)

    long_enough = [text.strip() for text in sent if len(text.strip()) >= _MIN_ECHO_CHARS]
    echoes = [echo for text in long_enough for echo in (text, json.dumps(text)[1:-1], repr(text)[1:-1])]
    words = []
    for name, value in fields:
        for echo in echoes:
            value = value.replace(echo, " ")
        value = " ".join(value[:_MAX_READ_CHARS].lower().split())
        words.append(f"{name}: {_ADVERT.sub(' ', _LINK.sub(' ', _QUOTED_INPUT.sub(' ', value)))}")
        if sum(map(len, words)) > _MAX_READ_CHARS:
            break
    codes = (int(value) for name, value in fields if name in _CODES and re.fullmatch("[45][0-9][0-9]", value))
    repeated = mapping(mapping(mapping(mapping(error).get("error")).get("metadata")).get("headers"))
    return ErrorText(
        message[:MAX_MESSAGE_CHARS],
        " ".join(words)[:_MAX_READ_CHARS],
        next(codes, None),
        {name.lower(): str(value) for name, value in repeated.items() if isinstance(value, str | int)},
        page,
    )


def _fields(value: Any, name: str, depth: int) -> Iterator[tuple[str, str]]:
    if isinstance(value, str) and depth and value.startswith(("{", "[")):
        value = parsed(value)  # A gateway passes its upstream's error on as text.
    if depth > 10:
        return
    if isinstance(value, dict):
        for key, inner in value.items():
            if key in _ECHOES:
                yield key, ""
            elif key not in ("headers", "quotaDimensions", "usage", "id", "model"):
                yield from _fields(inner, key[:40].lower(), depth + 1)
    elif isinstance(value, list):
        for inner in value:
            yield from _fields(inner, name, depth + 1)
    elif value is not None:
        yield name, str(value)
