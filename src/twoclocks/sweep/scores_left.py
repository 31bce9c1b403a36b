"""The scores that a run has yet to get, and what holds each back."""

from twoclocks.calls.account import Account
from twoclocks.errors import Deferral, Reason
from twoclocks.sweep.plan import Plan, Unit
from twoclocks.sweep.rules import Phase
from twoclocks.sweep.scorers import NamedScorer
from twoclocks.sweep.state import SweepState
from twoclocks.sweep.stored import StoredOutputs


class ScoresLeft:
    """`accounts` has the account of each judge that is still needed."""

    def __init__(self, plan: Plan, state: SweepState, stored: StoredOutputs) -> None:
        self._plan, self._state, self._stored = plan, state, stored
        self.accounts: dict[NamedScorer, Account] = {}
        self.put_off: set[str] = set()
        """The keys of the scores that an attempt has left until the baseline has answered."""

    def of(self, unit: Unit) -> dict[str, NamedScorer]:
        """The unit's missing scores, by key. One that ended with no answer has none to miss."""
        status, (leader, *others) = self._state.units.get(unit.key), self._plan.scorers
        done = status is not None and status.phase is Phase.DONE
        missing = {} if done else {unit.key: leader}
        if others and not (status and done and status.answer_at is None):
            answered_at = self._stored.answered_at(unit)
            for key, scorer in zip(unit.score_keys, others, strict=True):
                if not self._state.scores.has_result(key, answered_at):
                    missing.setdefault(key, scorer)
        return missing

    def to_work_out(self, unit: Unit) -> list[NamedScorer]:
        """The scorers that must run for the unit. A score that the ledger holds elsewhere is only copied."""
        answered_at = self._stored.answered_at(unit)
        return [
            one
            for key, one in self.of(unit).items()
            if not self._state.result_at(key, answered_at)
            and (unit.baseline or not one.scorer.needs_baseline)
        ]

    def awaits_baseline(self, unit: Unit, scorer: NamedScorer) -> bool:
        """Whether the scorer needs an answer that the baseline may still give."""
        if unit.baseline is None or not scorer.scorer.needs_baseline or self._stored.place(unit.baseline):
            return False
        status = self._state.units.get(unit.baseline.key)
        return status is None or status.phase is not Phase.DONE

    def to_compare(self, unit: Unit) -> dict[str, NamedScorer]:
        """The unit's missing scores that were put off."""
        return {key: one for key, one in self.of(unit).items() if key in self.put_off} if self.put_off else {}

    def waits(self, unit: Unit, given_up: set[str]) -> list[tuple[str | None, float | None]]:
        """The reason and the stated wait of each deferral that the unit, or one of its scores, stands at."""
        status, waits = self._state.units[unit.key], list[tuple[str | None, float | None]]()
        answered_at = self._stored.answered_at(unit)
        for key in self.of(unit):
            if key in given_up or key in self.put_off:
                continue
            if key == unit.key and status.phase is not Phase.DONE:
                waits += [(status.reason, status.wait_s)] if status.phase is Phase.WAITING else []
            elif score := self._state.scores.get(key, answered_at):
                waits.append((score.reason, score.wait_s))
            elif (
                answered_at is not None
            ):  # An earlier run's answer has taken the place of the one that was scored.
                waits.append((Reason.INTERRUPTED, 0.0))
        return waits

    def judge_refusal(self, scorer: NamedScorer) -> Deferral | None:
        """Why the scorer's judge cannot be called now, if it has one."""
        account = self.accounts.get(scorer)
        return account.refusal(scorer.judge.model) if account and scorer.judge else None

    def refusal(self, unit: Unit) -> Deferral | None:
        """Why none of the unit's missing scores can be had now."""
        if not self.accounts:
            return None
        scorers = self.to_work_out(unit)
        refusals = [why for scorer in scorers if (why := self.judge_refusal(scorer))]
        return refusals[0] if refusals and len(refusals) == len(self.of(unit)) else None
