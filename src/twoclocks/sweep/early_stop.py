"""A running sweep that may stop early: how far the shuffled order has its results, and what they have decided."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection

import numpy as np

from twoclocks.errors import Deferral, Reason
from twoclocks.results.bounded_mean import Values
from twoclocks.results.pairing import scaled_margin
from twoclocks.results.sequential import StoppingRule
from twoclocks.results.unit_value import TIE, cut_before_answer, unit_value
from twoclocks.sweep.plan import Plan, Unit
from twoclocks.sweep.rules import Phase
from twoclocks.sweep.state import UnitStatus


class EarlyStop(ABC):
    """What the rules of `stop` share. They take observations: each is a case, or a cluster of cases side by side.

    Observations reach a rule strictly in order, so a slow or throttled unit cannot bias it.
    """

    def __init__(self, plan: Plan, status: Callable[[Unit], UnitStatus], answered_to: int) -> None:
        self.answered_to = answered_to
        """The first case that lacks a stored answer."""
        self.decided: set[str] = set()
        """The variants that this run will not call again."""
        self.paused: set[str] = set()
        """The variants that are not needed now, but may be again."""
        self.given_up: set[str] = set()
        """The keys of the units that this run is done with."""
        self._plan, self._status, self._names = plan, status, list(plan.variants)
        self._per_case = len(plan.variants) * plan.spec.repeats
        self._unpaired: dict[str, Deferral] = {}
        cases = plan.units[:: self._per_case]
        firsts = [unit.position for unit in cases if unit.cluster is None or not plan.spec.cases.cluster]
        self._starts = [*firsts, len(cases)]
        self._weight: Values = np.diff(self._starts) / np.diff(self._starts).max()
        self._next = 0
        """The first observation that the rule has not been given."""

    @abstractmethod
    def advance(self) -> None:
        """Give the rule the observations that have ended since it last looked."""

    @abstractmethod
    def _compared_with(self, variant: str) -> Collection[str]:
        """The variants whose answers give this one's a use."""

    def _cases_ahead(self, slots: int) -> int:
        """How far calls may run past the observation that the rule waits for."""
        return slots

    def may_start(self, unit: Unit, slots: int) -> bool:
        """While a decision may come at any case, calls stay close behind the last that has ended.

        Stored answers are scored before anything is bought, since they may decide it.
        """
        end = self._starts[min(self._next + 1, len(self._weight))]
        scored_first = end <= self.answered_to <= unit.position
        return not scored_first and unit.position < end + self._cases_ahead(slots)

    def unpaired(
        self, unit: Unit, refusal: Callable[[Unit], Deferral | None], judge_refusal: Deferral | None
    ) -> Deferral | None:
        """Why the unit's answer would have nothing to be compared with in this run, if it would not."""
        if judge_refusal:
            return _no_pair("the judge", judge_refusal)
        others, why = self._compared_with(unit.variant), None
        for other in self._units(unit.position, unit.position + 1):
            if other.variant in others:
                if self._status(other).phase not in (Phase.PENDING, Phase.WAITING):
                    return None
                if refused := refusal(other):
                    why = _no_pair(other.variant, refused)
                elif not (why := self._unpaired.get(other.key)):
                    return None
        if why:
            self._unpaired[unit.key] = why
        return why

    def _units(self, first_case: int, end_case: int) -> list[Unit]:
        return self._plan.units[first_case * self._per_case : end_case * self._per_case]

    def _ended_to(self, variants: Collection[str]) -> int:
        """The first observation from `_next` on for which this run still works on a unit of these variants."""
        for observation in range(self._next, len(self._weight)):
            for unit in self._units(self._starts[observation], self._starts[observation + 1]):
                waited_for = unit.variant in variants and unit.key not in self.given_up
                if waited_for and self._status(unit).phase not in (Phase.DONE, Phase.HELD):
                    return observation
        return len(self._weight)

    def _ranges(self, first: int, end: int, *, skipping: bool = False) -> tuple[Values, Values]:
        """The lowest and highest mean that each variant (rows) could have on these observations (columns).

        A unit to which the scorer does not apply is in doubt or, with `skipping`, left out. A mean of none is NaN.
        """
        plan, starts = self._plan, np.array(self._starts[first : end + 1])
        statuses = list(map(self._status, self._units(starts[0], starts[-1])))
        columns = np.full((4, len(statuses)), np.nan)
        if scored := [index for index, status in enumerate(statuses) if status.passed is not None]:
            found = (statuses[index] for index in scored)
            columns[:, scored] = np.array([(s.passed, s.score, s.truncated, s.found) for s in found], float).T
        passed, score, truncated, answered = columns.reshape(4, -1, len(self._names)).swapaxes(1, 2)
        values = unit_value(passed, score, plan.scorer.score_range())
        for row, name in enumerate(self._names):
            values[row, cut_before_answer(truncated[row], answered[row], plan.own_cap(name))] = np.nan
        counted = (
            np.array([s.applies or not skipping for s in statuses], float).reshape(-1, len(self._names)).T
        )
        if plan.scorer.needs_baseline:
            values[0], counted[0] = TIE, 1
        lowest, highest, units = (
            np.add.reduceat(terms * counted, (starts[:-1] - starts[0]) * plan.spec.repeats, axis=1)
            for terms in (np.nan_to_num(values, nan=0), np.nan_to_num(values, nan=1), 1)
        )
        units[units == 0] = np.nan
        return lowest / units, highest / units


