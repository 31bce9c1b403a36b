"""For `stop: when_decided`: how far the shuffled order has its results, and which variants it has decided."""

from collections.abc import Callable

import numpy as np

from twoclocks.errors import Deferral, Reason
from twoclocks.results.sequential import StoppingRule
from twoclocks.results.unit_value import TIE, cut_before_answer, unit_value
from twoclocks.sweep.plan import Plan, Unit
from twoclocks.sweep.rules import Phase
from twoclocks.sweep.state import UnitStatus


class EarlyStop:
    """The stopping rule of a running sweep. `position` is the first case that it has not yet been given.

    Cases reach it strictly in order, so a slow or throttled one cannot bias it.
    """

    def __init__(self, plan: Plan, status: Callable[[Unit], UnitStatus], answered_to: int) -> None:
        self.position = 0
        self.answered_to = answered_to
        """The first case that lacks a stored answer."""
        self.decided: set[str] = set()
        self.given_up: set[str] = set()
        self._plan = plan
        self._status = status
        self._baseline, *candidates = plan.variants
        self._rules = {name: StoppingRule(len(candidates)) for name in candidates}
        self._per_case = len(plan.variants) * plan.spec.repeats
        # An earlier run may have decided across units that it gave up on. Look for that, then start afresh
        # for whatever is still open, since this run may yet score those units.
        self._advance(lambda unit: True)
        self.position = 0
        self._rules = {name: StoppingRule(len(candidates)) for name in self._rules}
        self.advance()

    def advance(self) -> None:
        self._advance(lambda unit: unit.key in self.given_up)

    def unpaired(
        self, unit: Unit, refusal: Callable[[Unit], Deferral | None], judge_refusal: Deferral | None
    ) -> Deferral | None:
        """Why the unit's answer would have nothing to be compared with in this run, if it would not."""
        if judge_refusal:
            return _no_pair("the judge", judge_refusal)
        others = self._rules if unit.variant == self._baseline else [self._baseline]
        why = None
        for other in self._units_at(unit.position):
            if other.variant in others:
                waits = self._status(other).phase in (Phase.PENDING, Phase.WAITING)
                if not (waits and (refused := refusal(other))):
                    return None
                why = _no_pair(other.variant, refused)
        return why

    def _units_at(self, position: int) -> list[Unit]:
        return self._plan.units[position * self._per_case : (position + 1) * self._per_case]

    def _advance(self, given_up: Callable[[Unit], bool]) -> None:
        while self._rules:
            units = [u for u in self._units_at(self.position) if u.variant not in self.decided]
            if not units or not all(
                self._status(u).phase in (Phase.DONE, Phase.HELD) or given_up(u) for u in units
            ):
                return
            # A copy of an earlier case is no new evidence.
            if units[0].cluster is None and self._applies_to_all(self.position):
                self._observe(units)
            self.position += 1
        self.decided.add(self._baseline)

    def _applies_to_all(self, position: int) -> bool:
        applies = {unit.variant for unit in self._units_at(position) if self._status(unit).applies}
        if self._plan.scorer.needs_baseline:
            applies.add(self._baseline)
        return len(applies) == len(self._plan.variants)

    def _observe(self, units: list[Unit]) -> None:
        baseline = self._range(units, self._baseline)
        for name, rule in list(self._rules.items()):
            rule.add(baseline, self._range(units, name))
            if rule.verdict:
                self.decided.add(name)
                del self._rules[name]

    def _range(self, units: list[Unit], variant: str) -> tuple[float, float]:
        """The lowest and highest mean that the case could have."""
        if variant == self._baseline and self._plan.scorer.needs_baseline:
            return TIE, TIE
        statuses = [
            status for unit in units if unit.variant == variant and (status := self._status(unit)).applies
        ]
        passed, score, truncated, found = np.array(
            [(status.passed, status.score, status.truncated, status.found) for status in statuses], float
        ).T
        values = unit_value(passed, score, self._plan.scorer.score_range())
        values[cut_before_answer(truncated, found, self._plan.own_cap(variant))] = np.nan
        return float(np.nan_to_num(values, nan=0).mean()), float(np.nan_to_num(values, nan=1).mean())


def _no_pair(name: str, why: Deferral) -> Deferral:
    message = f"No pair can form while {name} cannot be called ({why.reason})."
    return Deferral(Reason.UNPAIRED, message, why.not_before)
