"""The one path of every model call: wait for a turn, reserve, send once, settle."""

import asyncio
import contextlib
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass

from twoclocks.calls.book import ALL_MODELS, Refused
from twoclocks.calls.health import Health
from twoclocks.calls.latency import Latency
from twoclocks.calls.meter import Charge, Meter
from twoclocks.calls.pacer import Pacer, Ticket
from twoclocks.calls.slots import Slots
from twoclocks.clock import Lease
from twoclocks.errors import Deferral, Reason
from twoclocks.ledger.parquet import Row
from twoclocks.providers.config import Endpoint
from twoclocks.providers.exchange import Kind, Reply, Request, Transport
from twoclocks.providers.waits import quota_returns

_REASONS = {
    Kind.THROTTLED: Reason.THROTTLED,
    Kind.QUOTA: Reason.QUOTA,
    Kind.MISCONFIGURED: Reason.MISCONFIGURED,
    Kind.SERVER_ERROR: Reason.SERVER_ERROR,
    Kind.TIMEOUT: Reason.TIMEOUT,
}
_POLL_S = 0.25
_REBOOKINGS = 3
"""A store that is always slow makes every call late, and must not keep them all from going."""
_RECENT_S = 7 * 86400


@dataclass(frozen=True, slots=True)
class Call:
    """A call that was sent. `tokens` is what it was charged. If it gave no result, `deferral` says why."""

    reply: Reply
    tokens: int
    deferral: Deferral | None


