"""The ledger over HTTP: get, create if absent, and list. Nothing can be changed or deleted."""

import hmac
import re
from collections.abc import Awaitable, Callable

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from twoclocks.errors import LedgerError, LedgerUnwritable, StoreUnavailable
from twoclocks.ledger.http import basic_header
from twoclocks.ledger.store import Store

MAX_FILE_BYTES = 1 << 30
_PATH = re.compile(r"\w[\w.-]{0,199}(/\w[\w.-]{0,199}){0,7}")
OURS = {"twoclocks-ledger": "1", "cache-control": "no-store", "x-content-type-options": "nosniff"}


class RequireSecret:
    """Prefect's own check covers only its API."""

    def __init__(self, app: ASGIApp, secret: str) -> None:
        self._app = app
        self._expected = basic_header(secret).encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = dict(scope.get("headers", ())).get(b"authorization", b"")
        allowed = scope["type"] == "lifespan" or hmac.compare_digest(given, self._expected)
        await (self._app if allowed else PlainTextResponse("The secret is missing or wrong.", 401))(
            scope, receive, send
        )


def ledger_app(store: Store, secret: str) -> ASGIApp:
    async def whole(request: Request) -> Store:
        return store

    handlers = {LedgerError: ledger_failure, ClientDisconnect: ledger_failure}
    return RequireSecret(Starlette(routes=ledger_routes(whole), exception_handlers=handlers), secret)


def ledger_routes(store_of: Callable[[Request], Awaitable[Store]]) -> list[Route]:
    """`store_of` gives the ledger as a request's sender may see it."""

    async def get(request: Request) -> Response:
        store = await store_of(request)
        data = await run_in_threadpool(store.get, _path(request))
        return Response(data, 404 if data is None else 200, OURS, "application/octet-stream")

    async def create(request: Request) -> Response:
        path, size = _path(request), request.headers.get("content-length", "")
        if not size.isdecimal() or int(size) > MAX_FILE_BYTES:
            raise HTTPException(
                413, f"A ledger file states its length, at most {MAX_FILE_BYTES:,} bytes.", OURS
            )
        store = await store_of(request)
        created = await run_in_threadpool(store.create, path, await request.body())
        return Response(status_code=201 if created else 412, headers=OURS)

    async def list_folder(request: Request) -> Response:
        store = await store_of(request)
        return JSONResponse(await run_in_threadpool(store.list, _path(request)), headers=OURS)

    return [
        Route("/files/{path:path}", get),
        Route("/files/{path:path}", create, methods=["PUT"]),
        Route("/folders/{path:path}", list_folder),
    ]


def _path(request: Request) -> str:
    path: str = request.path_params["path"]
    if not _PATH.fullmatch(path):
        raise HTTPException(400, "That is not a path inside the ledger.", OURS)
    return path


async def ledger_failure(request: Request, error: Exception) -> Response:
    if isinstance(error, StoreUnavailable):
        return PlainTextResponse(str(error), 503)
    return PlainTextResponse(str(error), 507 if isinstance(error, LedgerUnwritable) else 400, OURS)
