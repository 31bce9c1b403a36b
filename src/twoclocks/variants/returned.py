"""What came of one call of a function, as plain values that can leave its process."""

import dataclasses
import datetime
import enum
import json
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from uuid import UUID

from twoclocks.errors import Defer, EditedMeanwhile, LedgerError
from twoclocks.scrub import describe_error, without_secrets


@dataclass(frozen=True)
class Returned:
    """Text, or any other value as JSON would hold it."""

    value: Any


@dataclass(frozen=True)
class Raised:
    """An exception, as one line. It is cut short only later, where the sweep's keys are known too."""

    message: str


@dataclass(frozen=True)
class Deferred:
    """What `Defer` said."""

    message: str
    wait_s: float | None


Outcome = Returned | Raised | Deferred


async def outcome_of(call: Awaitable[Any], *, keep_value: bool) -> Outcome:
    try:
        value = await call
        if not keep_value:
            return Returned(None)
        if isinstance(value, str | Decimal):
            value = str(value.value if isinstance(value, enum.Enum) else value)
        return Returned(json.loads(json.dumps(value, default=_plain)))
    except (EditedMeanwhile, LedgerError):
        raise
    except Defer as defer:
        return Deferred(without_secrets(str(defer), 1000), defer.wait_s)
    except Exception as error:
        return Raised(describe_error(error, width=4000))


def _plain(value: Any) -> Any:
    """One step towards JSON. The `str()` of an unknown object would be scored as if it were the answer."""
    match value:
        case _ if hasattr(value, "__pydantic_serializer__") and hasattr(value, "model_dump"):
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
