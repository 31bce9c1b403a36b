"""An account, and the one path of every call that it pays for: pace, reserve, record the intent, send, charge."""

import asyncio
import contextlib
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from twoclocks.calls.learner import Traffic
from twoclocks.calls.lease import GAVE_UP, Lease
from twoclocks.calls.limits import Ticket
from twoclocks.calls.meter import Meter
from twoclocks.calls.model import Model
from twoclocks.calls.reservation import Hold
from twoclocks.calls.slots import Slots
from twoclocks.errors import Deferral, Reason
from twoclocks.providers.config import Endpoint
from twoclocks.providers.exchange import Reply, ReplyKind, Request, Transport
from twoclocks.providers.waits import quota_returns

_REASONS = {
    ReplyKind.THROTTLED: Reason.THROTTLED,
    ReplyKind.QUOTA: Reason.QUOTA,
    ReplyKind.MISCONFIGURED: Reason.MISCONFIGURED,
    ReplyKind.SERVER_ERROR: Reason.SERVER_ERROR,
    ReplyKind.TIMEOUT: Reason.TIMEOUT,
}
_POLL_S = 0.25
_LATE_TRIES = 3
"""A store that is always slow makes every call late, and must not keep them all from going."""
_TINY = ("preflight", "probe")
_COMMITS_WORTH_A_CHECKPOINT = 8


@dataclass(frozen=True, slots=True)
class Call:
    """A request to an endpoint. `purpose` names it in `spend`, and `sweep` is the sweep whose log records it."""

    endpoint: Endpoint
    request: Request
    purpose: str
    sweep: str | None = None


@dataclass(frozen=True, slots=True)
class CallResult:
    """What came of a call that was sent. `tokens` is its charge. If it gave no result, `deferral` says why."""

    reply: Reply
    tokens: int
    nanodollars: int | None
    deferral: Deferral | None

    def charged(self) -> dict[str, Any]:
        """The charge, as the record that follows the call's intent holds it."""
        return {"tokens": self.tokens, "nanodollars": self.nanodollars}


