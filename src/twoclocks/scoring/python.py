"""The user's own scoring function."""

import asyncio
import copy
import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import FiniteFloat, TypeAdapter, model_validator

from twoclocks.cases.case import Case
from twoclocks.cases.values import plain
from twoclocks.scoring.base import Ask, Score, Scorer
from twoclocks.settings import Seconds
from twoclocks.usercode import UserCode


class Python(Scorer):
    """`function(case, output)` returns a bool, a `Score`, a mapping of its fields, or a number.

    Anything else is an error, never a pass for being truthy. A number passes if it reaches `threshold`.
    With no threshold, verdicts go by the number itself, and only the top of its `range` is a pass.
    """

    type: Literal["python"] = "python"
    function: UserCode
    threshold: FiniteFloat | None = None
    range: tuple[FiniteFloat, FiniteFloat] | None = None
    timeout: Seconds = 180.0

    version: ClassVar[int] = 2
    slow: ClassVar[bool] = True

    @model_validator(mode="after")
    def _range_holds_threshold(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("`range` is [lowest, highest]. If lower is better, return the score negated")
        if self.range and self.threshold is not None and not self.range[0] <= self.threshold <= self.range[1]:
            raise ValueError("`threshold` lies outside `range`")
        return self

    def score_range(self) -> tuple[float, float] | None:
        return (self.range or (0.0, 1.0)) if self.threshold is None else None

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
            return self._number_score(result)
        if isinstance(result, dict) and isinstance(result.get("passed"), bool):
            score = _SCORE.validate_python({"why": f"the function returned {result['passed']}", **result})
            return score if score.value is None else replace(score, value=self._in_range(score.value))
        raise TypeError(f"{self.function.ref} must return a bool, a number, a Score or {{'passed': bool}}")

    def _number_score(self, number: float) -> Score:
        value, top = self._in_range(number), (self.range or (0.0, 1.0))[1]
        passed = value >= (top if self.threshold is None else self.threshold)
        return Score(passed, f"the function returned {number:g}", value=value)

    def _in_range(self, number: float) -> float:
        """The number, which must lie in the range if there is one. A rounding error past an end is that end."""
        ends = self.range or self.score_range()
        if ends is None:
            return float(number)
        nearest = float(min(max(number, ends[0]), ends[1]))
        if not math.isclose(number, nearest, rel_tol=0, abs_tol=1e-6 * (ends[1] - ends[0])):
            raise ValueError(
                f"{self.function.ref} gave the score {number:g}, outside {ends[0]:g} to {ends[1]:g}. "
                "Declare the scorer's `range: [lowest, highest]`, or set a `threshold` to go by passes."
            )
        return nearest


_SCORE = TypeAdapter(Score)
