"""`stop: when_best` in a running sweep: which variants to go on calling."""

import math
from collections.abc import Callable, Collection

import numpy as np

from twoclocks.results.race import Bets, Race, Results
from twoclocks.sweep.early_stop import EarlyStop
from twoclocks.sweep.plan import Plan, Unit
from twoclocks.sweep.state import UnitStatus

_FEWEST_IN_FLIGHT = 16
_OVERRUN = 1 / 24
"""Calls run ahead of the results by this share of the cases so far, so few are in flight past a decision."""


class WhenBest(EarlyStop):
    """It calls the leader and the rivals that the leader has yet to clear.

    A rival that is cleared but not beaten is only paused: a new leader must clear it too, so it may have to catch
    up. The run never knows more than the ledger holds, so the summary finds whatever the run has found.
    """

    def __init__(self, plan: Plan, status: Callable[[Unit], UnitStatus], answered_to: int) -> None:
        super().__init__(plan, status, answered_to)
        self._race = Race(Results(*self._ranges(0, len(self._weight)), self._weight), plan.spec.tolerance)
        self.leader = self._names[0]
        self._bets: dict[str, Bets] = {}
        """Against each variant that is being called."""
        self._choose()
        self.advance()

    def advance(self) -> None:
        while self._bets and (end := self._ended_to(self._bets)) > self._next:
            self._read(self._next, end)
            for name, bets in self._bets.items():
                self._race.take(self._names.index(name), bets, end)
            self._next = end
            self._choose()
            if self._next == len(self._weight):
                self._end()

    def _compared_with(self, variant: str) -> Collection[str]:
        return self._bets.keys() - {variant} if variant == self.leader else [self.leader]

    def _cases_ahead(self, slots: int) -> int:
        fewest = math.ceil(_FEWEST_IN_FLIGHT / (max(len(self._bets), 1) * self._plan.spec.repeats))
        return min(max(fewest, int(self._starts[self._next] * _OVERRUN)), slots)

    def _read(self, first: int, end: int) -> None:
        results = self._race.results
        results.lowest[:, first:end], results.highest[:, first:end] = self._ranges(first, end)

    def _choose(self) -> None:
        race, names = self._race, self._names
        leader = race.leader()
        needed = {names[row]: int(row) for row in np.flatnonzero(race.needed(leader))}
        if needed.keys() - self._bets.keys():
            # The bets so far took the newcomer's missing results at their worst, so they start again.
            self._bets = {name: Bets(race.results, row, race.tolerance) for name, row in needed.items()}
            self._next = 0
        self.leader, self._bets = names[leader], {name: self._bets[name] for name in needed}
        self.decided |= {
            name for name, beaten in zip(names, race.beaten, strict=True) if beaten or not needed
        }
        self.paused = set(names) - needed.keys() - self.decided

    def _end(self) -> None:
        """The cases have run out. Look at all the results as the summary will, which may call a variant back."""
        self._read(0, len(self._weight))
        self._race.look_at_everything()
        self._choose()
        if self._next:
            self.decided |= self.paused
            self.paused, self._bets = set(), {}
