"""The gateway's HTTP server. It listens on loopback, and a request's token says which unit it belongs to."""

import contextlib
import json
import os
import secrets
from collections.abc import Iterator
from typing import Any, Self

from aiohttp import web

from twoclocks.errors import Deferral
from twoclocks.gateway.requests import PATHS, app_request, without_usage_event
from twoclocks.gateway.route import Route
from twoclocks.gateway.unit import PastLimit, UnitCalls
from twoclocks.listener import listen, local_url
from twoclocks.providers.envelope import is_stream, mapping
from twoclocks.providers.exchange import Reply, Request
from twoclocks.text import excerpt
from twoclocks.variants.base import Access

MAX_REQUEST_BYTES = 32 * 2**20
_PREFIX = "twoclocks-"
_OWN_KEY = (
    "The app called the gateway with a key of its own, or with none. It must send the key that it finds in "
    "OPENAI_API_KEY or ANTHROPIC_API_KEY when it starts."
)
_KEPT_CLIENT = (
    "The function kept the client of an earlier case. Make a new one from client_settings() in each call."
)
_NAME_CHARS = 12
"""The start of a token names it in its base URL, so that a request with the wrong key can be traced to its unit."""


class Gateway:
    """One run's server. It never takes a connection from another machine, and gives out no key."""

    def __init__(self) -> None:
        self._units: dict[str, UnitCalls] = {}
        self._listener = listen("127.0.0.1", 0)
        self._url = local_url(self._listener)
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_route("*", "/{path:.*}", self._handle)
        # A handler is cancelled when its caller hangs up, which is how a reply comes to wait for a retry.
        self._runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1)

    async def start(self) -> Self:
        await self._runner.setup()
        await web.SockSite(self._runner, self._listener, backlog=2048).start()
        return self

    async def close(self) -> None:
        await self._runner.cleanup()

    def new_access(self, route: Route) -> Access:
        return access_to(self._url, route)

    @contextlib.contextmanager
    def admit(self, access: Access, calls: UnitCalls) -> Iterator[None]:
        self._units[access.token] = calls
        try:
            yield
        finally:
            del self._units[access.token]

    async def _handle(self, http: web.Request) -> web.Response:
        if not (calls := self._unit_of(http)):
            return _error(401, "The request bears no token of a unit that is running.")
        path = next((path for path in PATHS if http.path.rstrip("/").endswith(path)), None)
        endpoint = calls.route.endpoint_for(path)
        if http.method != "POST" or not path or not endpoint:
            named = excerpt(http.path.partition("/v1")[2] or http.path, 60)
            message = f"The gateway does not forward {http.method} {named}. It takes {', '.join(PATHS)}."
            if http.method == "POST":
                calls.misconfigured(message)
            calls.turned_away = message
            return _error(404, message)
        try:
            if (http.content_length or 0) > MAX_REQUEST_BYTES:
                return _too_large(calls)
            request = app_request(path, _body(await http.read()), http.headers, calls.route, endpoint)
        except web.HTTPRequestEntityTooLarge:
            return _too_large(calls)
        except (ValueError, RecursionError) as error:
            return _error(400, str(error))
        if request.body.get("background"):
            calls.misconfigured("The app's request uses `background`, whose reply the gateway would not see.")
        is_retry = http.headers.get("x-stainless-retry-count", "0") != "0"
        try:
            return _response(request, await calls.ask(endpoint, request, is_retry=is_retry))
        except Exception as why:
            known = isinstance(why, Deferral | PastLimit)
            return _error(400, f"twoclocks has ended this case: {why if known else 'its run has failed'}")

    def _unit_of(self, http: web.Request) -> UnitCalls | None:
        headers = http.headers
        keys = [headers.get("x-api-key"), headers.get("api-key"), headers.get("authorization", "")[7:]]
        if calls := next((self._units[key] for key in keys if key and key in self._units), None):
            return calls
        is_stale = any(key and key.startswith(_PREFIX) for key in keys)
        for token, calls in self._units.items():
            if is_stale and calls.in_our_process:
                calls.turned_away = _KEPT_CLIENT
            elif not is_stale and http.path.startswith(f"/{_name(token)}/"):
                calls.turned_away = _OWN_KEY
        return None


def access_to(url: str, route: Route) -> Access:
    """A new token, with the variables that point an app's SDKs at the gateway there."""
    token = _PREFIX + secrets.token_hex(24)
    base, environment = f"{url}/{_name(token)}", dict[str, str]()
    if route.openai:
        environment |= dict.fromkeys(["OPENAI_BASE_URL", "OPENAI_API_BASE"], f"{base}/v1")
        environment["OPENAI_API_KEY"] = token
    if route.anthropic:
        environment |= dict.fromkeys(["ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"], base)
        environment["ANTHROPIC_API_KEY"] = token
        if "ANTHROPIC_AUTH_TOKEN" in os.environ:
            environment["ANTHROPIC_AUTH_TOKEN"] = token
    if (direct := os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")) != "*":
        environment |= dict.fromkeys(["no_proxy", "NO_PROXY"], f"{direct},127.0.0.1".lstrip(","))
    return Access(token, environment)


def _name(token: str) -> str:
    return token.removeprefix(_PREFIX)[:_NAME_CHARS]


def _body(content: bytes) -> dict[str, Any]:
    if not isinstance(body := json.loads(content), dict):
        raise ValueError("The request's body is not a JSON object.")
    return body


def _response(request: Request, reply: Reply) -> web.Response:
    body, streamed = reply.body, is_stream(reply.body)
    wants_usage = mapping(request.body.get("stream_options")).get("include_usage")
    if streamed and request.path == "/chat/completions" and not wants_usage:
        body = without_usage_event(body)
    return web.Response(
        status=reply.status or 200,
        text=body,
        content_type="text/event-stream" if streamed else "application/json",
        headers={"x-should-retry": "false"},
    )


def _too_large(calls: UnitCalls) -> web.Response:
    calls.turned_away = f"The request is larger than the gateway's limit of {MAX_REQUEST_BYTES >> 20} MiB."
    return _error(413, calls.turned_away)


def _error(status: int, message: str) -> web.Response:
    """In a shape that both SDKs read, and do not retry."""
    error = {"type": "error", "error": {"type": "twoclocks_refusal", "message": message}}
    return web.json_response(error, status=status, headers={"x-should-retry": "false"})
