"""A running sweep's counts by state, in words."""

from collections import Counter

from twoclocks.sweep.rules import Phase
from twoclocks.sweep.run import SweepRun
from twoclocks.sweep.state import UnitStatus

_WORDS = {Phase.OPEN: "in flight", Phase.ANSWERED: "in flight", Phase.WAITING: "deferred", Phase.HELD: "held"}
_IDLE = (Phase.PENDING, Phase.WAITING)
_RESULTS = {True: "passed", False: "wrong", None: "in error"}
_ENDED = [*_RESULTS.values(), "not applicable", "not needed"]


def _word(run: SweepRun, status: UnitStatus) -> str:
    if status.phase is not Phase.DONE:
        needless = run.early_stop and status.variant in run.early_stop.decided and status.phase in _IDLE
        return "not needed" if needless else _WORDS.get(status.phase, "pending")
    if status.score_keys and not run.state.is_finished(status):
        return "partly scored"
    return _RESULTS[status.passed] if status.applies else "not applicable"


def progress_counts(run: SweepRun) -> tuple[int, list[str]]:
    """How many of the run's units have ended, and how many are in each state, such as `12 passed`."""
    named = Counter(_word(run, status) for status in map(run.status, run.units))
    order = dict.fromkeys([*_ENDED, "partly scored", *_WORDS.values(), "pending"])
    counts = [f"{named[word]:,} {word}" for word in order if named[word]]
    return sum(named[word] for word in _ENDED), counts
