"""What to ask next, given the answers so far. Free of I/O, so a resumed run replays it from the ledger."""

from dataclasses import dataclass, replace
from enum import StrEnum

from twoclocks.triage.extract import Extract, numbered, tokens
from twoclocks.triage.floor import Finding, FloorLabel

SMALLER_SLICE_LINES = 80


class LadderMove(StrEnum):
    """What a triage does after an answer."""

    ACCEPT = "accept"
    NEXT_MODEL = "next_model"
    SMALLER_SLICE = "smaller_slice"
    REJECT = "reject"


# fmt: off
LADDER = {
    # The answer holds         The step                  When that step is used up
    FloorLabel.SHOWN:         (LadderMove.ACCEPT,        LadderMove.ACCEPT),
    FloorLabel.INFERRED:      (LadderMove.NEXT_MODEL,    LadderMove.ACCEPT),  # at the top model
    FloorLabel.NO_CITATION:   (LadderMove.SMALLER_SLICE, LadderMove.REJECT),  # at the second such answer running
    FloorLabel.FLOOR_FAILURE: (LadderMove.REJECT,        LadderMove.REJECT),
}
# fmt: on

_INSTRUCTIONS = """Why did this run fail? Reply in three lines:
L<number>: "<exact text copied from that log line>"
Cause: <one sentence>
Basis: <shown if that line states the cause, else inferred>"""
_BRIEF_INSTRUCTIONS = 'Cause? Cite L<number>: "quote". Say shown or inferred.'


@dataclass(frozen=True)
class Question:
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
    """The order in which a triage tries its models and slices."""

    extract: Extract
    models: int
    slice_tokens: int

    def first(self) -> Question:
        return Question(0, self.extract.slice(self.slice_tokens))

    def after(self, question: Question, finding: Finding) -> tuple[LadderMove, Question | None]:
        """The step that this answer leads to, and the next question unless the step ends the triage."""
        step, last_resort = LADDER[finding.label]
        if step is LadderMove.NEXT_MODEL and question.model + 1 < self.models:
            steps = frozenset(self.extract.steps_of(finding.quoted))
            return step, Question(question.model + 1, self.extract.slice(self.slice_tokens, steps), steps)
        if step is LadderMove.SMALLER_SLICE and not question.smaller:
            lines = self.extract.slice(tokens(question.lines) / 2, question.steps, SMALLER_SLICE_LINES)
            return step, replace(question, lines=lines, smaller=True)
        return last_resort, None
