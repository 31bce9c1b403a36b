"""The base of every setting that a user writes, and how its errors read."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from twoclocks.durations import parse_duration
from twoclocks.errors import BadInput


class Settings(BaseModel):
    """Settings that a user writes. A misspelt key is an error, and no error repeats a value: it may be secret."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, hide_input_in_errors=True, coerce_numbers_to_str=True, defer_build=True
    )


def _seconds(value: str | float) -> float:
    try:
        return parse_duration(value)
    except BadInput as error:
        raise ValueError(str(error)) from None


Seconds = Annotated[float, BeforeValidator(_seconds), Field(gt=0)]
