"""An account, and the one path of every call that it pays for: pace, reserve, record the intent, send, charge."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from twoclocks.calls.health import Health
from twoclocks.calls.latency import Latency
from twoclocks.calls.lease import Lease
from twoclocks.calls.meter import Meter
from twoclocks.calls.pacer import Pacer, Ticket
from twoclocks.calls.reservation import Hold
from twoclocks.calls.slots import Slots
from twoclocks.calls.state import ALL_MODELS
from twoclocks.errors import Deferral, Reason
from twoclocks.ledger.spend import LearntRecord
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
_RECENT_S = 7 * 86400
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
    deferral: Deferral | None


class Account:
    """One run's calls on one account. They share a meter, a pacer and slots; each model has its own health."""

    def __init__(self, meter: Meter, transport: Transport, lease: Lease, concurrency: int | None) -> None:
        self.meter = meter
        self.slots = Slots(concurrency)
        self.health: dict[str, Health] = defaultdict(Health)
        per_minute = meter.state.settings["limits"].get(ALL_MODELS, {}).get("requests_per_minute")
        self.pacer = Pacer(meter.state.learnt, per_minute / 60 if per_minute else None)
        self.misconfigured: Deferral | None = None
        """The latest fault in the configuration that a reply has shown."""
        self._transport = transport
        self._lease = lease
        self._clock = lease.clock
        self._queue = asyncio.Lock()
        self._latency: dict[str, Latency] = {}

    def latency(self, model: str) -> Latency:
        if model not in self._latency:
            since = self._clock.wall() - _RECENT_S
            self._latency[model] = Latency(s for at, s in self.meter.state.latencies[model] if at > since)
        return self._latency[model]

    def refusal(self, model: str, after_s: float = 0.0) -> Deferral | None:
        """Why no call to this model may start in `after_s` from now, if none may."""
        if stopped := self.health[model].stopped:
            return Deferral(*stopped.args)
        return self._lease.refusal(after_s + self._lease.allowance_s(self.latency(model)))

    async def send(self, call: Call, intend: Callable[[Hold], Awaitable[None]] | None = None) -> CallResult:
        """Make the call, in one of `slots` that the caller has taken. Raises `Deferral` if it is not sent.

        `intend` runs once the call is reserved, and may stop it. The caller keeps its slot until it has offered
        the reply to the ledger, which is why a kill loses at most one reply for each slot.
        """
        request, health = call.request, self.health[call.request.model]
        ticket, hold = await self._take_turn(call)
        try:
            hold = await self._get_ready(call, ticket, hold, intend)
            sent_at, timeout_s = self._clock.monotonic(), min(call.endpoint.timeout, self._lease.usable_s)
            self.meter.sending(hold)
            reply = Reply(ReplyKind.TIMEOUT)  # As it stands if whoever waits for it gives up.
            try:
                reply = await self._transport.send(call.endpoint, request, timeout_s)
            finally:
                tokens = self.meter.charge(hold, request, reply)
                self.pacer.replied(ticket, self._clock.monotonic(), reply)
        finally:
            health.in_flight -= 1
        if reply.kind is ReplyKind.TIMEOUT and timeout_s < call.endpoint.timeout:
            return CallResult(
                reply, tokens, Deferral(Reason.LEASE_ENDING, "The lease ended before the reply came.")
            )
        return CallResult(reply, tokens, self._learn_from(call, reply, sent_at))

    async def _take_turn(self, call: Call) -> tuple[Ticket, Hold]:
        """Wait, behind the calls that came before, for the pace and for room under the limits."""
        model, health = call.request.model, self.health[call.request.model]
        tokens = call.request.likely_prompt_tokens + call.request.max_tokens
        async with self._queue:
            while delay := max(self.pacer.delay(now := self._clock.monotonic(), tokens), health.delay(now)):
                await self._pause(model, delay)
            hold = await self._hold(call)
            health.in_flight += 1
            return self.pacer.sent(self._clock.monotonic(), tokens), hold

    async def _hold(self, call: Call) -> Hold:
        model = call.request.model
        while True:
            self._raise_refusal(model)
            try:
                hold = await self.meter.hold(call.request, call.purpose, call.sweep)
            except Deferral as refusal:
                if refusal.reason is Reason.BUDGET:
                    self.health[model].stop(refusal)
                raise
            if isinstance(hold, Hold):
                return hold
            await self._pause(model, hold)

    async def _get_ready(
        self, call: Call, ticket: Ticket, first: Hold, intend: Callable[[Hold], Awaitable[None]] | None
    ) -> Hold:
        """Record the intent. That takes time, so the call's hold and its lease are then checked again."""
        hold: Hold | None = first
        try:
            if intend:
                await intend(first)
            for _ in range(_LATE_TRIES):
                if hold and self.meter.lapsed(hold):
                    self.meter.release(hold)
                    hold = None
                    hold = await self._hold(call)
            if self._lease.too_late(self.latency(call.request.model)):
                self._raise_refusal(call.request.model)
        except BaseException:
            self.pacer.withdrawn(ticket)
            if hold:
                self.meter.release(hold)
            raise
        assert hold is not None
        return hold

    def _learn_from(self, call: Call, reply: Reply, sent_at: float) -> Deferral | None:
        """Tell the slots, the model's health and its latency. Gives the deferral of a call with no result."""
        model = call.request.model
        if reply.kind is ReplyKind.TIMEOUT or reply.kind not in _REASONS:
            self.slots.call_took(reply.latency_s, call.endpoint.timeout)
        if reply.kind not in _REASONS:
            self.health[model].answered()
            latency = self.latency(model)
            (latency.small if call.purpose in ("preflight", "probe") else latency.real).append(
                reply.latency_s
            )
            return None
        now = self._clock.wall()
        not_before = None if reply.wait_s is None else now + reply.wait_s
        if reply.kind is ReplyKind.QUOTA:
            not_before = quota_returns(reply, call.endpoint, now)
        deferral = Deferral(
            _REASONS[reply.kind], f"{model} at {call.endpoint.url}: {reply.message}", not_before
        )
        if reply.kind is ReplyKind.MISCONFIGURED and not reply.adapted:
            self.misconfigured = deferral
        if not reply.adapted:
            self.health[model].failed(reply.kind, deferral, reply.wait_s, sent_at, self._clock.monotonic())
        return deferral

    async def _pause(self, model: str, seconds: float) -> None:
        """Sleep for a part of `seconds`, unless the call could not start after them anyway."""
        # A call in flight may use less than was expected, which shortens the wait.
        self._raise_refusal(model, 0.0 if self.health[model].in_flight else seconds)
        await self._lease.sleep(min(max(seconds, 0.001), _POLL_S))

    def _raise_refusal(self, model: str, after_s: float = 0.0) -> None:
        if refusal := self.refusal(model, after_s):
            if refusal.reason is Reason.LEASE_ENDING:
                self.health[model].stop(refusal)
            raise refusal

    async def settle(self) -> None:
        """Settle, and keep what was learnt for the next run."""
        learnt = LearntRecord(at=self._clock.wall(), detail=self.pacer.memory())
        await self.meter.settle(*([learnt] if learnt.detail != self.meter.state.learnt else []))
        await self.meter.log.checkpoint(at_least=_COMMITS_WORTH_A_CHECKPOINT)
