"""The calls of one worker's run, as `twoclocks up` meters them, and sends those whose keys it holds."""

import asyncio
import math
import os
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import cast

from twoclocks.calls import messages
from twoclocks.calls.declared import only_lower
from twoclocks.calls.meter import LATE_S, Meter
from twoclocks.calls.reservation import Hold
from twoclocks.calls.state import Use, next_day
from twoclocks.clock import Clock
from twoclocks.cost import Prices
from twoclocks.errors import BadInput, Deferral, Reason
from twoclocks.gateway.permits import Permit, permitted
from twoclocks.ledger.log import OUTAGE_S
from twoclocks.ledger.spend import LearntDetail, LearntRecord
from twoclocks.ledger.store import Store
from twoclocks.providers.client import Client
from twoclocks.providers.config import Endpoint
from twoclocks.providers.exchange import Reply, ReplyKind, Request

MOST_HOLDS = 4096
_IDLE_S = 1.0


@dataclass(frozen=True)
class Allowed:
    """The calls that were submitted for a run. Its `endpoints` hold their saved keys.

    With `own_endpoints`, an app takes its endpoint from the worker's environment, and calls it with no key of ours.
    """

    endpoints: Sequence[Endpoint] = ()
    permits: Sequence[Permit] = ()
    prices: Prices = field(default_factory=dict)
    label: str | None = None
    sweep: str | None = None
    own_endpoints: bool = False

    def endpoint(self, named: Endpoint) -> Endpoint:
        """The submitted endpoint that a worker means. Nothing of the worker's own copy is used with a key."""
        if found := next((one for one in self.endpoints if _name(one) == _name(named)), None):
            return found
        if self.own_endpoints:
            return Endpoint(url=named.url, query=named.query)
        raise BadInput("What was submitted for this run names no such endpoint.")


def _name(endpoint: Endpoint) -> tuple[object, ...]:
    return endpoint.identity, endpoint.account, endpoint.block, endpoint.api, endpoint.query, endpoint.headers


def has_key(endpoint: Endpoint) -> bool:
    """Whether its key is in a block. The variables of `up`'s own environment never stand in for a worker's key."""
    return endpoint.api_key is not None


@dataclass(frozen=True)
class _Held:
    """A call that has its room. `granted` is what the worker was told."""

    meter: Meter
    hold: Hold
    endpoint: Endpoint
    request: Request
    granted: messages.Granted


