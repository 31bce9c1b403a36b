"""What one run calls models with: its ledger, its transport, its lease and its accounts."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Iterable

from twoclocks.calls.account import Account
from twoclocks.calls.lease import Lease
from twoclocks.calls.meter import Meter
from twoclocks.calls.remote import RemoteMeter, RunLink
from twoclocks.cost import Prices
from twoclocks.ledger.store import Store
from twoclocks.providers.config import Endpoint
from twoclocks.providers.exchange import Transport


class Caller:
    """One run's means of calling models. `run` is the id that its records carry.

    With a `link`, it is a worker's, and its accounts are metered by `twoclocks up`.
    """

    def __init__(
        self,
        store: Store,
        transport: Transport,
        lease: Lease,
        *,
        label: str | None = None,
        concurrency: int | None = None,
        run: str | None = None,
        link: RunLink | None = None,
    ) -> None:
        self._link = link
        self.store = store
        self.transport = transport
        self.lease = lease
        self.run = run or os.urandom(6).hex()
        self.accounts: dict[Meter, Account] = {}
        self.prices: Prices = {}
        """The sweep's own, to be set before any account is opened."""
        self._meters: dict[tuple[str, str | None], Meter] = {}
        self._label = label
        self._concurrency = concurrency
        self._declared: list[Endpoint] = []
        self._opening = asyncio.Lock()

    async def meter(self, endpoint: Endpoint) -> Meter:
        """The meter of the endpoint's account. It needs no key, and declares no limit."""
        async with self._opening:
            if (name := (endpoint.identity, endpoint.account)) not in self._meters:
                meter = (
                    RemoteMeter(self._link, self.store, endpoint, self.lease.clock)
                    if self._link
                    else Meter(self.store, endpoint, self.lease.clock, self.run, self._label)
                )
                self._meters[name] = await meter.open()
            return self._meters[name]

    async def declare(self, endpoints: Iterable[Endpoint]) -> None:
        """Put their limits in force at once, whether or not a call follows. It needs no key."""
        for endpoint in endpoints:
            values = [value for one in (endpoint.limits, *endpoint.model_limits.values()) for _, value in one]
            if any(values) and endpoint not in self._declared:
                await (await self.meter(endpoint)).declare(endpoint, self.prices)

    async def account(self, endpoint: Endpoint) -> Account:
        """The account that the endpoint's calls spend. Raises `BadInput` if the endpoint's key is missing."""
        meter = await self.meter(endpoint)
        if endpoint not in self._declared:
            await meter.check_key(endpoint)
            await meter.declare(endpoint, self.prices)
            self._declared.append(endpoint)
        if meter not in self.accounts:
            self.accounts[meter] = Account(meter, self.transport, self.lease, self._concurrency)
        return self.accounts[meter]

    async def settle(self) -> None:
        """Give back all that is reserved and not in use."""
        for account in self.accounts.values():
            await account.settle()


@contextlib.asynccontextmanager
async def calling(
    store: Store,
    lease: Lease,
    *,
    transport: Transport | None = None,
    label: str | None = None,
    concurrency: int | None = None,
    link: RunLink | None = None,
) -> AsyncIterator[Caller]:
    """A `Caller` that settles afterwards. Its calls go over HTTP, unless it is given another transport."""
    from twoclocks.providers.client import Client

    async with contextlib.aclosing(Client(lease.clock)) as client:
        caller = Caller(store, transport or client, lease, label=label, concurrency=concurrency, link=link)
        try:
            yield caller
        finally:
            await caller.settle()
