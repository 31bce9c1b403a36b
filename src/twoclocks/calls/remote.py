"""A worker's stand-in for the meter. The real one runs in `twoclocks up`, which alone writes the account's log."""

import asyncio
import contextlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from twoclocks.calls import messages
from twoclocks.calls.meter import Meter
from twoclocks.calls.reservation import Hold, Reservation
from twoclocks.calls.state import Use
from twoclocks.clock import Clock
from twoclocks.cost import Prices
from twoclocks.errors import Deferral, StoreUnavailable
from twoclocks.ledger.http import HttpStore
from twoclocks.ledger.records import Record
from twoclocks.ledger.spend import LearntRecord
from twoclocks.ledger.store import Store
from twoclocks.providers.config import Endpoint
from twoclocks.providers.exchange import Reply, ReplyKind, Request, Transport

_READ_BACK = ("preflight", "probe")
"""The purposes whose callers read the account's totals between calls."""
_RELAY_S = 2.0
"""What the way to `up` and back may add to a call's timeout."""


@dataclass(frozen=True)
class RunLink:
    """A worker's way to `up`, for one flow run that it has taken."""

    plane: HttpStore
    flow_run: str

    def path(self, what: str) -> str:
        return f"/runs/{self.flow_run}/{what}"

    def ask(self, what: str, body: Any = None) -> Any:
        """Blocks, and fails as a store's methods do. Raises `BadInput` for what the run may not do."""
        return self.plane.ask(self.path(what), body)


@dataclass(slots=True)
class RemoteHold(Hold):
    """A hold that `up` keeps under `name` until `ends`."""

    name: str
    ends: float


class RemoteMeter(Meter):
    """Reads the account's log as any meter does, and asks `up` for all that would write to it."""

    def __init__(self, link: RunLink, store: Store, endpoint: Endpoint, clock: Clock) -> None:
        super().__init__(store, endpoint, clock, link.flow_run, None)
        self._link = link
        self._relayed: list[Endpoint] = []
        """The endpoints whose keys `up` holds."""
        self._released: set[str] = set()

    async def _ask(self, what: str, message: messages.Message) -> Any:
        return await self.log.io(self._link.ask, what, messages.as_json(message))

    async def open(self) -> Self:
        await self.log.open()
        return self

    async def check_key(self, endpoint: Endpoint) -> None:
        if (await self._ask("account", messages.AboutAccount(endpoint=endpoint)))["has_key"]:
            self._relayed.append(endpoint)
        else:
            endpoint.secrets()

    async def declare(self, endpoint: Endpoint, prices: Prices) -> None:
        """`up` has declared the submitted limits and prices when it was asked for the key."""
        self.pricing.declared = prices
        await self.log.refresh()

    async def keep_stated_caps(self, request: Request, reply: Reply) -> None:
        """`up` keeps them when it charges a preflight."""
        await self.log.refresh()

    async def hold(
        self, request: Request, purpose: str, sweep: str | None, endpoint: Endpoint | None = None
    ) -> Hold | float:
        name, released = os.urandom(12).hex(), list(self._released)
        asked = messages.AskForHold(
            endpoint=endpoint or self._endpoint,
            released=released,
            hold=name,
            request=request,
            purpose=purpose,
        )
        try:
            answer = messages.HoldAnswer.model_validate(await self._ask("hold", asked))
            now = self._clock.monotonic()
            if purpose in _READ_BACK:
                await self.log.refresh()
        except BaseException:
            self._released.add(name)
            raise
        self._released.difference_update(released)
        if answer.refusal:
            raise Deferral(*answer.refusal)
        if not (room := answer.granted):
            return answer.wait_s
        reservation = Reservation(room.reservation, request.model, purpose, sweep)
        return RemoteHold(
            reservation, room.tokens, room.nanodollars, room.day, now, [], name, now + room.lasts_s
        )

    def lapsed(self, hold: Hold) -> bool:
        assert isinstance(hold, RemoteHold)
        return self._clock.monotonic() > hold.ends

    def release(self, hold: Hold) -> None:
        assert isinstance(hold, RemoteHold)
        self._released.add(hold.name)

    async def send(
        self, hold: Hold, endpoint: Endpoint, request: Request, transport: Transport, timeout_s: float
    ) -> tuple[Reply, Use]:
        """Through `up` if it holds the key, and otherwise directly. If `up` is lost, the whole hold counts."""
        assert isinstance(hold, RemoteHold)
        used = hold.in_full()
        if endpoint in self._relayed:
            try:
                return await self._relay(hold, timeout_s)
            except StoreUnavailable as error:
                return Reply(ReplyKind.SERVER_ERROR, message=str(error)), used
        reply = await transport.send(endpoint, request, timeout_s)
        report = messages.Report(
            hold=hold.name, reply=replace(reply, text="", thinking="", body="", message="")
        )
        with contextlib.suppress(StoreUnavailable):
            charged = messages.Charged.model_validate(await self._ask("report", report))
            reply.listed_dollars, used = charged.reply.listed_dollars, charged.used
        return reply, used

    async def _relay(self, hold: RemoteHold, timeout_s: float) -> tuple[Reply, Use]:
        """Asked once and never again, like the call itself."""
        began, asked = self._clock.monotonic(), messages.Send(hold=hold.name, timeout_s=timeout_s)
        answer = await self._link.plane.ask_once(
            self._link.path("send"), messages.as_json(asked), timeout_s + _RELAY_S
        )
        charged = messages.Charged.model_validate(json.loads(answer))
        reply = charged.reply
        if hold.reservation.purpose == "probe":  # It measures this machine's whole path to the model.
            added_s = max(self._clock.monotonic() - began - reply.latency_s, 0.0)
            reply.latency_s += added_s
            reply.first_byte_s = reply.first_byte_s and reply.first_byte_s + added_s
        return reply, charged.used

    async def settle(self, *more: Record) -> None:
        learnt = {r.model: r.detail for r in more if isinstance(r, LearntRecord)}
        asked = {"endpoint": self._endpoint, "released": list(self._released), "learnt": learnt}
        await asyncio.shield(self._ask("settle", messages.Settle.model_validate(asked)))

    async def settle_dead(self, really_used: Mapping[str, Use]) -> None:
        """`up` settles for a dead worker itself, and takes no worker's word for what another run has used."""
