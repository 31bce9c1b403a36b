"""What to expect of the next call, from those before it."""

from collections import deque
from collections.abc import Iterable
from statistics import fmean, median

_ENOUGH = 20


class Latency:
    """`real` samples are cases. `small` ones are preflights and probes, which are quicker than any case."""

    def __init__(self, small: Iterable[float] = ()) -> None:
        self.small = list(small)
        self.real: deque[float] = deque(maxlen=200)

    @property
    def known(self) -> bool:
        return bool(self.real or self.small)

    @property
    def typical_s(self) -> float:
        latest = self.small[-1] if self.small else 0.0
        if len(self.real) >= 5:
            return fmean(self.real)
        return 1.25 * max(latest, median(self.small or [0.0]), *self.real)

    @property
    def p99_s(self) -> float:
        """Cautious: half as much again as the worst sample, and three times while samples are few."""
        if len(self.real) >= _ENOUGH:
            return 1.5 * max(self.real)
        return 3 * max([*self.real, *self.small], default=0.0)
