"""A witness that keeps calls in flight until the test lets them go, however slow the machine is."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from witness import SUM, Witness, text_of


class Tally(Counter):
    """The witness's thread adds to it while a test walks it."""

    def items(self):
        return dict(self).items()


@dataclass
class HoldingWitness(Witness):
    """`cases` counts the sums asked. The reply to each waits as long as `holds(its number from 1)`."""

    served: Counter = field(default_factory=Tally)
    cases: int = 0
    holds: Callable[[int], bool] | None = None

    async def _chat(self, request):
        is_case = bool(SUM.search(text_of(request["messages"][-1])))
        self.cases = number = self.cases + is_case
        reply = await super()._chat(request)
        while is_case and self.holds and self.holds(number):
            await asyncio.sleep(0.02)
        return reply