class Account:
    """One run's calls on one account. They share a meter. Each model has its own pace, slots and health."""

    def __init__(self, meter: Meter, transport: Transport, lease: Lease, concurrency: int | None) -> None:
        self.meter = meter
        self.concurrency = concurrency
        self.misconfigured: Deferral | None = None
        """The latest fault in the configuration that a reply has shown."""
        self._transport = transport
        self._lease = lease
        self._clock = lease.clock
        self._models: dict[str, Model] = {}
        self._traffic = Traffic()
        self._endpoint_slots = Slots(concurrency or sys.maxsize)
        # Models take turns at what they share, so that their variants advance together.
        self._shared_limit, self._shared_meter = asyncio.Lock(), asyncio.Lock()

    def model(self, name: str) -> Model:
        if name not in self._models:
            self._models[name] = Model(
                name, self.meter.state, self._traffic, self.concurrency, self._clock.wall()
            )
        return self._models[name]

    def refusal(self, model: str, after_s: float = 0.0) -> Deferral | None:
        """Why no call to this model may start in `after_s` from now, if none may."""
        if stopped := self.model(model).health.stopped:
            return Deferral(*stopped.args)
        return self._lease.refusal(self._lease.allowance_s(self.model(model).latency), after_s)

    async def send(self, call: Call, intend: Callable[[Hold], Awaitable[None]] | None = None) -> CallResult:
        """Make the call, in one of its model's slots that the caller has taken. Raises `Deferral` if it is not sent.

        `intend` runs once the call is reserved, and may stop it. The caller keeps its slot until it has offered
        the reply to the ledger, which is why a kill loses at most one reply for each slot.
        """
        request, model = call.request, self.model(call.request.model)
        async with model.queue, self._shared_limit if model.shares_a_limit else contextlib.nullcontext():
            ticket, hold = await self._take_turn(call, model)
        try:
            hold = await self._get_ready(call, model, hold, intend)
            timeout_s = min(call.endpoint.timeout, self._lease.usable_s)
            ticket.at = self._clock.monotonic()
            reply = Reply(ReplyKind.TIMEOUT)  # As it stands if whoever waits for it gives up.
            used = hold.in_full()
            try:
                async with self._lease.within_grace():
                    reply, used = await self.meter.send(
                        hold, call.endpoint, request, self._transport, timeout_s
                    )
            finally:
                model.pacer.replied(ticket, self._clock.monotonic(), reply)
            charge = used.tokens, None if used.dollars is None else used.nanodollars
            if reply.kind is ReplyKind.TIMEOUT and self._lease.gave_up:
                return CallResult(reply, *charge, Deferral(Reason.INTERRUPTED, GAVE_UP))
            if reply.kind is ReplyKind.TIMEOUT and timeout_s < call.endpoint.timeout:
                if call.purpose not in _TINY and not model.latency.real:
                    model.latency.real.append(timeout_s)  # All that is known of a case: it takes longer.
                return CallResult(
                    reply, *charge, Deferral(Reason.LEASE_ENDING, "The lease ended before the reply came.")
                )
            return CallResult(reply, *charge, self._learn_from(call, model, ticket, reply))
        finally:
            self._end_turn(model, ticket)

    async def _take_turn(self, call: Call, model: Model) -> tuple[Ticket, Hold]:
        """Wait for the model's pace, and for room under the limits. It holds up no other model meanwhile."""
        while True:
            while delay := self._delay(model, ticket := model.tokens.expect(call.request)):
                await self._pause(model, delay)
            async with contextlib.nullcontext() if model.has_declared_rate else self._shared_meter:
                while wait_or_hold := await self._try_turn(call, model, ticket):
                    if isinstance(wait_or_hold, Hold):
                        return ticket, wait_or_hold
                    await self._pause(model, wait_or_hold)

    def _delay(self, model: Model, ticket: Ticket) -> float:
        now, in_flight = self._clock.monotonic(), len(model.in_flight)
        full = in_flight >= model.slots.size or model.waits_for_a_first_case(now, self._lease.usable_s)
        return max(model.pacer.delay(ticket, now), model.health.delay(now, in_flight), 0.05 * full)

    async def _try_turn(self, call: Call, model: Model, ticket: Ticket) -> Hold | float:
        """Take one of the endpoint's slots and a hold. Else gives the meter's wait, or 0 if the pace has changed."""
        await self._endpoint_slots.take()
        if self._delay(model, ticket):
            self._endpoint_slots.give_back()
            return 0.0
        model.pacer.add(ticket)
        model.in_flight[ticket], model.latest = len(model.in_flight) + 1, ticket
        taken: Hold | float = 0.0
        try:
            taken = await self._hold(call, model)
        finally:
            if not isinstance(taken, Hold):
                self._end_turn(model, ticket)
        return taken

    def _end_turn(self, model: Model, ticket: Ticket) -> None:
        if ticket.refused is None:
            model.pacer.withdrawn(ticket)
        del model.in_flight[ticket]
        self._endpoint_slots.give_back()

    async def _hold(self, call: Call, model: Model) -> Hold | float:
        self._raise_refusal(model)
        try:
            return await self.meter.hold(call.request, call.purpose, call.sweep, call.endpoint)
        except Deferral as refusal:
            if refusal.reason is Reason.BUDGET:
                model.health.stop(refusal)
            elif refusal.reason is Reason.INTERRUPTED:  # The control plane has ended this run.
                self._lease.stop(refusal)
            raise

    async def _get_ready(
        self, call: Call, model: Model, first: Hold, intend: Callable[[Hold], Awaitable[None]] | None
    ) -> Hold:
        """Record the intent. That takes time, so the call's hold and its lease are then checked again."""
        hold: Hold | float = first
        try:
            if intend:
                await intend(first)
            for _ in range(_LATE_TRIES):
                if not (isinstance(hold, Hold) and self.meter.lapsed(hold)):
                    break
                self.meter.release(hold)
                hold = 0.0
                await self.meter.log.refresh()  # This process may have been frozen while others sent.
                while not isinstance(hold := await self._hold(call, model), Hold):
                    await self._pause(model, hold)
            if self._lease.too_late(model.latency):
                self._raise_refusal(model)
        except BaseException:
            if isinstance(hold, Hold):
                self.meter.release(hold)
            raise
        assert isinstance(hold, Hold)
        return hold

    def _learn_from(self, call: Call, model: Model, ticket: Ticket, reply: Reply) -> Deferral | None:
        """Tell the model's slots, health and estimates. Gives the deferral of a call with no result."""
        answered, in_flight = reply.kind not in _REASONS, model.in_flight[ticket]
        if call.purpose not in _TINY and (answered or reply.kind is ReplyKind.TIMEOUT):
            if model.slots.size == model.slots.most:
                model.open_slots_for(ticket)
            model.slots.call_took(reply.latency_s / call.endpoint.timeout if answered else 1.0, in_flight)
        if answered:
            model.health.answered(self._clock.monotonic())
            if call.purpose in _TINY:
                model.latency.small.append(reply.latency_s)
            elif reply.kind is not ReplyKind.REJECTED:
                model.latency.real.append(reply.latency_s)
                if reply.usage:
                    model.tokens.measure(call.request, reply.usage)
            return None
        now = self._clock.wall()
        not_before = None if reply.wait_s is None else now + reply.wait_s
        if reply.kind is ReplyKind.QUOTA:
            not_before = quota_returns(reply, call.endpoint, now)
        message = f"{model.name} at {call.endpoint.url}: {reply.message}"
        deferral = Deferral(_REASONS[reply.kind], message, not_before)
        if reply.kind is ReplyKind.MISCONFIGURED and not reply.adapted:
            self.misconfigured = deferral
        if reply.cause == "crowded" and (crowd := max(in_flight, len(model.in_flight))) > 1:
            model.slots.crowded(crowd)
        elif not reply.adapted:
            model.health.failed(reply.kind, deferral, reply.wait_s, ticket.at, self._clock.monotonic())
        return deferral

    async def _pause(self, model: Model, seconds: float) -> None:
        """Sleep for a part of `seconds`, unless the call could not start after them anyway."""
        # A call in flight may use less than was expected, which shortens the wait.
        self._raise_refusal(model, 0.0 if model.in_flight else seconds)
        await self._lease.sleep(min(max(seconds, 0.001), _POLL_S))

    def _raise_refusal(self, model: Model, after_s: float = 0.0) -> None:
        if refusal := self.refusal(model.name, after_s):
            if refusal.reason is Reason.LEASE_ENDING:
                model.health.stop(refusal)
            raise refusal

    async def settle(self) -> None:
        """Settle, and keep what was learnt for the next run."""
        learnt = (model.learnt(self._clock.wall()) for model in self._models.values())
        await self.meter.settle(*filter(None, learnt))
        await self.meter.log.checkpoint(at_least=_COMMITS_WORTH_A_CHECKPOINT)
