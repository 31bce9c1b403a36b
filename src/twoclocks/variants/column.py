"""The variant that is a column: outputs that the user already has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from twoclocks.cases.case import Case
from twoclocks.cases.values import as_text, listed, variable
from twoclocks.errors import BadInput
from twoclocks.ledger.sweeps import Error
from twoclocks.transcript import Transcript
from twoclocks.variants.base import App, AppCalls, NoAnswer
from twoclocks.variants.users_app import transcript_of


@dataclass
class ColumnVariant(App):
    """An empty cell is an output that nobody has, so it is its unit's error and never a wrong answer.

    The columns that are not `hidden` are its question: two cases with one output are still two cases.
    """

    column: str
    hidden: frozenset[str]

    timeout_s = 180.0
    on_lost = "replay"

    def asked(self, case: Case) -> Any:
        question = {name: value for name, value in case.fields.items() if variable(name) not in self.hidden}
        return [{"column": case.cell(self.column)}, question]

    def check_cases(self, cases: Sequence[Case]) -> None:
        if cases and not any(case.column(self.column) for case in cases):
            raise BadInput(
                f"The cases have no column {self.column!r}. Choose from: {listed(cases[0].fields)}."
            )

    async def answer(self, case: Case, repeat: int, calls: AppCalls) -> Transcript:
        cell = case.cell(self.column)
        if cell is None or (isinstance(cell, str) and not cell.strip()):
            raise NoAnswer(Error.NO_OUTPUT, f"{case.where}: the column {self.column!r} is empty.")
        return transcript_of(cell if isinstance(cell, list | dict) else as_text(cell))

    async def undo(self, case: Case) -> None:
        """Reading a column changes nothing."""
