"""For `stop: when_decided`: how far the shuffled order is settled, and which variants it has decided."""

from collections.abc import Callable

from twoclocks.results.sequential import StoppingRule
from twoclocks.sweep.book import Status
from twoclocks.sweep.plan import Plan, Unit
from twoclocks.sweep.rules import Phase
from twoclocks.sweep.targets import ModelTarget


class Frontier:
    """Cases reach the stopping rule strictly in order, so a slow or throttled one cannot bias it."""

    def __init__(self, plan: Plan, status: Callable[[Unit], Status]) -> None:
        self.position = 0
        self.decided: set[str] = set()
        self.given_up: set[str] = set()
        self._plan = plan
        self._status = status
        self._baseline, *candidates = plan.targets
        self._rules = {name: StoppingRule(len(candidates)) for name in candidates}
        self._per_case = len(plan.targets) * plan.spec.repeats
        # An earlier run may have decided across units that it gave up on. Look for that, then start afresh
        # for whatever is still open, since this run may yet score those units.
        self._advance(lambda unit: True)
        self.position = 0
        self._rules = {name: StoppingRule(len(candidates)) for name in self._rules}
        self.advance()

    def advance(self) -> None:
        self._advance(lambda unit: unit.key in self.given_up)

    def _advance(self, given_up: Callable[[Unit], bool]) -> None:
        while self._rules:
            start = self.position * self._per_case
            units = [
                u for u in self._plan.units[start : start + self._per_case] if u.variant not in self.decided
            ]
            if not units or not all(
                self._status(u).phase in (Phase.DONE, Phase.HELD) or given_up(u) for u in units
            ):
                return
            baseline = self._range(units, self._baseline)
            for name, rule in list(self._rules.items()):
                rule.add(baseline, self._range(units, name))
                if rule.verdict:
                    self.decided.add(name)
                    del self._rules[name]
            self.position += 1
        self.decided.add(self._baseline)

    def _range(self, units: list[Unit], variant: str) -> tuple[float, float]:
        """The lowest and highest mean that the case could have. A reply cut by our default cap is unknown."""
        target = self._plan.targets[variant]
        capped = isinstance(target, ModelTarget) and target.default_cap
        statuses = [self._status(unit) for unit in units if unit.variant == variant]
        results = [None if capped and status.truncated else status.passed for status in statuses]
        return results.count(True) / len(results), 1 - results.count(False) / len(results)
