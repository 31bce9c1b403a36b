"""What an import has to tell its user."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from twoclocks.text import excerpt


class NotConvertible(Exception):
    """A part of the config has no equal in a sweep. The message says what it is."""


@dataclass
class Findings:
    """`unconverted` and `notes` hold each message with the places that it is about.

    `checks` counts each assertion once for each case that has it.
    """

    unconverted: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    notes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    checks: int = 0
    converted_checks: int = 0

    def left_out(self, where: str, what: object) -> None:
        self.unconverted[excerpt(str(what), 300)].append(where)

    def note(self, where: str, what: str) -> None:
        self.notes[what].append(where)

    def unused(self, where: str, given: dict[str, Any], used: tuple[str, ...]) -> None:
        """Note each key that changes no result in a sweep."""
        for key in given:
            if key not in used:
                self.note(where, f"`{excerpt(key, 60)}` is not used")


def listed(messages: dict[str, list[str]]) -> list[dict[str, Any]]:
    return [{"what": what, "where": list(dict.fromkeys(places))} for what, places in messages.items()]
