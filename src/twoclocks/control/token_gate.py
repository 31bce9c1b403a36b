"""Where a request with a worker's token goes. It reaches the routes that are listed here, and no other."""

import base64
import contextlib
import json
from typing import Any

import httpx
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from twoclocks.control import tokens
from twoclocks.control.taken import Holder, TakenRuns
from twoclocks.control.token_store import Forbidden, TokenStore
from twoclocks.control.worker_api import WorkerApi, holder_of, refused
from twoclocks.control.worker_service import WorkerService
from twoclocks.errors import BadInput, LedgerError
from twoclocks.ledger.http import basic_header, is_token
from twoclocks.ledger.service import OURS, ledger_failure, ledger_routes
from twoclocks.ledger.store import Store
from twoclocks.replay import FIXED_ROUTES

_EVENTS_IN = "/api/events/in"
_POLICY_VIOLATION = 1008
MAX_JSON_BYTES = 128 << 20
_CLOSED = PlainTextResponse("The control plane is starting or stopping.", 503)
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError)


def token_in(scope: Scope) -> str | None:
    """The token that a request logs in with, valid or not."""
    scheme, _, login = dict(scope.get("headers", ())).get(b"authorization", b"").partition(b" ")
    with contextlib.suppress(ValueError):
        if scheme == b"Basic" and is_token(token := base64.b64decode(login).decode()):
            return token
    return None


def _holder(token: str) -> Holder | None:
    return Holder(token.partition(":")[0], tokens.token_hash(token)) if tokens.is_valid(token) else None


class TokenGate:
    """Serves tokens once it is opened, which needs a client of the running server."""

    def __init__(self, prefect: ASGIApp, secret: str) -> None:
        self._prefect, self._secret = prefect, secret
        self._runs: TakenRuns | None = None
        self._app: ASGIApp = _CLOSED

    def open(self, runs: TakenRuns) -> None:
        async def store_of(request: Request) -> Store:
            return TokenStore(runs.store, await runs.grants(holder_of(request)))

        inside = httpx.AsyncClient(
            transport=httpx.ASGITransport(self._prefect, raise_app_exceptions=False),
            base_url="http://up",
            headers={"authorization": basic_header(self._secret)},
        )
        routes: list[BaseRoute] = [
            Mount("/ledger", routes=ledger_routes(store_of)),
            *WorkerService(runs).routes(),
            *WorkerApi(runs, inside).routes(),
            Mount("/replay/v1", routes=FIXED_ROUTES),
            Route("/{anything:path}", _Refuse()),
        ]
        failures = (HTTPException, BadInput, LedgerError, ClientDisconnect, *_MALFORMED)
        self._runs = runs
        self._app = Starlette(routes=routes, exception_handlers=dict.fromkeys(failures, _failure))

    def close(self) -> None:
        self._app = _CLOSED

    async def serve(self, token: str, scope: Scope, receive: Receive, send: Send) -> None:
        """One HTTP request."""
        headers = dict(scope["headers"])
        too_long = b"transfer-encoding" in headers or int(headers.get(b"content-length", 0)) > MAX_JSON_BYTES
        app = self._app
        if not (holder := _holder(token)):
            app = PlainTextResponse("The token is wrong, or was revoked.", 401)
        elif too_long and scope["method"] != "PUT":
            app = PlainTextResponse(
                f"A request states its length, at most {MAX_JSON_BYTES:,} bytes.", 413, OURS
            )
        await app({**scope, "holder": holder}, receive, send)

    def websocket(self, path: str, receive: Receive, send: Send) -> Receive:
        """A websocket's messages, of which the first is its login. A token may only send its own runs' events."""
        token: str | None = None
        logged_in = False

        async def hang_up() -> Message:
            await send({"type": "websocket.close", "code": _POLICY_VIOLATION})
            return {"type": "websocket.disconnect", "code": _POLICY_VIOLATION}

        async def filtered() -> Message:
            nonlocal token, logged_in
            while (message := await receive())["type"] == "websocket.receive":
                if not logged_in:
                    logged_in = True
                    if not is_token(given := str(_json_of(message).get("token"))):
                        break  # Prefect compares it with the secret.
                    if not (path == _EVENTS_IN and self._runs and _holder(token := given)):
                        return await hang_up()
                    return _text({"type": "auth", "token": self._secret})
                if token is None:
                    break
                if not (holder := _holder(token)):
                    return await hang_up()
                with contextlib.suppress(*_MALFORMED):
                    if self._is_own(holder, event := _json_of(message)):
                        return _text(event)
            return message

        return filtered

    def _is_own(self, holder: Holder, event: dict[str, Any]) -> bool:
        """Events start automations, so only a run's heartbeats and the states of its task runs are taken."""
        assert self._runs
        kind, _, subject = event["resource"]["prefect.resource.id"].rpartition(".")
        related = [one["prefect.resource.id"].rpartition(".") for one in event.get("related", ())]
        runs = [run for of, _, run in related if of == "prefect.flow-run"]
        if kind == "prefect.flow-run" and event["event"] == "prefect.flow-run.heartbeat":
            runs.append(subject)
        elif kind == "prefect.task-run" and event["event"].startswith("prefect.task-run."):
            task_run = event["payload"]["task_run"]
            runs += [task_run["flow_run_id"]] if "flow_run_id" in task_run else []
            if task_run.get("id", subject) != subject:
                return False
            event["payload"]["validated_state"].pop("data", None)
        else:
            return False
        return bool(runs) and all(self._runs.holds(holder, run) for run in runs)


class _Refuse:
    """Answers whatever no route has, by any method."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        raise refused("use this route")


def _text(said: dict[str, Any]) -> Message:
    return {"type": "websocket.receive", "text": json.dumps(said)}


def _json_of(message: Message) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(said := json.loads(message.get("text") or ""), dict):
            return said
    return {}


async def _failure(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return PlainTextResponse(error.detail, error.status_code, OURS)
    if isinstance(error, Forbidden | BadInput):
        return PlainTextResponse(str(error), 403 if isinstance(error, Forbidden) else 422, OURS)
    if isinstance(error, _MALFORMED):
        return PlainTextResponse("The request is malformed. Do worker and `up` have one version?", 400, OURS)
    return await ledger_failure(request, error)
