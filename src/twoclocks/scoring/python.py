"""The user's own scoring function."""

import asyncio
import copy
import math
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import FiniteFloat, PrivateAttr, TypeAdapter, ValidationError, model_validator

from twoclocks.cases.case import Case
from twoclocks.cases.values import as_text, plain
from twoclocks.ledger.store import Store
from twoclocks.providers.exchange import Ask
from twoclocks.scoring.base import Score, Scorer
from twoclocks.settings import Seconds
from twoclocks.usercode import Globs, UserCode, Watching


class Python(Scorer):
    """`function(case, output)` returns a bool, a `Score`, a mapping of its fields, or a number.

    Anything else is an error, never a pass for being truthy. A number passes if it reaches `threshold`.
    With no threshold, verdicts go by the number itself, and only the top of its `range` is a pass.
    A `value` with no `passed` is such a number. Beside a `passed`, verdicts go by it only under a declared `range`.
    """

    type: Literal["python"] = "python"
    function: UserCode
    threshold: FiniteFloat | None = None
    range: tuple[FiniteFloat, FiniteFloat] | None = None
    watch: Globs = ()
    timeout: Seconds = 180.0

    _watching: Watching | None = PrivateAttr(default=None)

    version: ClassVar[int] = 3
    slow: ClassVar[bool] = True
    may_have_parts: ClassVar[bool] = True

    @model_validator(mode="after")
    def _range_holds_threshold(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("`range` is [lowest, highest]. If lower is better, return the score negated")
        if self.range and self.threshold is not None and not self.range[0] <= self.threshold <= self.range[1]:
            raise ValueError("`threshold` lies outside `range`")
        return self

    def score_range(self) -> tuple[float, float] | None:
        return (self.range or (0.0, 1.0)) if self.threshold is None else None

    def watch_with(self, case_file: str, ledger: Store | None) -> None:
        """Before `load`: the rest of what `Watching` needs."""
        self._watching = Watching(self.watch, case_file, ledger)

    def load(self, root: Path) -> None:
        self.function.load(root, self._watching or Watching(self.watch))
        self.function.check_takes("case", "output")

    def check(self, case: Case) -> None:
        """The function may need no expected value."""

    def identity(self) -> dict[str, Any]:
        settings = {
            name: value for name, value in super().identity().items() if name not in ("timeout", "watch")
        }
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
            result = {"value": result}
        if isinstance(result, dict):
            passed, value = result.get("passed"), result.get("value")
            if isinstance(passed, bool):
                return self._with_own_pass(self._mapping_score(result, f"the function returned {passed}"))
            if "passed" not in result and isinstance(value, int | float):
                number, top = self._in_range(value), (self.range or (0.0, 1.0))[1]
                graded = {
                    "passed": number >= (top if self.threshold is None else self.threshold),
                    "value": number,
                }
                return self._mapping_score(result | graded, f"the function returned {value:g}")
        raise TypeError(
            f"{self.function.ref} must return a bool, a number, a Score, {{'passed': bool}} or {{'value': number}}"
        )

    def _with_own_pass(self, score: Score) -> Score:
        """The score of a function that gave `passed` itself. A `threshold` can fail it, but never pass it."""
        if score.value is None:
            return score
        value = self._in_range(score.value) if self.range else score.value
        if score.passed and self.threshold is not None and value < self.threshold:
            score = replace(score, passed=False, why=f"{score.why}, but {value:g} is below the threshold")
        return replace(score, value=value, pass_decides=self.range is None)

    def _mapping_score(self, result: dict[str, Any], why: str) -> Score:
        """Keys that are no field of a score are kept in its details, and a text field may hold any JSON."""
        own = {field.name for field in fields(Score)} - {"details", "parts", "applies"}
        given = {name: value for name, value in result.items() if name in own and value is not None}
        given |= {name: as_text(given[name]) for name in ("why", "extracted") if name in given}
        others = {name: value for name, value in result.items() if name not in own}
        if others.get("parts", ...) is None and others.get("applies") is True:  # A `Score` was returned.
            del others["parts"], others["applies"]
        if isinstance(others.get("details"), dict | None):
            others = (others.pop("details", None) or {}) | others
        try:
            return _SCORE.validate_python({"why": why, **given, "details": others or None})
        except ValidationError as error:
            wrong = error.errors()[0]
            raise TypeError(
                f"{self.function.ref} returned a wrong `{wrong['loc'][0]}`. {wrong['msg']}"
            ) from None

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