class Relay:
    """One run's meters. Each call is reserved in the ledger by itself, so a killed `up` forfeits only those."""

    def __init__(self, store: Store, allowed: Allowed, clock: Clock) -> None:
        self._store, self._allowed, self._clock = store, allowed, clock
        self._id, self._client = os.urandom(6).hex(), Client(clock)
        self._meters: dict[tuple[str, str | None], Meter] = {}
        self._declared: list[Endpoint] = []
        self._held: dict[str, _Held] = {}
        self._unsettled: dict[Meter, float] = {}
        self._sending: set[asyncio.Task[messages.Charged]] = set()
        self._opening = asyncio.Lock()

    async def _meter(self, endpoint: Endpoint) -> Meter:
        """A sweep's limits were declared by `submit`. Its runs never raise one that has been lowered since."""
        async with self._opening:
            if (name := (endpoint.identity, endpoint.account)) not in self._meters:
                meter = Meter(self._store, endpoint, self._clock, self._id, self._allowed.label, relayed=True)
                self._meters[name] = await meter.open()
            if endpoint not in self._declared:
                meter = self._meters[name]
                limited = only_lower(meter.state.settings, endpoint) if self._allowed.sweep else endpoint
                await meter.declare(limited, self._allowed.prices)
                self._declared.append(endpoint)
            return self._meters[name]

    async def account(self, asked: messages.AboutAccount) -> bool:
        """Open the account. Gives whether its key is here."""
        if has_key(endpoint := self._allowed.endpoint(asked.endpoint)):
            try:
                endpoint.secrets()
            except BadInput as error:
                raise BadInput(f"Where `twoclocks up` runs, which sends these calls: {error}") from None
        await self._meter(endpoint)
        return has_key(endpoint)

    async def hold(self, asked: messages.AskForHold) -> messages.HoldAnswer:
        self._release(asked.released)
        if held := self._held.get(asked.hold):
            return messages.HoldAnswer(granted=held.granted)
        if len(self._held) >= MOST_HOLDS:
            return messages.HoldAnswer(wait_s=1.0)
        meter = await self._meter(endpoint := self._allowed.endpoint(asked.endpoint))
        try:
            request = self._checked(asked.request, endpoint, meter)
            hold = await meter.hold(request, asked.purpose, self._allowed.sweep)
        except BadInput as error:
            return messages.HoldAnswer(refusal=(Reason.MISCONFIGURED, str(error), None))
        except Deferral as why:
            return messages.HoldAnswer(refusal=(why.reason, why.message, why.not_before))
        if not isinstance(hold, Hold):
            return messages.HoldAnswer(wait_s=hold)
        if asked.hold in self._held:  # It was asked for twice at once.
            meter.release(hold)
        else:
            self._held[asked.hold] = _Held(meter, hold, endpoint, request, self._granted(meter, hold))
        return messages.HoldAnswer(granted=self._held[asked.hold].granted)

    def _checked(self, request: Request, endpoint: Endpoint, meter: Meter) -> Request:
        if has_key(endpoint):
            permits = [one for one in self._allowed.permits if _name(one.endpoint) == _name(endpoint)]
            return permitted(request, permits, capped=meter.caps_spend(request.model))
        if not (0 <= request.max_tokens <= 1e9 and len(request.model) <= 200):
            raise BadInput("The request's model or output cap is not valid.")
        return request

    def _granted(self, meter: Meter, hold: Hold) -> messages.Granted:
        now = self._clock.wall()
        day_left_s = next_day(now, meter.state.settings["reset_zone"]) - now
        return messages.Granted(
            reservation=hold.reservation.id,
            tokens=hold.tokens,
            nanodollars=hold.nanodollars,
            day=hold.day,
            lasts_s=min(LATE_S if hold.paced else messages.HOLD_S / 2, day_left_s),
        )

    def not_sent(self, hold: str, why: str) -> messages.Charged:
        """Give up a hold whose call a worker has asked to send."""
        self._release([hold])
        reply = Reply(ReplyKind.SERVER_ERROR, message=f"The call was not sent. {why}", may_have_run=False)
        return messages.Charged(reply=reply, used=Use())

    def _release(self, names: Sequence[str]) -> None:
        for held in filter(None, (self._held.pop(name, None) for name in names)):
            held.meter.release(held.hold)
            self._unsettled[held.meter] = self._clock.monotonic()

    def send(self, asked: messages.Send) -> asyncio.Task[messages.Charged]:
        """Send a held call, once. It lands and is charged even if its worker has gone."""
        task = asyncio.create_task(self._send(asked))
        self._sending.add(task)
        task.add_done_callback(self._sending.discard)
        return task

    async def _send(self, asked: messages.Send) -> messages.Charged:
        held = self._held.get(asked.hold)
        if not held or not has_key(held.endpoint) or held.hold.day != held.meter.today():
            return self.not_sent(asked.hold, "The control plane no longer held room for it.")
        del self._held[asked.hold]
        timeout_s = min(asked.timeout_s, held.endpoint.timeout)
        reply, used = await held.meter.send(held.hold, held.endpoint, held.request, self._client, timeout_s)
        return await self._charged(held, reply, used)

    async def report(self, asked: messages.Report) -> messages.Charged:
        """Charge a call that the worker has sent with no key of ours. It can add to the spend, and never take away."""
        held, reply = self._held.get(asked.hold), asked.reply
        if not held or has_key(held.endpoint):
            usage = reply.usage
            return messages.Charged(reply=reply, used=Use.of(0, usage.total if usage else 0, None))
        if reply.usage and not _is_sound(reply):
            reply = replace(reply, usage=None, may_have_run=True)
        return await self._charged(held, reply, self._charge(asked.hold, reply))

    def _charge(self, name: str, reply: Reply) -> Use:
        held = self._held.pop(name)
        held.meter.sending(held.hold)
        self._unsettled[held.meter] = self._clock.monotonic()
        return held.meter.charge(held.hold, held.request, reply)

    async def _charged(self, held: _Held, reply: Reply, used: Use) -> messages.Charged:
        self._unsettled[held.meter] = self._clock.monotonic()
        if held.hold.reservation.purpose == "preflight":
            await held.meter.keep_stated_caps(held.request, reply)
        return messages.Charged(reply=reply, used=used)

    async def settle(self, asked: messages.Settle) -> None:
        self._release(asked.released)
        meter = await self._meter(self._allowed.endpoint(asked.endpoint))
        details = {model: cast(LearntDetail, messages.as_json(one)) for model, one in asked.learnt.items()}
        now = self._clock.wall()
        await meter.settle(*(LearntRecord(at=now, model=m, detail=detail) for m, detail in details.items()))

    async def tidy(self, *, ended: bool = False) -> None:
        """Close the holds that a lost worker has left, and settle the meters that have fallen idle."""
        now = math.inf if ended else self._clock.monotonic()
        for name, held in list(self._held.items()):
            age_s = now - held.hold.at
            if has_key(held.endpoint) and age_s > messages.HOLD_S:
                self._release([name])
            elif age_s > messages.HOLD_S + held.endpoint.timeout + OUTAGE_S:
                self._charge(name, Reply(ReplyKind.TIMEOUT))  # The worker may have sent it.
        for meter, since in list(self._unsettled.items()):
            if now - since > _IDLE_S:
                self._unsettled.pop(meter, None)
                await meter.settle()

    async def aclose(self) -> None:
        """Once the calls in flight have landed."""
        if self._sending:
            await asyncio.wait(self._sending)
        await self.tidy(ended=True)
        await self._client.aclose()


def _is_sound(reply: Reply) -> bool:
    assert reply.usage
    usage = reply.usage
    counts = all(0 <= (count or 0) <= 1e9 for count in astuple(usage))
    return (
        counts
        and usage.cached + usage.cache_write <= usage.prompt <= usage.total
        and (usage.cache_write_1h <= usage.cache_write)
    )
