"""Which of a case's columns an app is given."""

from dataclasses import dataclass
from typing import Any

from twoclocks.cases.case import Case
from twoclocks.cases.values import as_text, listed, variable
from twoclocks.errors import BadInput


@dataclass(frozen=True)
class VisibleColumns:
    """The `columns` that the variant lists, or else all but the `hidden` ones, which may hold the answer.

    Correcting a column that the `app` is not given re-scores without a call. `harmless` is set if a scorer is the
    user's own, and so may read the answer from any column: then every other column needs `columns`.
    """

    app: str
    hidden: frozenset[str]
    columns: list[str] | None
    harmless: frozenset[str] | None = None

    def of(self, case: Case) -> dict[str, Any]:
        if self.columns:
            if missing := [name for name in self.columns if case.column(name) is None]:
                raise BadInput(
                    f"{case.where}: there is no column {missing[0]!r} for `columns`. "
                    f"Choose from: {listed(case.fields)}."
                )
            return {name: case.cell(name) for name in self.columns}
        given = {name: value for name, value in case.fields.items() if variable(name) not in self.hidden}
        only_id = all(name != "input" and as_text(value) == case.id for name, value in given.items())
        if not given or (only_id and case.fields.keys() - given.keys() - {"expected", "tags"}):
            raise BadInput(
                f"{case.where}: every column gives the answer or a tag, so the app would get none. "
                f"List those that it needs under its `columns`, from: {listed(case.fields)}."
            )
        unsure = [] if self.harmless is None else [n for n in given if variable(n) not in self.harmless]
        if unsure:
            raise BadInput(
                f"{case.where}: your scorer may read the answer from {listed(unsure)}, which "
                f"{self.app} would see too. List what the app needs in its variant, as in "
                f"`columns: [{'input' if 'input' in given else unsure[0]}]`, from: {listed(given)}."
            )
        return given
