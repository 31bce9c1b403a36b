"""Metered model calls for any flow."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator

from twoclocks.calls.line import Call, Line
from twoclocks.calls.meter import Charge, Meter
from twoclocks.clock import Lease
from twoclocks.ledger.store import Store
from twoclocks.providers.config import Endpoint
from twoclocks.providers.exchange import Request, Transport


class Caller:
    """Holds one `Line` for each endpoint and key that a run uses."""

    def __init__(
        self,
        store: Store,
        transport: Transport,
        lease: Lease,
        *,
        label: str | None = None,
        concurrency: int | None = None,
    ) -> None:
        self.store = store
        self.transport = transport
        self.lease = lease
        self.lines: dict[tuple[str, str | None], Line] = {}
        self._label = label
        self._concurrency = concurrency
        self._declared: list[Endpoint] = []
        self._opening = asyncio.Lock()

    async def line(self, endpoint: Endpoint) -> Line:
        """Raises `BadInput` if the endpoint's key is missing."""
        account = endpoint.identity, endpoint.key()
        async with self._opening:
            if endpoint not in self._declared:
                line = self.lines.get(account)
                meter = line.meter if line else Meter(self.store, endpoint, self.lease.clock, self._label)
                if not line:
                    await meter.log.open()
                await meter.declare(endpoint)
                self.lines[account] = line or Line(meter, self.transport, self.lease, self._concurrency)
                self._declared.append(endpoint)
        return self.lines[account]

    async def call(self, endpoint: Endpoint, request: Request, purpose: str) -> Call:
        """Raises `Deferral` if a clock refuses the call. One that is sent and fails has `Call.deferral`."""
        line = await self.line(endpoint)
        async with line.slots:
            return await line.call(endpoint, request, Charge(os.urandom(12).hex(), purpose))

    async def close(self) -> None:
        for line in self.lines.values():
            await line.close()


@contextlib.asynccontextmanager
async def calling(
    store: Store, lease: Lease, *, label: str | None = None, concurrency: int | None = None
) -> AsyncIterator[Caller]:
    """A `Caller` over HTTP."""
    from twoclocks.providers.client import Client

    async with contextlib.aclosing(Client(lease.clock)) as client:
        caller = Caller(store, client, lease, label=label, concurrency=concurrency)
        try:
            yield caller
        finally:
            await caller.close()
