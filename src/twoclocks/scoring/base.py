"""What every scorer offers to a sweep."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from twoclocks.cases.case import Case
from twoclocks.cases.header import listed_columns
from twoclocks.cases.values import as_text
from twoclocks.errors import BadInput
from twoclocks.providers.exchange import Ask
from twoclocks.settings import Settings
from twoclocks.transcript import Transcript


@dataclass(frozen=True, slots=True)
class Score:
    """A scorer's result for one output.

    `extracted` is what the scorer took to be the answer, and `found` is False if it looked for one and saw none.
    `value` is a graded measure, such as nDCG. `details` is whatever else the scorer wants kept, as JSON.
    `pass_decides` keeps verdicts from going by `value`, which is then only averaged.
    `stands_if_cut` says that the grade holds even if the output was cut off.

    `parts` are further named results, which have no parts of their own. Each is reported, compared and gated as
    `SCORER.PART`, and its `value` is read by the scorer's `score_range`. A part that a score leaves out does not
    apply to that unit. The score's own `passed` and `value` are still the scorer's result.

    If `applies` is False the unit is left out of this scorer's counts, and `passed` means nothing. Make such a
    score with `not_applicable`.
    """

    passed: bool
    why: str
    extracted: str | None = None
    value: float | None = None
    found: bool = True
    details: dict[str, Any] | None = None
    pass_decides: bool = False
    stands_if_cut: bool = False
    parts: "dict[str, Score] | None" = None
    applies: bool = True

    @classmethod
    def not_applicable(cls, why: str) -> Self:
        """The score of a unit that the scorer has nothing to say about, such as a row with no checks."""
        return cls(False, why, applies=False)


class Scorer(Settings):
    """A scorer's fields are its settings in the sweep file."""

    type: str

    version: ClassVar[int] = 1
    """Raise it whenever some output would get another score. Stored answers are then scored again."""
    slow: ClassVar[bool] = False
    """If true, the answer is committed before it is scored, so that it is never bought twice."""
    may_have_parts: ClassVar[bool] = False
    """If true, its scores may have `parts`, so a gate may name one before any is known."""

    @property
    def needs_baseline(self) -> bool:
        """Whether it grades a candidate's answer against the baseline's, in `compare`."""
        return False

    def load(self, root: Path) -> None:
        """Get ready to score, or raise `BadInput`. The user's files are relative to `root`."""

    @property
    def has_own_answers(self) -> bool:
        """Whether its settings hold what the output is compared with, in place of the expected value."""
        return False

    def check_columns(self, cases: Sequence[Case]) -> None:
        """Raise `BadInput` if no case has a column that the scorer needs. Runs before any call."""

    def check(self, case: Case) -> None:
        """Raise `BadInput` if this case could never be scored. Runs before any call."""
        if not case.expected:
            raise BadInput(
                f"{case.where}: the {self.type} scorer needs an expected value, and this case has none. "
                f"Fill it in, or name its column with --expected. The columns are {listed_columns(case.fields)}."
            )

    def identity(self) -> dict[str, Any]:
        """The settings that the unit key covers. Defaults stay out, so that a new setting changes no key."""
        return {**self.model_dump(mode="json", exclude_defaults=True), "type": self.type}

    def score_range(self) -> tuple[float, float] | None:
        """The lowest and highest `Score.value`, if verdicts go by that value where there is one, not by passes."""
        return None

    def answer_columns(self) -> list[str]:
        """The columns that give the answer away, besides the expected value's."""
        return []

    def reads(self, case: Case) -> Any:
        """What else in the case decides its score, besides `expected`, as JSON. The unit key covers it."""
        return None

    @abstractmethod
    async def score(self, case: Case, output: str, ask: Ask) -> Score:
        """Raise `Deferral` to score later. Any other exception is recorded as this unit's error."""

    async def grade(self, case: Case, transcript: Transcript, ask: Ask) -> Score:
        """What a sweep calls. A scorer that reads more than the output, such as calls or cost, overrides it."""
        return await self.score(case, transcript.output, ask)

    async def compare(self, case: Case, transcript: Transcript, baseline: Transcript, ask: Ask) -> Score:
        """What a sweep calls in place of `grade`, if the scorer `needs_baseline`.

        `baseline` is the first variant's stored answer to the same case and repeat. The sweep waits for it, and
        puts its call key in this score's key. If the baseline ended with no answer, this score is an error.
        It is never called for the baseline's own units, to which the scorer does not apply.

        Give a `value` of 1 if the candidate is better, 0 if it is worse and 0.5 for a tie, and a `score_range`
        of (0, 1). The verdict tests the candidate's mean against a tie.
        """
        raise NotImplementedError


class QuestionReader(Scorer):
    """A scorer that reads the question, which the variants' prompts may take from columns besides the input."""

    _prompt_columns: tuple[str, ...] = ()

    def with_prompt_columns(self, columns: set[str]) -> Self:
        scorer = self.model_copy()
        scorer._prompt_columns = tuple(sorted(columns))
        return scorer

    def prompt_cells(self, case: Case) -> dict[str, str]:
        """The text of each of those columns that the case fills."""
        return {name: text for name in self._prompt_columns if (text := as_text(case.cell(name)))}
