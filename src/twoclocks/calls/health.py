"""Whether a model is answering, and when to stop calling it for this run. No I/O."""

from twoclocks.errors import Deferral, Reason
from twoclocks.providers.exchange import ReplyKind

LONGEST_WAIT_S = 120.0
"""A run waits this long for an endpoint. A longer wait ends it, with the time to come back."""
_STRIKES = {ReplyKind.SERVER_ERROR: 1, ReplyKind.TIMEOUT: 3, ReplyKind.MISCONFIGURED: 3}
_STRIKES_IF_NEVER_ANSWERED = 5
_STRIKES_IF_ANSWERED = 7
_THROTTLED_IF_ANSWERED_S = 600.0
"""Another program with the same key can take the whole of a minute's limit, several times running."""


class Health:
    """One model's recent failures. They count once for each round of calls, and any answer clears them.

    While it is `suspect`, calls go one at a time with a doubling pause, so that a dead endpoint draws a few
    calls rather than one for every case.
    """

    def __init__(self) -> None:
        self.stopped: Deferral | None = None
        self._answered_at: float | None = None
        self._strikes = 0
        self._rounds = 0
        self._failed_at = float("-inf")
        self._throttled_since: float | None = None

    @property
    def suspect(self) -> bool:
        return self._rounds > int(self._answered_at is not None)

    def delay(self, now: float, in_flight: int) -> float:
        if not self.suspect:
            return 0.0
        return 0.05 if in_flight else max(self._failed_at + 0.125 * 2.0**self._rounds - now, 0.0)

    def answered(self, now: float) -> None:
        self._answered_at, self._strikes, self._rounds, self._throttled_since = now, 0, 0, None

    def failed(
        self, kind: ReplyKind, why: Deferral, wait_s: float | None, sent_at: float, now: float
    ) -> None:
        if kind is ReplyKind.THROTTLED and self._throttled_since is None:
            self._throttled_since = now
        answered = self._answered_at is not None
        # A call that timed out while others were answered was slow, and the model is well.
        only_slow = kind is ReplyKind.TIMEOUT and sent_at < (self._answered_at or 0)
        if kind in _STRIKES and sent_at >= self._failed_at and not only_slow:
            self._strikes += 2 if answered and kind is ReplyKind.TIMEOUT else _STRIKES[kind]
            self._rounds += 1
            self._failed_at = now
        throttled_s = 0.0 if self._throttled_since is None else sent_at - self._throttled_since
        if (
            why.reason is Reason.QUOTA
            or (wait_s or 0.0) > LONGEST_WAIT_S
            or throttled_s > (_THROTTLED_IF_ANSWERED_S if answered else LONGEST_WAIT_S)
            or self._strikes >= (_STRIKES_IF_ANSWERED if answered else _STRIKES_IF_NEVER_ANSWERED)
        ):
            if kind in (ReplyKind.TIMEOUT, ReplyKind.SERVER_ERROR):
                message = f"Calls kept failing, so no more were sent. {why.message}"
                why = Deferral(Reason.NOT_SENT, message, why.not_before)
            self.stop(why)

    def stop(self, why: Deferral) -> None:
        self.stopped = self.stopped or why
