"""A text cell inside a template, where it may be used as the list or object that it spells."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from twoclocks.cases.literals import is_bracketed, structure
from twoclocks.cases.values import plain
from twoclocks.text import excerpt

_SEPARATOR = re.compile(r"[\s,;|/]")


class TextCell(str):
    """It prints as it was written. A loop over `['cod', 'owl']` gives two items, not its characters."""

    @cached_property
    def _structure(self) -> Any:
        return plain(structure(str(self)))

    def __iter__(self) -> Iterator[Any]:
        if self._structure is None and _SEPARATOR.search(self):
            raise _not_a_list(self)
        items: Iterator[Any] = iter(as_collection(self))
        return items

    def __getitem__(self, key: Any) -> str:
        """A slice prints as part of the text, as in `input[:500]`, and loops as part of the list."""
        if not (isinstance(key, slice) and isinstance(self._structure, list)):
            return super().__getitem__(key)
        part = TextCell(super().__getitem__(key))
        part._structure = self._structure[key]
        return part

    def index(self, item: Any, *bounds: Any) -> int:
        items = self._structure
        if not isinstance(items, list):
            return super().index(item, *bounds)
        # In a CSV file, the answer 4 is text while the choices [3, 4] are numbers.
        return [str(one) for one in items].index(str(item), *bounds)


def spelled_structure(value: Any) -> Any:
    """The list or object that a text cell spells. None for any other value."""
    return value._structure if isinstance(value, TextCell) else None


def as_collection(value: Any) -> Any:
    """What to count or index in place of `value`."""
    if not isinstance(value, TextCell):
        return value
    if value._structure is None and is_bracketed(value):
        raise _not_a_list(value)
    return str(value) if value._structure is None else value._structure


def _not_a_list(cell: str) -> TypeError:
    return TypeError(
        f'{excerpt(str(cell), 30)!r} is text, not a list. Write the cell as ["a", "b"], '
        "or add `.split(',')` to split it, or `| string` for its characters"
    )
