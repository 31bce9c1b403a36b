"""Rate limiters on a simulated clock, as providers have them."""

import itertools
import math
from collections import deque
from dataclasses import dataclass

from twoclocks.providers.exchange import Reply, ReplyKind


@dataclass
class Limit:
    """`shape` is fixed, sliding or bucket. `wait` is exact, rounded or none.

    `of` is requests, tokens, prompt (its tokens alone) or cap (the prompt's tokens and `max_tokens`).
    """

    shape: str
    limit: float
    window_s: float = 60
    wait: str = "rounded"
    burst: float = 0
    of: str = "requests"
    shared: bool = False

    def __post_init__(self):
        self.rate, self.size = self.limit / self.window_s, self.burst or self.limit
        self.used, self.at, self.expiries = 0, 0, deque()

    def wait_s(self, now, cost):
        """How long until there is room for this cost; 0 if there is."""
        if self.shape == "bucket":
            self.used, self.at = max(0, self.used - (now - self.at) * self.rate), now
            return max(0, self.used + cost - self.size) / self.rate
        while self.expiries and self.expiries[0][0] <= now:
            self.used -= self.expiries.popleft()[1]
        if (over := self.used + cost - self.size) <= 0:
            return 0
        freed = itertools.accumulate(cost for _, cost in self.expiries)
        return next(at for (at, _), total in zip(self.expiries, freed, strict=True) if total >= over) - now

    def take(self, now, cost):
        self.used += cost
        if self.shape != "bucket":
            self.expiries.append(
                (now + self.window_s - (now % self.window_s) * (self.shape == "fixed"), cost)
            )

    def reset_s(self, now):
        if self.shape == "bucket":
            return self.used / self.rate
        return self.expiries[0][0] - now if self.expiries else 0

    def stated(self, wait_s):
        return {"exact": wait_s, "rounded": math.ceil(wait_s), "none": None}[self.wait]

    def reply(self, now):
        """The reply to one request, with no headers."""
        if wait_s := self.wait_s(now, 1):
            return Reply(ReplyKind.THROTTLED, wait_s=self.stated(wait_s))
        self.take(now, 1)
        return Reply(ReplyKind.ANSWER)
