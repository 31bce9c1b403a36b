"""The user's own scoring function."""

import asyncio
import copy
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field, TypeAdapter

from twoclocks.cases.case import Case
from twoclocks.cases.values import plain
from twoclocks.scoring.base import Ask, Score, Scorer
from twoclocks.settings import Seconds
from twoclocks.usercode import UserCode


class Python(Scorer):
    """`function(case, output)` returns a bool, a `Score`, a mapping of its fields, or a number.

    A number passes if it reaches `threshold`. Anything else is an error, never a pass for being truthy.
    """

    type: Literal["python"] = "python"
    function: UserCode
    threshold: float = Field(default=1, allow_inf_nan=False)
    timeout: Seconds = 180.0

    slow: ClassVar[bool] = True

    def load(self, root: Path) -> None:
        self.function.load(root)
        self.function.check_takes("case", "output")

    def check(self, case: Case) -> None:
        """The function may need no expected value."""

    def identity(self) -> dict[str, Any]:
        settings = {name: value for name, value in super().identity().items() if name != "timeout"}
        return {**settings, "function": self.function.identity()}

    def reads(self, case: Case) -> Any:
        return case.fields

    async def score(self, case: Case, output: str, ask: Ask) -> Score:
        try:
            async with asyncio.timeout(self.timeout) as limit:
                # A copy, since the case's other units must not see what the function does to it.
                result = await self.function.call(copy.deepcopy(case), output)
        except TimeoutError:
            if not limit.expired():
                raise
            raise TimeoutError(f"{self.function.ref} ran for over {self.timeout:g} s") from None
        result = plain(asdict(result) if isinstance(result, Score) else result)
        if isinstance(result, bool):
            return Score(result, f"the function returned {result}")
        if isinstance(result, int | float):
            return Score(result >= self.threshold, f"the function returned {result:g}", value=float(result))
        if isinstance(result, dict) and isinstance(result.get("passed"), bool):
            return _SCORE.validate_python({"why": f"the function returned {result['passed']}", **result})
        raise TypeError(f"{self.function.ref} must return a bool, a number, a Score or {{'passed': bool}}")


_SCORE = TypeAdapter(Score)
