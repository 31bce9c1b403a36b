"""The store and transport that a drilled process is given. They replay, count, and kill the process."""

import asyncio
import contextlib
import json
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from twoclocks.calls.state import day_of
from twoclocks.drill.orders import KillPoint, Orders
from twoclocks.drill.replies import CleanReplies
from twoclocks.ledger.store import Store
from twoclocks.providers.config import Endpoint, Limits
from twoclocks.providers.exchange import Reply, ReplyKind, Request, Transport
from twoclocks.sweep.plan import Plan


class SeenCall(NamedTuple):
    """A call, noted outside the ledger as it leaves.

    It has a `key` if it asks for a unit's answer, a `call_key` if an app or a judge makes it, and else neither.
    """

    key: str | None
    endpoint: str | None
    day: str
    call_key: str | None = None


def seen_calls(file: Path) -> list[SeenCall]:
    return [SeenCall(*json.loads(line)) for line in file.read_text().splitlines()] if file.exists() else []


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

    def note(self, key: str | None, endpoint: str | None, call_key: str | None = None) -> None:
        with self.orders.calls_file.open("a") as file:
            file.write(json.dumps(SeenCall(key, endpoint, day_of(time.time(), "UTC"), call_key)) + "\n")

    @contextlib.contextmanager
    def call(self, key: str | None, endpoint: str | None, call_key: str | None = None) -> Iterator[None]:
        self._calls += 1
        kill = self.orders.kill
        point = kill.point if kill and kill.call == self._calls else None
        if point is KillPoint.BEFORE_CALL:
            die()
        self.note(key, endpoint, call_key)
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
        key, call_key = (request.key, None) if request.key in self._units else (None, request.key)
        with self._killer.call(key, endpoint.identity, call_key):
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
