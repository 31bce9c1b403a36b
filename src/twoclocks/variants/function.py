"""The variant that is a Python function."""

import copy
import dataclasses
import datetime
import enum
import json
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import PurePath
from typing import Any, Literal
from uuid import UUID

from pydantic import BaseModel

from twoclocks.cases.case import Case
from twoclocks.cases.values import as_text, listed, variable
from twoclocks.errors import BadInput, EditedMeanwhile, LedgerError
from twoclocks.ledger.sweeps import Error
from twoclocks.masking import in_each_text, mask, mask_output
from twoclocks.providers.thinking import split_thinking
from twoclocks.scrub import describe_error
from twoclocks.transcript import Transcript
from twoclocks.usercode import UserCode
from twoclocks.variants.base import App, AppCalls, NoAnswer


@dataclass
class FunctionVariant(App):
    """A Python function of the user's.

    It is given its `columns`, or else all but the `hidden` ones, which may hold the answer.

    Correcting a column that it is not given re-scores without a call. `harmless` is set if the scorer is the
    user's own, and so may read the answer from any column: then every other column needs `columns`.

    `identity` names the variant, since two functions with one source can differ in what they close over.
    """

    function: UserCode
    identity: dict[str, Any]
    timeout_s: float
    on_lost: Literal["hold", "replay", "undo"]
    compensate: UserCode | None
    hidden: frozenset[str]
    columns: list[str] | None
    harmless: frozenset[str] | None = None

    def argument(self, case: Case) -> dict[str, Any]:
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
                f"{case.where}: every column gives the answer or a tag, so the function would get none. "
                f"List those that it needs under its `columns`, from: {listed(case.fields)}."
            )
        unsure = [] if self.harmless is None else [n for n in given if variable(n) not in self.harmless]
        if unsure:
            raise BadInput(
                f"{case.where}: your scorer may read the answer from {listed(unsure)}, which "
                f"{self.function.ref} would see too. List what the function needs in its variant, as in "
                f"`columns: [{'input' if 'input' in given else unsure[0]}]`, from: {listed(given)}."
            )
        return given

    def asked(self, case: Case) -> Any:
        return [self.identity, self.argument(case)]

    async def answer(self, case: Case, repeat: int, calls: AppCalls) -> Transcript:
        try:
            value = await self.function.call(copy.deepcopy(self.argument(case)))
            if not isinstance(value, str | Decimal):
                value = json.loads(json.dumps(value, default=_plain))
            if isinstance(value, str | Decimal):
                text = value.value if isinstance(value, enum.Enum) else str(value)
                return Transcript(*split_thinking(mask_output(text)))
            return Transcript(mask(json.dumps(in_each_text(mask_output, value), ensure_ascii=False)))
        except (EditedMeanwhile, LedgerError):
            raise
        except Exception as error:
            raise NoAnswer(Error.FUNCTION_ERROR, describe_error(error)) from None

    async def undo(self, case: Case) -> None:
        assert self.compensate is not None
        try:
            await self.compensate.call(copy.deepcopy(self.argument(case)))
        except Exception as error:
            raise NoAnswer(Error.FUNCTION_ERROR, describe_error(error)) from None


def _plain(value: Any) -> Any:
    """One step towards JSON. The `str()` of an unknown object would be scored as if it were the answer."""
    match value:
        case BaseModel():
            return value.model_dump(by_alias=True)
        case enum.Enum():
            return value.value
        case Decimal():
            return int(value) if value == value.to_integral() else float(value)
        case Mapping():
            return dict(value)
        case set() | frozenset():
            return sorted(value, key=str)
        case bytes():
            return value.decode()
        case datetime.date() | datetime.time() | datetime.timedelta() | UUID() | PurePath():
            return str(value)
        case _ if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        case _ if hasattr(value, "tolist"):
            return value.tolist()
    raise TypeError(f"the function returned a {type(value).__name__}. Return text, or what JSON can hold")