class Line:
    """One endpoint and key. They share a meter, a pacer and slots; each model has its own health."""

    def __init__(self, meter: Meter, transport: Transport, lease: Lease, concurrency: int | None) -> None:
        self.meter = meter
        self.slots = Slots(concurrency)
        self.health: dict[str, Health] = defaultdict(Health)
        per_minute = meter.limit("requests_per_minute", ALL_MODELS)
        self.pacer = Pacer(meter.book.learnt, per_minute / 60 if per_minute else None)
        self._transport = transport
        self._lease = lease
        self._clock = lease.clock
        self._turn = asyncio.Lock()
        self._next_up = Slots(self.slots.most)
        self._ahead: dict[str, Row] = {}
        self._latency: dict[str, Latency] = {}

    def latency(self, model: str) -> Latency:
        if model not in self._latency:
            since = self._clock.wall() - _RECENT_S
            self._latency[model] = Latency(s for at, s in self.meter.book.latencies[model] if at > since)
        return self._latency[model]

    def refusal(self, model: str, after_s: float = 0.0) -> Deferral | None:
        """Why no call to this model may start in `after_s` from now, if none may."""
        if stopped := self.health[model].stopped:
            return Deferral(*stopped.args)
        return self._lease.refusal(after_s + self._lease.allowance_s(self.latency(model)))

    @contextlib.asynccontextmanager
    async def slot(self, request: Request, charge: Charge) -> AsyncIterator[None]:
        """A slot for this call. Those next in line reserve as they wait, which saves each a commit's delay.

        Not under a declared limit, where that would keep room from calls that are ready to go.
        """
        try:
            async with self._next_up:
                if not (self.meter.book.limited or self.refusal(request.model)):
                    self._ahead[charge.attempt_id] = await self._reserve(request, charge)
                await self.slots.take()
            try:
                yield
            finally:
                self.slots.give_back()
        finally:
            if self._ahead.pop(charge.attempt_id, None):
                self.meter.release(charge.attempt_id)

    async def _release_early(self) -> None:
        """Returns once they have landed, so that their room counts for the next reservation."""
        while self._ahead:
            self.meter.release(self._ahead.popitem()[0])
        await self.meter.log.submit([])

    async def call(
        self,
        endpoint: Endpoint,
        request: Request,
        charge: Charge,
        before_send: Callable[[], Awaitable[None]] | None = None,
    ) -> Call:
        """Raises `Deferral` if the call is not sent. `before_send` runs once its tokens are reserved."""
        health = self.health[request.model]
        ticket, reservation = await self._take_turn(request, charge)
        try:
            try:
                # An early reservation stands only if no other run has declared a limit since.
                caught_up = self.meter.log.submit([]) if charge.attempt_id in self._ahead else None
                if not caught_up:
                    reservation = reservation or await self._reserve(request, charge)
                self._raise_refusal(request.model)
                if before_send:
                    await before_send()
                if caught_up:
                    await caught_up
                    if self.meter.book.limited:
                        await self._release_early()
                    reservation = self._ahead.pop(charge.attempt_id, None)
                reservation = reservation or await self._reserve(request, charge)
                for _ in range(_REBOOKINGS):
                    if not self.meter.lapsed(reservation):
                        break
                    self.meter.release(charge.attempt_id)
                    reservation = None
                    reservation = await self._reserve(request, charge)
                if self._lease.too_late(self.latency(request.model)):
                    self._raise_refusal(request.model)
                timeout_s = min(endpoint.timeout, self._lease.usable_s)
            except Exception:
                self.pacer.withdrawn(ticket)
                if reservation:
                    self.meter.release(charge.attempt_id)
                raise
            sent_at = self._clock.monotonic()
            reply = await self._transport.send(endpoint, request, timeout_s)
        finally:
            health.in_flight -= 1
        now = self._clock.monotonic()
        tokens = self.meter.settle(reservation, reply)
        self.pacer.replied(ticket, now, reply)
        if reply.kind is Kind.TIMEOUT and timeout_s < endpoint.timeout:
            return Call(
                reply, tokens, Deferral(Reason.LEASE_ENDING, "The lease ended before the reply came.")
            )
        if reply.kind is Kind.TIMEOUT or reply.kind not in _REASONS:
            self.slots.call_took(reply.latency_s, endpoint.timeout)
        if reply.kind in _REASONS:
            deferral = self._deferral(endpoint, request, reply)
            health.failed(reply.kind, deferral, reply.wait_s, sent_at, now)
            return Call(reply, tokens, deferral)
        health.answered()
        latency = self.latency(request.model)
        (latency.small if charge.purpose in ("preflight", "probe") else latency.real).append(reply.latency_s)
        return Call(reply, tokens, None)

    def _deferral(self, endpoint: Endpoint, request: Request, reply: Reply) -> Deferral:
        now = self._clock.wall()
        not_before = None if reply.wait_s is None else now + reply.wait_s
        if reply.kind is Kind.QUOTA:
            not_before = quota_returns(reply, endpoint, now)
        return Deferral(
            _REASONS[reply.kind], f"{request.model} at {endpoint.url}: {reply.message}", not_before
        )

    async def _take_turn(self, request: Request, charge: Charge) -> tuple[Ticket, Row | None]:
        """Under a declared rate the reservation books the time to send, so it is made in turn.

        Otherwise it is left to the caller, so that many reservations share a commit.
        """
        model, health, reservation = request.model, self.health[request.model], None
        tokens = request.prompt_tokens[0] + request.max_tokens
        async with self._turn:
            while delay := max(self.pacer.delay(now := self._clock.monotonic(), tokens), health.delay(now)):
                await self._pause(model, delay)
            self._raise_refusal(model)
            if self.meter.limit("requests_per_minute", model) or self.meter.limit("tokens_per_minute", model):
                if self._ahead:
                    await self._release_early()
                reservation = await self._reserve(request, charge)
            health.in_flight += 1
            return self.pacer.sent(self._clock.monotonic(), tokens), reservation

    async def _reserve(self, request: Request, charge: Charge) -> Row:
        """Gives the reservation once its time to send has come."""
        while True:
            asked = self._clock.monotonic()
            if not isinstance(result := await self.meter.reserve(request, charge), Refused):
                break
            if result.why == "wait":
                await self._pause(request.model, result.until - self._clock.wall() if result.until else 0.02)
                continue
            deferral = self.meter.deferral(result, request)
            if result.why == "spent":
                self.health[request.model].stop(deferral)
            raise deferral
        due = asked + (result["send_at"] or 0) - result["at"]  # The wall clock may have been set since.
        try:
            while (delay := due - self._clock.monotonic()) > 0.001:
                await self._pause(request.model, delay)
        except Deferral:
            self.meter.release(charge.attempt_id)
            raise
        return result

    async def _pause(self, model: str, seconds: float) -> None:
        """Sleep for a part of `seconds`, unless the call could not start after them anyway."""
        self._raise_refusal(model, seconds)
        await self._lease.sleep(min(max(seconds, 0.001), _POLL_S))

    def _raise_refusal(self, model: str, after_s: float = 0.0) -> None:
        if refusal := self.refusal(model, after_s):
            if refusal.reason is Reason.LEASE_ENDING:
                self.health[model].stop(refusal)
            raise refusal

    async def close(self) -> None:
        """Keep what was learnt for the next run, and wait for the last settlements."""
        if (memory := self.pacer.memory()) != self.meter.book.learnt:
            self.meter.log.submit(
                [{"kind": "learnt", "at": self._clock.wall(), "detail": json.dumps(memory)}]
            )
        await self.meter.log.flush()
