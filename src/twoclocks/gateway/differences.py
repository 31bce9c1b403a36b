"""How a request differs from the one that the same app made before it was stopped. No I/O."""

import itertools
import json
import operator
from collections.abc import Iterator
from typing import Any

from twoclocks.masking import mask_output

_LONGEST_KEPT = 20_000
_MOST_COMPARED = 8
_BEFORE, _AFTER = 30, 50


class NewValues:
    """Picks out of each request what no earlier request of the attempt held, so that a long talk is kept once."""

    def __init__(self) -> None:
        self._seen: set[tuple[str, int]] = set()

    def of(self, body: dict[str, Any]) -> dict[str, str]:
        """Each new value as text, by its place in the request."""
        new = {}
        for place, value in _values(body, ""):
            if (seen := (place, hash(value))) not in self._seen:
                self._seen.add(seen)
                new[place] = _as_kept(value)
        return new


def first_difference(before: dict[str, str], bodies: list[dict[str, Any]]) -> str:
    """In words, between what `NewValues` kept of an earlier request and the new one that is most like it."""

    def likeness(now: dict[str, str]) -> int:
        return sum(_same_start(was, now.get(place, "")) for place, was in before.items())

    kept = (
        {place: _as_kept(value) for place, value in _values(body, "")} for body in bodies[:_MOST_COMPARED]
    )
    now = max(kept, key=likeness)
    for place, was in before.items():
        if place not in now:
            return f"{place} is gone"
        if (text := now[place]) != was:
            same = _same_start(was, text)
            return f"{place} was {_around(was, same)}, and is {_around(text, same)}"
    return "a request has more in it, or a long text differs near its end"


def _same_start(one: str, other: str) -> int:
    return sum(1 for _ in itertools.takewhile(bool, map(operator.eq, one, other)))


def _values(value: Any, place: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _values(item, f"{place}.{name}" if place else name)
    elif isinstance(value, list) and not (value and isinstance(value[0], int | float)):
        for index, item in enumerate(value):
            yield from _values(item, f"{place}[{index}]")
    else:
        yield place, str(value) if isinstance(value, list) else value


def _as_kept(value: Any) -> str:
    if not isinstance(value, str):
        return json.dumps(value)
    return mask_output(value[:200] if value.startswith("data:") else value)[:_LONGEST_KEPT]


def _around(text: str, at: int) -> str:
    start, end = max(at - _BEFORE, 0), at + _AFTER
    return repr(f"{'…' * (start > 0)}{text[start:end]}{'…' * (end < len(text))}")
