"""The store, transport and apps that a drilled process is given. They replay, count, and kill the process."""

import asyncio
import contextlib
import json
import os
import signal
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from twoclocks.calls.state import day_of
from twoclocks.cases.case import Case
from twoclocks.drill.orders import KillPoint, Orders
from twoclocks.drill.replies import CleanReplies
from twoclocks.ledger.store import Store
from twoclocks.ledger.sweeps import Error
from twoclocks.providers.config import Endpoint, Limits
from twoclocks.providers.exchange import Reply, ReplyKind, Request, Transport
from twoclocks.sweep.plan import Plan
from twoclocks.transcript import Transcript
from twoclocks.variants.base import App, AppCalls, NoAnswer


class SeenCall(NamedTuple):
    """A call, noted outside the ledger as it leaves. `key` is None unless it asks for a unit's answer."""

    key: str | None
    endpoint: str | None
    day: str


def die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def offline(endpoint: Endpoint, cap: int | None) -> Endpoint:
    """The endpoint with the same identity, so the same keys, but no API key and none of its own limits."""
    limits = Limits(requests_per_day=cap or "unlimited")
    keyless = dict.fromkeys(["api_key", "api_key_env", "block"])
    return endpoint.model_copy(update={**keyless, "limits": limits, "model_limits": {}, "reset_zone": "UTC"})


class Killer:
    """Counts and notes one process's calls, and kills it at the point that its orders name."""

    def __init__(self, orders: Orders) -> None:
        self.orders = orders
        self.in_next_commit: KillPoint | None = None
        self._calls = 0

    def note(self, key: str | None, endpoint: str | None) -> None:
        with self.orders.calls_file.open("a") as file:
            file.write(json.dumps(SeenCall(key, endpoint, day_of(time.time(), "UTC"))) + "\n")

    @contextlib.contextmanager
    def call(self, key: str | None, endpoint: str | None) -> Iterator[None]:
        self._calls += 1
        kill = self.orders.kill
        point = kill.point if kill and kill.call == self._calls else None
        if point is KillPoint.BEFORE_CALL:
            die()
        self.note(key, endpoint)
        try:
            yield
        finally:
            if point is KillPoint.AFTER_REPLY:
                die()
            self.in_next_commit = point or self.in_next_commit


class DrilledStore:
    """A scratch ledger. If calls are real, its spend logs are those of the `real` one, so that the real caps hold."""

    def __init__(self, killer: Killer, scratch: Store, real: Store | None) -> None:
        self.address = scratch.address
        self._killer, self._scratch, self._real = killer, scratch, real or scratch

    def _of(self, path: str) -> Store:
        return self._real if path.partition("/")[0] == "spend" else self._scratch

    def get(self, path: str) -> bytes | None:
        return self._of(path).get(path)

    def list(self, folder: str) -> dict[str, int]:
        return self._of(folder).list(folder)

    def create(self, path: str, data: bytes) -> bool:
        folder = path.rpartition("/")[0]
        point = self._killer.in_next_commit if folder == f"sweeps/{self._killer.orders.name}" else None
        if (
            point is KillPoint.HALF_WRITTEN
        ):  # A folder's commit is a draft, which is then linked under its number.
            Path(self.address, folder, ".draft-cut-short").write_bytes(data[: len(data) // 2])
            die()
        created = self._of(path).create(path, data)
        if point:
            die()
        return created


class DrilledTransport:
    """Makes real calls through `client` if the orders say so, and otherwise replays the clean run's."""

    def __init__(self, killer: Killer, client: Transport, plan: Plan) -> None:
        self._killer, self._client = killer, client
        self._units = {unit.key for unit in plan.units}
        self._replies = CleanReplies(killer.orders.work)

    async def send(self, endpoint: Endpoint, request: Request, timeout_s: float) -> Reply:
        orders, began = self._killer.orders, time.monotonic()
        if not request.key:  # A preflight.
            self._killer.note(None, endpoint.identity)
            return (
                await self._client.send(endpoint, request, timeout_s)
                if orders.real_ledger
                else Reply(ReplyKind.ANSWER)
            )
        with self._killer.call(request.key if request.key in self._units else None, endpoint.identity):
            await asyncio.sleep(min(orders.delay_s, timeout_s))
            if orders.delay_s >= timeout_s:
                reply = Reply(ReplyKind.TIMEOUT, message="No time was left for the call.", may_have_run=False)
            elif orders.real_ledger:
                reply = await self._client.send(endpoint, request, timeout_s - orders.delay_s)
            else:
                reply = self._replies.get(request.key)
        if orders.recording:
            self._replies.put(request.key, reply)
        reply.latency_s = time.monotonic() - began
        return reply


class DrilledApp(App):
    """An app may change the world, so it runs again only if it says that it can, and only in a live drill."""

    def __init__(self, killer: Killer, app: App, keys: dict[tuple[str, int], str]) -> None:
        self.timeout_s, self.on_lost = app.timeout_s, app.on_lost
        self._killer, self._orders, self._app, self._keys = killer, killer.orders, app, keys
        self._replies = CleanReplies(killer.orders.work)

    def asked(self, case: Case) -> Any:
        return self._app.asked(case)

    async def answer(self, case: Case, repeat: int, calls: AppCalls) -> Transcript:
        with self._killer.call(key := self._keys[case.id, repeat], None):
            await asyncio.sleep(self._orders.delay_s)
            if self._orders.recording or (self._orders.real_ledger and self.on_lost == "replay"):
                return await self._app.answer(case, repeat, calls)
            if (reply := self._replies.get(key)).kind is not ReplyKind.ANSWER:
                raise NoAnswer(Error.FUNCTION_ERROR, reply.message)
            return Transcript(reply.text)

    async def undo(self, case: Case) -> None:
        if self._orders.recording:
            await self._app.undo(case)


def with_drilled_apps(killer: Killer, plan: Plan) -> Plan:
    drilled = {
        name: DrilledApp(killer, app, {(u.case.id, u.repeat): u.key for u in plan.units if u.variant == name})
        for name, app in plan.variants.items()
        if isinstance(app, App)
    }
    return replace(plan, variants=plan.variants | drilled)
