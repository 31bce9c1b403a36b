"""What to ask next, given the answers so far. Free of I/O, so a resumed run replays it from the ledger."""

from dataclasses import dataclass, replace
from enum import StrEnum

from twoclocks.triage.extract import Extract, numbered, tokens
from twoclocks.triage.floor import Finding, Label

SMALLER_SLICE_LINES = 80


class Move(StrEnum):
    ACCEPT = "accept"
    NEXT_MODEL = "next_model"
    SMALLER_SLICE = "smaller_slice"
    REJECT = "reject"


# fmt: off
LADDER = {
    # The answer holds    The step            When that step is used up
    Label.SHOWN:         (Move.ACCEPT,        Move.ACCEPT),
    Label.INFERRED:      (Move.NEXT_MODEL,    Move.ACCEPT),  # at the top model
    Label.NO_CITATION:   (Move.SMALLER_SLICE, Move.REJECT),  # at the second such answer running
    Label.FLOOR_FAILURE: (Move.REJECT,        Move.REJECT),
}
# fmt: on

_INSTRUCTIONS = """Why did this run fail? Reply in three lines:
L<number>: "<exact text copied from that log line>"
Cause: <one sentence>
Basis: <shown if that line states the cause, else inferred>"""
_BRIEF_INSTRUCTIONS = 'Cause? Cite L<number>: "quote". Say shown or inferred.'


@dataclass(frozen=True)
class Rung:
    """One question: `model` is an index into the models, from cheap to strong, and `lines` are sent."""

    model: int
    lines: dict[int, str]
    steps: frozenset[int] = frozenset()
    smaller: bool = False

    @property
    def prompt(self) -> str:
        lines = numbered(self.lines)
        return f"{lines}\n\n{_INSTRUCTIONS if len(_INSTRUCTIONS) < len(lines) else _BRIEF_INSTRUCTIONS}"


@dataclass(frozen=True)
class Ladder:
    extract: Extract
    models: int
    slice_tokens: int

    def first(self) -> Rung:
        return Rung(0, self.extract.slice(self.slice_tokens))

    def after(self, rung: Rung, finding: Finding) -> tuple[Move, Rung | None]:
        """The step that this answer leads to, and the next question unless the step ends the triage."""
        step, last_resort = LADDER[finding.label]
        if step is Move.NEXT_MODEL and rung.model + 1 < self.models:
            steps = frozenset(self.extract.steps_of(finding.quoted))
            return step, Rung(rung.model + 1, self.extract.slice(self.slice_tokens, steps), steps)
        if step is Move.SMALLER_SLICE and not rung.smaller:
            lines = self.extract.slice(tokens(rung.lines) / 2, rung.steps, SMALLER_SLICE_LINES)
            return step, replace(rung, lines=lines, smaller=True)
        return last_resort, None
