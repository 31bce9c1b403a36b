"""What an account's calls cost in dollars: at most, before one is sent, and in fact, afterwards. No I/O."""

import math
from collections import defaultdict
from typing import NamedTuple

from twoclocks.calls.costs import model_use, with_prompt
from twoclocks.calls.state import NANO, AccountState
from twoclocks.clock import Clock
from twoclocks.cost import Prices, dollars_at
from twoclocks.providers.exchange import Reply, Request, Usage
from twoclocks.providers.list_prices import listed_dollars


class Quote(NamedTuple):
    """The dollars for some usage. `source` is `sweep`, `table` or `account`."""

    dollars: float
    source: str


class Pricing:
    """One run's prices on one account: its own, else the table's, else those that the account remembers.

    The last only serve a cap in dollars, so that it also holds for a command that declares no prices.
    """

    def __init__(self, url: str, state: AccountState, clock: Clock) -> None:
        self.declared: Prices = {}
        self._url, self._state, self._clock = url, state, clock
        self._surcharge: dict[str, float] = defaultdict(float)
        """By model, the most that a reply has stated beyond its price, for each token."""

    def quote(self, request: Request, usage: Usage) -> Quote | None:
        if (model := request.model) in self.declared:
            return Quote(dollars_at(self.declared[model], model_use(model, usage)), "sweep")
        if (listed := listed_dollars(self._url, request, usage, self._clock.wall())) is not None:
            return Quote(listed, "table")
        if self._state.dollar_caps(model) and (price := self._state.settings.get("prices", {}).get(model)):
            return Quote(dollars_at(price, model_use(model, usage)), "account")
        return None

    def most(self, request: Request, excess: int) -> int | None:
        """The call's worst case in nanodollars, if it has a price. `excess` tokens may be prompt or output."""
        prompt, output = request.most_prompt_tokens + excess, request.max_tokens + excess
        dearest, total = 0.0, prompt + output
        for written, for_an_hour in ((0, 0), (prompt, 0), (prompt, prompt)):
            usage = Usage(prompt, output, total, cache_write=written, cache_write_1h=for_an_hour)
            if (quote := self.quote(request, usage)) is None:
                return None
            dearest = max(dearest, quote.dollars)
        return math.ceil((dearest + self._surcharge[request.model] * total) * NANO)

    def charge(self, request: Request, reply: Reply) -> int | None:
        """The nanodollars of a reply with usage, if known. Sets the reply's `listed_dollars`.

        A provider that states more than the sweep's price is believed, since a cap is there to guard real money.
        """
        assert reply.usage
        usage, stated = with_prompt(request, reply.usage), reply.usage.dollars
        if usage and stated is None:
            reply.listed_dollars = listed_dollars(self._url, request, usage, self._clock.wall())
        if usage is None or (quote := self.quote(request, usage)) is None:
            return None if stated is None else round(stated * NANO)
        if stated is not None and stated > quote.dollars:
            surcharge = (stated - quote.dollars) / reply.usage.total
            self._surcharge[request.model] = max(self._surcharge[request.model], surcharge)
        elif stated is None or quote.source == "sweep":
            return round(quote.dollars * NANO)
        return round(stated * NANO)
