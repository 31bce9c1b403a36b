"""What stands between a drilled process and the world: it records, replays, counts, and kills the process."""

import asyncio
import json
import os
import signal
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple

from twoclocks.calls.book import day_of
from twoclocks.drill.legs import Leg, Point
from twoclocks.drill.tape import Tape
from twoclocks.ledger.store import Store
from twoclocks.providers.config import Endpoint, Limits
from twoclocks.providers.exchange import Kind, Reply, Request, Transport
from twoclocks.sweep.plan import Plan, Unit
from twoclocks.sweep.targets import FunctionTarget, ModelTarget
from twoclocks.usercode import UserCode, on_callers_loop

UNIT: ContextVar[Unit | None] = ContextVar("unit", default=None)
"""The unit that is being settled. A preflight has none."""


class Seen(NamedTuple):
    """A call, noted outside the ledger as it leaves. `key` is None unless it asks for a unit's answer."""

    key: str | None
    endpoint: str | None
    day: str


def die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def offline(endpoint: Endpoint, cap: int | None) -> Endpoint:
    """The same identity, so the same keys, with no API key and none of its own limits."""
    limits = Limits(requests_per_day=cap or "unlimited")
    keyless = dict.fromkeys(["api_key", "api_key_env", "block"])
    return endpoint.model_copy(update={**keyless, "limits": limits, "model_limits": {}, "reset_zone": "UTC"})


class SharedSpend:
    """A scratch ledger whose spend logs are those of the real one, so that the real caps hold."""

    def __init__(self, scratch: Store, real: Store) -> None:
        self.address = scratch.address
        self._scratch, self._real = scratch, real

    def _of(self, path: str) -> Store:
        return self._real if path.partition("/")[0] == "spend" else self._scratch

    def get(self, path: str) -> bytes | None:
        return self._of(path).get(path)

    def create(self, path: str, data: bytes) -> bool:
        return self._of(path).create(path, data)

    def list(self, folder: str) -> dict[str, int]:
        return self._of(folder).list(folder)


class Rig:
    """A `Transport` in front of `client`. It also takes the place of the plan's functions."""

    client: Transport

    def __init__(self, leg: Leg, plan: Plan) -> None:
        self._leg, self._plan, self._tape = leg, plan, Tape(leg.work)
        self._calls = 0
        for name, target in plan.targets.items():
            if isinstance(target, FunctionTarget):
                plan.targets[name] = self._rigged(target)

    async def send(self, endpoint: Endpoint, request: Request, timeout_s: float) -> Reply:
        leg, unit, began = self._leg, UNIT.get(), time.monotonic()
        if unit is None:
            self._note(None, endpoint.identity)
            real = leg.real_ledger
            return await self.client.send(endpoint, request, timeout_s) if real else Reply(Kind.ANSWER)

        async def ask() -> Reply:
            await asyncio.sleep(min(leg.delay_s, timeout_s))
            if leg.delay_s >= timeout_s:
                return Reply(Kind.TIMEOUT, message="No time was left for the call.", may_have_run=False)
            if leg.real_ledger:
                return await self.client.send(endpoint, request, timeout_s - leg.delay_s)
            return self._tape.get(unit.key, request)

        target = self._plan.targets[unit.variant]
        own = isinstance(target, ModelTarget) and request == target.request(unit.case)  # Else the judge's.
        reply: Reply = await self._call(ask, unit.key if own else None, endpoint.identity)
        if leg.recording:
            self._tape.put(unit.key, request, reply)
        reply.latency_s = time.monotonic() - began
        return reply

    def _rigged(self, target: FunctionTarget) -> FunctionTarget:
        """A function may change the world, so it runs again only if it says that it can, in a live drill."""
        leg = self._leg
        real = leg.recording or (leg.real_ledger and not target.holds and not target.compensate)

        @on_callers_loop
        async def function(argument: dict[str, Any]) -> Any:
            unit = UNIT.get()
            assert unit is not None

            async def apply() -> Any:
                await asyncio.sleep(leg.delay_s)
                if real:
                    return await target.function.call(argument)
                if (reply := self._tape.get(unit.key, None)).kind is not Kind.ANSWER:
                    raise RuntimeError(reply.message)
                return reply.text

            return await self._call(apply, unit.key, None)

        undo = target.compensate
        if undo and not leg.recording:
            undo = UserCode.model_validate(lambda argument: None)
        return replace(target, function=UserCode.model_validate(function), compensate=undo)

    async def _call(self, call: Callable[[], Awaitable[Any]], key: str | None, endpoint: str | None) -> Any:
        self._calls += 1
        kill = self._leg.kill
        point = kill.point if kill and kill.call == self._calls else None
        if point is Point.BEFORE_CALL:
            die()
        self._note(key, endpoint)
        try:
            return await call()
        finally:
            if point is Point.AFTER_REPLY:
                die()
            elif point:
                self._die_in_next_commit(point)

    def _note(self, key: str | None, endpoint: str | None) -> None:
        with self._leg.calls_file.open("a") as file:
            file.write(json.dumps(Seen(key, endpoint, day_of(time.time(), "UTC"))) + "\n")

    def _die_in_next_commit(self, point: Point) -> None:
        """A folder's commit is a draft that is then linked under its number."""
        link, log = os.link, str(self._leg.ledger / "sweeps" / self._leg.name)

        def fatal(draft: str, target: str, **options: Any) -> None:
            ours = os.path.dirname(target) == log
            if ours and point is Point.HALF_WRITTEN:
                os.truncate(draft, os.path.getsize(draft) // 2)
            else:
                link(draft, target, **options)
            if ours:
                die()

        os.link = fatal  # type: ignore[assignment]
