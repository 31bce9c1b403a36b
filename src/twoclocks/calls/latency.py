"""How long the next call will take, going by those before it."""

from collections import deque
from collections.abc import Iterable, Sequence
from statistics import fmean, median
from typing import Literal

_ENOUGH = 20

Basis = Literal["cases", "earlier sweeps", "tiny calls", "nothing"]
"""What an estimate rests on. The cases are this sweep's; tiny calls are preflights and probes."""


class Latency:
    """`real` samples are this sweep's cases, and `earlier` ones other sweeps'. `small` ones are tiny calls."""

    def __init__(self, small: Iterable[float] = (), earlier: Iterable[float] = ()) -> None:
        self.small, self.earlier = list(small), list(earlier)
        self.real: deque[float] = deque(maxlen=200)

    @property
    def basis(self) -> Basis:
        if self.real or self.earlier:
            return "cases" if self.real else "earlier sweeps"
        return "tiny calls" if self.small else "nothing"

    @property
    def samples(self) -> Sequence[float]:
        """The best that there are."""
        return self.real or self.earlier or self.small

    @property
    def typical_s(self) -> float:
        if self.real or self.earlier:
            return fmean(self.samples)
        return 1.25 * max(self.small[-1], median(self.small)) if self.small else 0.0

    @property
    def p99_s(self) -> float:
        """Cautious: half as much again as the worst sample, and three times while samples are few."""
        return self.p99_after(0)

    def p99_after(self, calls: int) -> float:
        """What `p99_s` will be once that many more cases have taken as long as those so far."""
        cases = self.real or self.earlier
        return (1.5 if cases and len(cases) + calls >= _ENOUGH else 3) * max(self.samples, default=0.0)
