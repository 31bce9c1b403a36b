"""The routes that `twoclocks up` has for workers alone, in place of blocks, keys and the spend's logs."""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Any, TypeVar
from uuid import UUID

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from twoclocks.blocks.ledger import LedgerBlock
from twoclocks.calls import messages
from twoclocks.control.taken import TakenRuns
from twoclocks.control.worker_api import holder_of, own_run
from twoclocks.gateway.relay import Relay, has_key
from twoclocks.ledger.service import OURS
from twoclocks.sweep.run import SUPERSEDED
from twoclocks.tasks.lost import end_dead_runs, our_runs

_KEEP_ALIVE_S = 15.0
"""A tunnel hangs up on a silent request sooner than a model may answer."""

M = TypeVar("M", bound=BaseModel)


class WorkerService:
    """All but `ledger` are about one run that the token has taken."""

    def __init__(self, runs: TakenRuns) -> None:
        self._runs = runs

    def routes(self) -> list[Route]:
        of_a_run = {
            "start": self._start,
            "endpoint": self._endpoint,
            "superseded": self._superseded,
            "account": self._account,
            "hold": self._hold,
            "send": self._send,
            "report": self._report,
            "settle": self._settle,
        }
        return [
            Route("/worker/ledger", self._ledger, methods=["POST"]),
            *(
                Route(f"/worker/runs/{{id:uuid}}/{n}", handler, methods=["POST"])
                for n, handler in of_a_run.items()
            ),
        ]

    async def _ledger(self, request: Request) -> Response:
        """The ledger block, without its keys."""
        block = await LedgerBlock.saved()
        return _answer(
            block and block.model_dump(include={"address", "served", "ledger_id", "endpoint", "region"})
        )

    async def _start(self, request: Request) -> Response:
        """Says what is wrong with the run's parameters, if anything."""
        await self._runs.grant(await own_run(self._runs, request))
        return _answer(None)

    async def _endpoint(self, request: Request) -> Response:
        grant = await self._runs.grant(await own_run(self._runs, request))
        endpoint = grant.resolved((await _read(request, messages.AboutAccount)).endpoint)
        return _answer({"endpoint": messages.as_json(endpoint), "has_key": has_key(endpoint)})

    async def _superseded(self, request: Request) -> Response:
        """Ends earlier runs of the same sweep, or earlier processes of a drill."""
        taken, ids = await own_run(self._runs, request), [UUID(one) for one in await request.json()]
        plan, client = (await self._runs.grant(taken)).plan, self._runs.client
        ended = [
            run.id
            for run in (await our_runs(client, id={"any_": ids}) if ids else ())
            if (plan and run.name == plan.name)
            or (not run.deployment_id and self._runs.holds(holder_of(request), run.id))
        ]
        if ended and not taken.refusal:
            await end_dead_runs(client, ended, SUPERSEDED)
        return _answer(None)

    async def _relay(self, request: Request) -> Relay:
        return await self._runs.relay(await own_run(self._runs, request))

    async def _account(self, request: Request) -> Response:
        relay = await self._relay(request)
        return _answer({"has_key": await relay.account(await _read(request, messages.AboutAccount))})

    async def _hold(self, request: Request) -> Response:
        taken = await own_run(self._runs, request)
        if why := taken.refusal:
            return _answer(messages.HoldAnswer(refusal=(why.reason, why.message, None)))
        relay = await self._runs.relay(taken)
        return _answer(await relay.hold(await _read(request, messages.AskForHold)))

    async def _send(self, request: Request) -> Response:
        taken, asked = await own_run(self._runs, request), await _read(request, messages.Send)
        relay = await self._runs.relay(taken)
        if why := taken.refusal:
            return _answer(relay.not_sent(asked.hold, why.message))
        sending = relay.send(asked)

        async def body() -> AsyncIterator[str]:
            while not (await asyncio.wait([sending], timeout=_KEEP_ALIVE_S))[0]:
                yield " "
            yield _text(sending.result())

        return StreamingResponse(body(), headers=OURS, media_type="application/json")

    async def _report(self, request: Request) -> Response:
        relay = await self._relay(request)
        return _answer(await relay.report(await _read(request, messages.Report)))

    async def _settle(self, request: Request) -> Response:
        relay = await self._relay(request)
        await relay.settle(await _read(request, messages.Settle))
        return _answer(None)


async def _read(request: Request, kind: type[M]) -> M:
    return kind.model_validate(await request.json())


def _text(value: Any) -> str:
    return json.dumps(messages.as_json(value) if isinstance(value, BaseModel) else value)


def _answer(value: Any) -> Response:
    return Response(_text(value), headers=OURS, media_type="application/json")
