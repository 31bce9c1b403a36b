"""An app's time as its own user would see it."""

from twoclocks.clock import Clock


class AppTime:
    """The app's own work plus the model's, with calls side by side overlapping.

    Waits for pacing, throttles and the ledger are left out, and a replayed call takes as long as it first did.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._counted_s = 0.0
        self._since = clock.monotonic()
        self.calls_open = 0

    @property
    def elapsed_s(self) -> float:
        return self._counted_s + (0.0 if self.calls_open else self._clock.monotonic() - self._since)

    def call_began(self) -> float:
        """Gives the time at which it did."""
        self._counted_s = self.elapsed_s
        self.calls_open += 1
        return self._counted_s

    def call_ended(self, at_s: float) -> None:
        self._counted_s, self._since = max(self._counted_s, at_s), self._clock.monotonic()
        self.calls_open -= 1