class WhenDecided(EarlyStop):
    """`stop: when_decided`: each candidate against the baseline, on the margin's question if there is one.

    A candidate has a rule that takes each question once and, if there are copies, one that takes every case. It is
    decided when they agree.
    """

    def __init__(self, plan: Plan, status: Callable[[Unit], UnitStatus], answered_to: int) -> None:
        super().__init__(plan, status, answered_to)
        self._scale = TIE if plan.scorer.needs_baseline else 1.0  # As in the summary's `Pairing`.
        first_asked = np.array(
            [self._units(start, start + 1)[0].cluster is None for start in self._starts[:-1]]
        )
        self._taken = [first_asked] if first_asked.all() else [first_asked, np.ones_like(first_asked)]
        """For each of a candidate's rules, which observations it takes."""
        # An earlier run may have decided across units that it gave up on. Look for that, then start afresh
        # for whatever is still open, since this run may yet score those units.
        self._start()
        self._observe(len(self._weight))
        self._start()
        self.advance()

    def advance(self) -> None:
        if self._rules and (end := self._ended_to([self._names[0], *self._rules])) > self._next:
            self._observe(end)
        if not self._rules:
            self.decided.add(self._names[0])

    def _compared_with(self, variant: str) -> Collection[str]:
        return self._rules if variant == self._names[0] else self._names[:1]

    def _start(self) -> None:
        candidates, margin = self._names[1:], scaled_margin(self._plan.spec.no_worse_than or 0.0, self._scale)
        self._next = 0
        self._rules = {
            name: [StoppingRule(len(candidates), margin) for _ in self._taken]
            for name in candidates
            if name not in self.decided
        }

    def _observe(self, end: int) -> None:
        lowest, highest = (ends / self._scale for ends in self._ranges(self._next, end, skipping=True))
        applies, weight = ~np.isnan(lowest).any(axis=0), self._weight[self._next : end]
        for row, name in enumerate(self._names):
            if not (rules := self._rules.get(name)):
                continue
            for rule, taken in zip(rules, self._taken, strict=True):
                new = applies & taken[self._next : end]
                rule.extend((lowest[row] - highest[0])[new], (highest[row] - lowest[0])[new], weight[new])
            if rules[0].verdict and rules[0].verdict == rules[-1].verdict:
                self.decided.add(name)
                del self._rules[name]
        self._next = end


def _no_pair(name: str, why: Deferral) -> Deferral:
    message = f"No pair can form while {name} cannot be called ({why.reason})."
    return Deferral(Reason.UNPAIRED, message, why.not_before)
