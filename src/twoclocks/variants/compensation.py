"""The user's function that takes back what a lost attempt may have done."""

import copy
from dataclasses import dataclass
from typing import Any

from twoclocks.ledger.sweeps import Error
from twoclocks.scrub import describe_error
from twoclocks.usercode import UserCode
from twoclocks.variants.base import NoAnswer


@dataclass(frozen=True)
class Compensation:
    """An `on_lost` function that runs in this process. There is none if `on_lost` is `hold` or `replay`."""

    function: UserCode | None

    async def run(self, columns: dict[str, Any]) -> None:
        assert self.function is not None
        try:
            await self.function.call(copy.deepcopy(columns))
        except Exception as error:
            raise NoAnswer(Error.FUNCTION_ERROR, describe_error(error)) from None
