"""What the scorers that test an output's text share: `negate`, and a `value` in place of the expected one."""

from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field, field_validator

from twoclocks.cases.case import Case
from twoclocks.errors import BadInput
from twoclocks.providers.exchange import Ask
from twoclocks.scoring.base import Score, Scorer
from twoclocks.scoring.templates import columns_in, filled_values
from twoclocks.transcript import Transcript


class TextCheck(Scorer):
    """A subclass's `score` says whether the output matches, and `negate` turns that round.

    A reply that is empty or cut off lacks most things, so it passes no check for an absence unless `allow_incomplete`.
    """

    negate: bool = Field(
        default=False, description="Pass what does not match. A reply that is empty or cut off still fails."
    )
    allow_incomplete: bool = Field(
        default=False,
        description="Grade a reply that is empty or cut off as it stands, even in a check for an absence.",
    )

    @property
    def checks_an_absence(self) -> bool:
        return self.negate

    async def grade(self, case: Case, transcript: Transcript, ask: Ask) -> Score:
        score = await self.score(case, transcript.output, ask)
        if self.negate:
            why = f"as wanted, no match: {score.why}" if not score.passed else f"forbidden: {score.why}"
            score = replace(score, passed=not score.passed, why=why, found=True)
        if self.allow_incomplete:
            return replace(score, stands_if_cut=True)
        if not self.checks_an_absence:
            return score
        if not score.passed:
            return replace(score, stands_if_cut=score.stands_if_cut or self.negate)
        if not transcript.output.strip():
            return Score(False, "the output is empty", found=False)
        if transcript.truncated:
            return Score(False, "the output was cut off, so the rest could not be checked", found=False)
        return score


class ValueCheck(TextCheck):
    """A check that compares with `value`, a template or a list of them, or else with the case's expected value."""

    value: tuple[str, ...] | None = Field(
        default=None,
        description="What to compare with in place of the expected value: a template, or a list of them. A cell "
        "that holds a list gives its items, except to `json`.",
    )

    _splits_lists: ClassVar[bool] = True

    @field_validator("value", mode="before")
    @classmethod
    def _texts(cls, value: Any) -> Any:
        items = value if isinstance(value, list | tuple) else [value]
        if any(isinstance(item, dict | list | bool | None) for item in items) and value is not None:
            raise ValueError("give text or a list of texts; put JSON, true, false and null in quotes")
        return None if value is None else tuple(map(str, items))

    @property
    def has_own_answers(self) -> bool:
        return self.value is not None

    @property
    def needs_answers(self) -> bool:
        return True

    def answers(self, case: Case) -> tuple[str, ...]:
        """What the output is compared with."""
        if self.value is None:
            return case.expected
        return tuple(one for text in self.value for one in filled_values(text, case, self._splits_lists))

    def check(self, case: Case) -> None:
        if self.value is None:
            if self.needs_answers:
                super().check(case)
        elif not all(map(self._usable, answers := self.answers(case))) or (
            self.needs_answers and not answers
        ):
            raise BadInput(
                f"{case.where}: the `value` of the {self.type} scorer is empty. Fill it in. "
                "For a check that only some rows have, use a column of checks."
            )

    def _usable(self, answer: str) -> bool:
        return bool(answer.strip())

    def answer_columns(self) -> list[str]:
        return [] if self.negate else [name for text in self.value or () for name in columns_in(text)]

    def reads(self, case: Case) -> Any:
        return None if self.value is None else list(self.answers(case))

    async def grade(self, case: Case, transcript: Transcript, ask: Ask) -> Score:
        return await super().grade(replace(case, expected=self.answers(case)), transcript, ask)
