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
from twoclocks.errors import EditedMeanwhile, LedgerError
from twoclocks.ledger.sweeps import Error
from twoclocks.masking import in_each_text, mask, mask_output
from twoclocks.providers.thinking import split_thinking
from twoclocks.scrub import describe_error
from twoclocks.transcript import Transcript
from twoclocks.usercode import UserCode
from twoclocks.variants.base import App, AppCalls, NoAnswer
from twoclocks.variants.columns import VisibleColumns


@dataclass
class FunctionVariant(App):
    """A Python function of the user's.

    `identity` names the variant, since two functions with one source can differ in what they close over.
    """

    function: UserCode
    identity: dict[str, Any]
    timeout_s: float
    on_lost: Literal["hold", "replay", "undo"]
    compensate: UserCode | None
    visible: VisibleColumns

    def asked(self, case: Case) -> Any:
        return [self.identity, self.visible.of(case)]

    async def answer(self, case: Case, repeat: int, calls: AppCalls) -> Transcript:
        try:
            value = await self.function.call(copy.deepcopy(self.visible.of(case)))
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
            await self.compensate.call(copy.deepcopy(self.visible.of(case)))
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
