"""Where each score of the scorers after the first stands, as a sweep's log shows it to a writer."""

from dataclasses import dataclass

from twoclocks.errors import Reason
from twoclocks.ledger.sweeps import ScoreDeferredRecord, ScoreRecord


@dataclass(slots=True)
class ScoreStatus:
    """One score of one answer. It has ended, in the commit `result_at`, or else waits for its `reason`."""

    result_at: int | None = None
    reason: str | None = None
    not_before: float | None = None
    wait_s: float | None = None


class Scores:
    """A score is known by its key and by when its answer was given, since a late run can replace an answer."""

    def __init__(self) -> None:
        self._statuses: dict[tuple[str, float | None], ScoreStatus] = {}

    def get(self, key: str, answered_at: float | None) -> ScoreStatus | None:
        return self._statuses.get((key, answered_at))

    def has_result(self, key: str, answered_at: float | None) -> bool:
        status = self._statuses.get((key, answered_at))
        return status is not None and status.result_at is not None

    def is_needless(self, key: str, answered_at: float | None) -> bool:
        """Whether an early verdict has left the score unneeded."""
        status = self._statuses.get((key, answered_at))
        return status is not None and status.reason == Reason.DECIDED

    def apply(self, record: ScoreRecord | ScoreDeferredRecord) -> None:
        if isinstance(record, ScoreRecord):
            status = ScoreStatus(record.commit, record.reason)
        else:
            wait_s = record.not_before and record.not_before - record.at
            status = ScoreStatus(None, record.reason, record.not_before, wait_s)
        self._statuses[record.score_key, record.answered_at] = status
