"""The view's routes. Only GET is answered, and nothing is written to the ledger."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from twoclocks.errors import BadInput, NoSuchSweep, StoreUnavailable, TwoclocksError
from twoclocks.ledger.store import Store
from twoclocks.text import printable
from twoclocks.view.guards import behind_secret, local_only
from twoclocks.view.pages import Page, Pages
from twoclocks.view.search import Wanted

UNDER_UP = "/view"
_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}
_STATUSES = {NoSuchSweep: 404, BadInput: 400, StoreUnavailable: 503, TwoclocksError: 500}
Answer = Callable[[Request], Page | dict[str, Any]]


def local_view(store: Store) -> ASGIApp:
    """For `twoclocks view`, on loopback."""
    return local_only(_router(Pages(store, ""), ""))


def with_view(plane: ASGIApp, store: Store, secret: str) -> ASGIApp:
    """`up`'s app with the view under /view, where a request without the secret gets 401 and the login page."""
    pages = Pages(store, UNDER_UP)
    view = behind_secret(_router(pages, UNDER_UP), secret, _html(pages.login(), 401))

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        is_ours = scope["type"] == "http" and f"{scope['path']}/".startswith(f"{UNDER_UP}/")
        await (view if is_ours else plane)(scope, receive, send)

    return app


def _router(pages: Pages, root: str) -> Router:
    def sweeps(request: Request) -> list[str]:
        """The sweep that the path names, or else the two to compare."""
        if "name" in request.path_params:
            return [request.path_params["name"]]
        return [request.query_params.get(side, "") for side in ("baseline", "candidate")]

    def nothing(request: Request) -> Page:
        raise NoSuchSweep("There is no page at this address.")

    answers: dict[str, Answer] = {
        "/": lambda request: pages.sweeps(),
        "/trend": lambda request: pages.trend(request.query_params.get("pattern", "").split()),
        "/spend": lambda request: pages.spend(),
        "/probes": lambda request: pages.probes(),
    }
    for report in ("/sweeps/{name}", "/compare"):
        answers |= {
            report: lambda request: pages.report(sweeps(request)),
            f"{report}/cases": lambda request: pages.reading(sweeps(request)).value.page(_wanted(request)),
            f"{report}/case": lambda request: pages.reading(sweeps(request)).value.whole(
                request.query_params.get("case", "")
            ),
        }
    answers["/{rest:path}"] = nothing
    # Requests wait here, not in threads, which `up` needs for the ledger's writers.
    turn = asyncio.Lock()

    def endpoint(answer: Answer) -> Callable[[Request], Awaitable[Response]]:
        async def respond(request: Request) -> Response:
            async with turn:
                if await request.is_disconnected():  # As when a search has been typed further.
                    return Response(status_code=204)
                return await run_in_threadpool(_response, pages, answer, request)

        return respond

    routes = [Route(root + path, endpoint(answer)) for path, answer in answers.items()]
    routes += [Route(root, RedirectResponse(f"{root}/"))] if root else []
    return Router(routes, redirect_slashes=False)


def _wanted(request: Request) -> Wanted:
    given = request.query_params
    page = given.get("page", "")
    return Wanted(
        words=tuple(word.lower() for word in given.getlist("word")),
        show=given.get("show", ""),
        variant=given.get("variant", ""),
        tag=given.get("tag", ""),
        page=int(page[:12]) if page.isdecimal() else 1,
        case=given.get("case", ""),
    )


def _response(pages: Pages, answer: Answer, request: Request) -> Response:
    try:
        found = answer(request)
        if not isinstance(found, Page):
            return _json(found)
        if found.version and request.headers.get("if-none-match") == f'"{found.version}"':
            return Response(status_code=304, headers=_HEADERS)
        return _html(found)
    except TwoclocksError as error:
        status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
        if request.headers.get("accept") == "application/json":
            return _json({"error": printable(str(error))}, status)
        return _html(
            pages.problem(str(error), awaited=status == 404 and "name" in request.path_params), status
        )


def _json(value: dict[str, Any], status: int = 200) -> Response:
    return Response(json.dumps(value), status, _HEADERS, "application/json")


def _html(page: Page, status: int = 200) -> Response:
    return Response("".join(page.draw()).encode("utf-8", "backslashreplace"), status, _HEADERS, "text/html")
