"""How many tokens the next call will use, going by those before it."""

import math
from collections import deque
from collections.abc import Iterable, Sequence

from twoclocks.calls.limits import Ticket
from twoclocks.providers.exchange import Request, Usage

OUTPUT_GUESS = 200


class TokenUse:
    """Each sample is a call's prompt tokens as a share of their estimate, and its output tokens."""

    def __init__(self, earlier: Iterable[Sequence[float]] = ()) -> None:
        self.samples = deque(((share, output) for share, output in earlier), maxlen=40)
        self._own = False
        self._summary: list[tuple[float, float]] = []

    def measure(self, request: Request, usage: Usage) -> None:
        if not self._own:  # Earlier sweeps may have asked other things.
            self.samples.clear()
            self._own = True
        self.samples.append((usage.prompt / request.likely_prompt_tokens, usage.total - usage.prompt))
        self._summary = []

    def expect(self, request: Request) -> Ticket:
        """The call, with the tokens that it will probably use."""
        if not self._summary:
            self._summary = list(
                map(_mean_and_spread, zip(*self.samples or [(1.0, OUTPUT_GUESS)], strict=True))
            )
        (share, share_spread), (output, output_spread) = self._summary
        likely, cap = request.likely_prompt_tokens, request.max_tokens
        return Ticket(
            request.model, likely * share, min(output, cap), cap, likely * share_spread, output_spread
        )


def _mean_and_spread(values: Sequence[float]) -> tuple[float, float]:
    mean = sum(values) / len(values)
    return mean, math.dist(values, [mean] * len(values)) / math.sqrt(len(values))
