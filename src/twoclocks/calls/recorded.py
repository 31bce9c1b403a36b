"""Recorded calls: a program that is run again gets the replies that it was given before, and pays for the rest."""

import os
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from twoclocks.calls.account import Call
from twoclocks.calls.caller import Caller
from twoclocks.calls.replies import recorded_reply, reply_columns
from twoclocks.calls.reservation import Hold
from twoclocks.errors import Deferral, Reason
from twoclocks.keys import digest
from twoclocks.ledger.calls import LAYOUT, CallRecord, ReplyRecord
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.log import Log, LogState
from twoclocks.ledger.records import Record
from twoclocks.providers.config import Endpoint
from twoclocks.providers.exchange import Exchange, Reply, Request


@dataclass
class RecordedCalls:
    """The calls of one run of one program: an app, a judge, a triage or a patch.

    A call is known by `program`, by its endpoint and request, and by how many replies to that same request the
    program has had. `recall` finds a reply by that key. In a sweep, `unit` holds the columns that name the unit.
    """

    caller: Caller
    log: Log[Any]
    purpose: str
    program: list[Any]
    recall: Callable[[str], Awaitable[ReplyRecord | None]]
    sweep: str | None = None
    unit: Mapping[str, Any] = field(default_factory=dict)

    replies: list[ReplyRecord] = field(default_factory=list, init=False)
    """What came of each call, whether it was sent now or before."""
    exchanges: list[Exchange] = field(default_factory=list, init=False)
    """The calls that gave the program a reply."""
    replayed: bool = field(default=False, init=False)
    """Whether the latest reply came from the ledger."""
    _asked: Counter[str] = field(default_factory=Counter, init=False)

    def fingerprint(self, endpoint: Endpoint, request: Request) -> str:
        """The same for every call of this program that asks the same."""
        headers = [request.headers] if request.headers else []
        return digest(self.program, endpoint.identity, request.path, request.body, *headers)

    def next_key(self, fingerprint: str) -> str:
        self._asked[fingerprint] += 1
        return digest("call", fingerprint, self._asked[fingerprint] - 1)

    async def ask(self, endpoint: Endpoint, request: Request) -> Reply:
        """An answer, a truncated answer or a rejection. Raises `Deferral` if there is none yet."""
        key = self.next_key(fingerprint := self.fingerprint(endpoint, request))
        recorded = await self.recall(key)
        self.replayed = recorded is not None
        if recorded:
            self.replies.append(recorded)
        try:
            reply = recorded_reply(recorded) if recorded else await self.buy(key, endpoint, request)
        except BaseException:
            self._asked[fingerprint] -= 1
            raise
        self.exchanges.append(Exchange(endpoint, request, reply))
        return reply

    async def buy(
        self,
        key: str,
        endpoint: Endpoint,
        request: Request,
        sending: Callable[[], None] = lambda: None,
        **more: Any,
    ) -> Reply:
        """Send the call, and commit its reply with `more` columns. Once `sending` is told, it must go on."""
        call = Call(endpoint, replace(request, key=key), self.purpose, self.sweep)
        clock, account = self.caller.lease.clock, await self.caller.account(call.endpoint)
        about = {"run": self.caller.run, "call_key": call.request.key, "attempt_id": os.urandom(12).hex()}
        columns: dict[str, Any] = {**about, "purpose": call.purpose, "model": call.request.model, **self.unit}

        async def intend(hold: Hold) -> None:
            sending()
            record = CallRecord(at=clock.wall(), **hold.columns(), **columns)
            if refusal := await self.log.append(record):
                raise Deferral(Reason.INTERRUPTED, f"The call was not sent: {refusal}.")

        async with account.model(call.request.model).slots:
            result = await account.send(call, intend)
            self.replies.append(
                reply := ReplyRecord(at=clock.wall(), **reply_columns(result), **columns, **more)
            )
            committed = self.log.submit([reply])
        await committed
        if not self.sweep:
            await account.meter.settle()
        if result.reply.adapted:
            return await self.buy(key, endpoint, request, sending, **more)
        if result.deferral:
            raise result.deferral
        return result.reply


class _Replies(LogState):
    """The answers in a log that holds only calls, by their keys."""

    def __init__(self) -> None:
        self._by_key: dict[str, ReplyRecord] = {}

    def apply(self, records: Iterable[Record]) -> None:
        self._by_key |= {
            r.call_key: r for r in records if isinstance(r, ReplyRecord) and r.output is not None
        }

    async def recall(self, call_key: str) -> ReplyRecord | None:
        return self._by_key.get(call_key)


async def calls_in(folder: str, caller: Caller, purpose: str, *program: Any) -> RecordedCalls:
    """Recorded calls with a log of their own, for a program that is not part of a sweep."""
    log = await Log(LogFiles(caller.store, folder, LAYOUT), _Replies(), caller.lease.clock).open()
    return RecordedCalls(caller, log, purpose, list(program), log.state.recall)
