"""The scrubbed lines kept from a log, and the slices of them that a model is sent."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

DEFAULT_SLICE_TOKENS = 2000
MIN_SLICE_TOKENS = 500
MAX_SLICE_TOKENS = 30_000
# Paths, numbers and punctuation make a log far denser in tokens than prose.
_BYTES_PER_TOKEN = 2.5


class LogLine(NamedTuple):
    """A line of a log. `step` is the number of the line that starts its CI step, or 0 before the first."""

    number: int
    step: int
    text: str


def numbered(lines: dict[int, str]) -> str:
    return "\n".join(f"L{number}: {text}" for number, text in lines.items())


def tokens(lines: dict[int, str]) -> float:
    return (len(numbered(lines).encode()) + 1) / _BYTES_PER_TOKEN


@dataclass(frozen=True)
class Extract:
    """A log's kept lines, the likeliest to explain the failure first. `total` counts the whole log's."""

    lines: list[LogLine]
    total: int

    def slice(
        self, budget: float, steps: Collection[int] = (), max_lines: int | None = None
    ) -> dict[int, str]:
        """The likeliest lines that fit `budget` tokens, in the log's order. At least one is given."""
        chosen: dict[int, str] = {}
        for number, step, text in self.lines:
            if steps and step not in steps:
                continue
            budget -= tokens({number: text})
            if chosen and (budget < 0 or len(chosen) == max_lines):
                break
            chosen[number] = text
        return dict(sorted(chosen.items()))

    def steps_of(self, numbers: Collection[int]) -> set[int]:
        return {line.step for line in self.lines if line.number in numbers}

    def to_json(self) -> str:
        return json.dumps({"total": self.total, "lines": self.lines})

    @classmethod
    def from_json(cls, text: str) -> "Extract":
        stored = json.loads(text)
        return cls([LogLine(*line) for line in stored["lines"]], stored["total"])
