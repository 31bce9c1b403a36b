"""The flow runs that workers have taken: whose each is, what it may do, and for how long."""

import asyncio
import contextlib
import json
import logging
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from uuid import UUID

from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.exceptions import ObjectNotFound

from twoclocks.clock import Clock
from twoclocks.control import tokens
from twoclocks.control.grants import Grant, grant_for
from twoclocks.errors import BadInput, Deferral, Reason
from twoclocks.gateway.relay import Relay
from twoclocks.home import home
from twoclocks.ledger.store import Store
from twoclocks.tasks.lost import end_dead_runs

AFTER_END_S = 600.0
"""How long a run that has ended may still commit the answers that were paid for."""
REVOKED = "Its worker's token was revoked."
_FRESH_S, _ROUND_S = 1.0, 1.0
_CALLING = (StateType.PENDING, StateType.RUNNING)


@dataclass(frozen=True)
class Holder:
    """A token, by its name and hash."""

    name: str
    hashed: str


@dataclass(eq=False)
class TakenRun:
    """A flow run and its worker's token. `run` is the latest that Prefect has shown of it, also once it is deleted."""

    id: UUID
    holder: Holder
    flow: str
    run: FlowRun | None = None
    read_at: float = 0.0
    deleted_at: float | None = None
    grant: Grant | None = None
    relay: Relay | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def state(self) -> StateType | None:
        return self.run.state_type if self.run and not self.deleted_at else None

    @property
    def refusal(self) -> Deferral | None:
        """Why it may start no call, if it may not."""
        if self.state in _CALLING:
            return None
        how = self.state.value.lower() if self.state else "deleted"
        return Deferral(Reason.INTERRUPTED, f"The control plane shows this run as {how}.")

    @property
    def over(self) -> bool:
        """Whether its token may no longer work on it. One that is queued again is any worker's to take."""
        return self.long_over or self.state is StateType.SCHEDULED

    @property
    def long_over(self) -> bool:
        """Whether its last logs and events have had their time too."""
        if self.deleted_at or not (self.run and self.run.state):
            return time.monotonic() - (self.deleted_at or 0) > AFTER_END_S
        state = self.run.state
        ended_s = (datetime.now(UTC) - state.timestamp).total_seconds()
        return (state.is_scheduled() or state.is_final()) and ended_s > AFTER_END_S


class TakenRuns:
    """Each is also a file in the home, so that a run outlives a restart of `up`."""

    def __init__(self, client: PrefectClient, store: Store) -> None:
        self.client, self.store = client, store
        self._folder = home() / "taken"
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._runs: dict[UUID, TakenRun] = {}
        self._closing: set[asyncio.Task[None]] = set()
        for file in self._folder.iterdir():
            with contextlib.suppress(ValueError):
                name, hashed, flow = json.loads(file.read_text())
                self._runs[UUID(file.name)] = TakenRun(UUID(file.name), Holder(name, hashed), flow)

    def _file(self, run: UUID) -> Path:
        return self._folder / str(run)

    def take(self, run: UUID, holder: Holder, flow: str) -> None:
        if earlier := self._runs.get(run):
            self._drop(earlier)
        self._file(run).write_text(json.dumps([holder.name, holder.hashed, flow]))
        self._runs[run] = TakenRun(run, holder, flow)

    def holds(self, holder: Holder, run: object) -> bool:
        """Whether the run of this id is the token's, as last seen."""
        try:
            taken = self._runs.get(UUID(str(run)))
        except ValueError:
            return False
        return bool(taken and taken.holder == holder)

    async def own(self, holder: Holder, run: UUID, *, fresh: bool = False) -> TakenRun | None:
        if not self.holds(holder, run):
            return None
        await self._read(taken := self._runs[run], 0.0 if fresh else _FRESH_S)
        return None if taken.over else taken

    async def all_of(self, holder: Holder) -> list[TakenRun]:
        """The token's runs. Those that have ended are not read again, since `tidy` does that."""
        own = [taken for taken in self._runs.values() if taken.holder == holder]
        for taken in own:
            if taken.run is None:
                await self._read(taken, _FRESH_S)
        return [taken for taken in own if not taken.over]

    async def _read(self, taken: TakenRun, older_than_s: float) -> None:
        if not taken.deleted_at and (taken.run is None or time.monotonic() - taken.read_at >= older_than_s):
            taken.read_at = time.monotonic()
            try:
                taken.run = await self.client.read_flow_run(taken.id)
            except ObjectNotFound:
                taken.deleted_at = time.monotonic()

    async def grant(self, taken: TakenRun) -> Grant:
        """Raises `BadInput` if what was submitted cannot be run."""
        async with taken.lock:
            if taken.grant is None:
                run = taken.run
                deployed = run is not None and run.deployment_id
                taken.grant = await grant_for(self.store, taken.flow, run) if run and deployed else Grant()
            return taken.grant

    async def grants(self, holder: Holder) -> list[Grant]:
        found = []
        for taken in await self.all_of(holder):
            if taken.grant or not (taken.run and taken.run.state and taken.run.state.is_failed()):
                with contextlib.suppress(BadInput):
                    found.append(await self.grant(taken))
        return found

    async def relay(self, taken: TakenRun) -> Relay:
        grant = await self.grant(taken)
        taken.relay = taken.relay or Relay(self.store, grant.calls, Clock())
        return taken.relay

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_ROUND_S)
            for taken in list(self._runs.values()):
                try:
                    await self._tidy(taken)
                except Exception as error:
                    logging.getLogger("prefect.twoclocks").warning("A worker's run was not tidied: %r", error)

    async def _tidy(self, taken: TakenRun) -> None:
        """End the run if its token is revoked, settle for it, and forget it once it is over."""
        await self._read(taken, 30 * _FRESH_S)
        revoked = not tokens.stands(taken.holder.name, taken.holder.hashed)
        if revoked:
            await end_dead_runs(self.client, [taken.id], REVOKED)
        if (revoked or taken.long_over) and self._runs.get(taken.id) is taken:
            self._drop(taken)
        elif taken.relay:
            await taken.relay.tidy()

    def _drop(self, taken: TakenRun) -> None:
        del self._runs[taken.id]
        self._file(taken.id).unlink(missing_ok=True)
        if taken.relay:
            self._closing.add(closing := asyncio.create_task(taken.relay.aclose()))
            closing.add_done_callback(self._closing.discard)

    async def aclose(self) -> None:
        """Settle for every run, once its calls have landed."""
        relays = [taken.relay.aclose() for taken in self._runs.values() if taken.relay]
        await asyncio.gather(*relays, *self._closing, return_exceptions=True)
