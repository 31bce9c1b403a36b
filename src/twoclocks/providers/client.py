"""The HTTP client: one request, one deadline, one `Reply`, whatever happens on the way."""

import asyncio
import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import aiohttp

from twoclocks.clock import Clock, format_duration
from twoclocks.errors import BadInput
from twoclocks.providers.classify import classify
from twoclocks.providers.config import Endpoint
from twoclocks.providers.exchange import Kind, Reply, Request
from twoclocks.providers.redact import redact
from twoclocks.providers.remedies import review, texts_sent, tie_breakers
from twoclocks.providers.route import Route

MAX_REPLY_BYTES = 16 * 2**20
CONNECT_TIMEOUT_S = 20.0

_HEADERS = {"content-type": "application/json", "accept-encoding": "identity", "user-agent": "twoclocks"}
_compact = json.JSONEncoder(separators=(",", ":")).encode
_CERTIFICATES = "For a private certificate authority, name its file in SSL_CERT_FILE."


class Client:
    """Use it on one event loop."""

    def __init__(self, clock: Clock | None = None) -> None:
        self._clock = clock or Clock()
        self._routes: dict[str, Route] = {}

    async def send(self, endpoint: Endpoint, request: Request, timeout_s: float) -> Reply:
        """Send once, never again, and return within `timeout_s`. A failure is a `Reply` too."""
        try:
            key = endpoint.key()
        except BadInput as error:
            return Reply(Kind.MISCONFIGURED, message=str(error), may_have_run=False, cause="key")
        if endpoint.api == "anthropic":
            headers = {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
        else:
            headers = {"authorization": f"Bearer {key}"} if key else {}
        url = endpoint.url + request.path
        reply = await self._exchange(
            url, request.body, headers, timeout_s, texts_sent(request), tie_breakers(request)
        )
        if key:
            redact(reply, key)
        review(reply, endpoint, request)
        return reply

    async def post(
        self, url: str, body: Mapping[str, Any], timeout_s: float, headers: Mapping[str, str]
    ) -> Reply:
        """Post to a full URL with these headers and no API key, timed and read exactly as `send` does."""
        headers = {name.lower(): value for name, value in headers.items()}
        reply = await self._exchange(url, body, headers, timeout_s, ())
        if login := headers.get("authorization", "").rpartition(" ")[2]:
            redact(reply, login)
        return reply

    async def aclose(self) -> None:
        while self._routes:
            await self._routes.popitem()[1].session.close()

    async def _exchange(
        self,
        url: str,
        body: Mapping[str, Any],
        headers: dict[str, str],
        timeout_s: float,
        sent: Iterable[str],
        ties: Sequence[bytes] = (),
    ) -> Reply:
        if timeout_s <= 0:
            return Reply(Kind.TIMEOUT, message="No time was left for the call.", may_have_run=False)
        try:
            route = self._routes.get(url) or self._routes.setdefault(url, Route(url))
        except BadInput as error:
            return Reply(Kind.MISCONFIGURED, message=str(error), may_have_run=False)
        # Connecting gives up before the deadline, so that a call that never left is known as one.
        connect_s = min(CONNECT_TIMEOUT_S, 0.8 * timeout_s)
        content = _compact(body).encode()
        started, status, first_byte_s = self._clock.monotonic(), None, None
        outcome: Reply | None = None
        try:
            async with asyncio.timeout(timeout_s):
                async with await route.post(content, _HEADERS | headers, connect_s) as response:
                    status, first_byte_s = response.status, self._clock.monotonic() - started
                    received = await _read(response)
        except Exception as error:  # aiohttp, zlib and the OS each have their own ways to fail.
            outcome = _failure(error, route.host, timeout_s)
        latency_s = self._clock.monotonic() - started
        reply = outcome or classify(
            response.status, _headers(response), received, self._clock.wall(), sent, ties
        )
        reply.status, reply.first_byte_s, reply.latency_s = status, first_byte_s, latency_s
        return reply


def _headers(response: aiohttp.ClientResponse) -> dict[str, str]:
    """A header that comes twice is one list, unless it only repeats itself."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in response.raw_headers:
        name, value = raw_name.decode("latin-1").lower(), raw_value.decode(errors="replace")
        headers[name] = f"{headers[name]}, {value}" if headers.get(name, value) != value else value
    return headers


async def _read(response: aiohttp.ClientResponse) -> bytes:
    """zlib is asked directly, so that the size is checked before a chunk is inflated whole."""
    packed = response.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate")
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32) if packed else None
    body = bytearray()
    while chunk := await response.content.readany():
        body += inflater.decompress(chunk, MAX_REPLY_BYTES + 1 - len(body)) if inflater else chunk
        if max(len(body), response.content.total_bytes) > MAX_REPLY_BYTES:
            raise ValueError(f"the reply is larger than {MAX_REPLY_BYTES >> 20} MiB")
    return bytes(body)


def _failure(cause: Exception, host: str, timeout_s: float) -> Reply:
    kind = Kind.MISCONFIGURED
    if isinstance(cause, aiohttp.ClientConnectorCertificateError):
        message = f"The certificate of {host} was refused ({cause.certificate_error}). {_CERTIFICATES}"
    elif isinstance(cause, aiohttp.ClientSSLError):
        message = f"No TLS connection to {host} ({cause.os_error}). If it speaks plain HTTP, write http://."
    elif isinstance(cause, aiohttp.ClientHttpProxyError):
        kind = Kind.MISCONFIGURED if cause.status < 500 else Kind.SERVER_ERROR
        message = f"The proxy answered {cause.status} for {host}. Check HTTPS_PROXY and NO_PROXY."
    elif isinstance(cause, aiohttp.ClientProxyConnectionError):
        kind = Kind.SERVER_ERROR
        message = f"Cannot reach the proxy at {cause.host}:{cause.port}. Check HTTPS_PROXY and HTTP_PROXY."
    elif isinstance(cause, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        kind = Kind.SERVER_ERROR
        why = cause.os_error if isinstance(cause, aiohttp.ClientConnectorError) else "timed out"
        message = f"Cannot connect to {host} ({why}). Check the URL, and that the server is running."
    elif isinstance(cause, TimeoutError) and not isinstance(cause, aiohttp.ClientError):
        return Reply(Kind.TIMEOUT, message=f"No whole reply came within {format_duration(timeout_s)}.")
    elif isinstance(cause, aiohttp.InvalidURL | aiohttp.NonHttpUrlClientError):
        message = f"{host} is not a valid address. Check the endpoint's URL."
    else:
        # The text of a parser's error quotes the request, and with it a proxy's login.
        why = "it is not valid HTTP" if isinstance(cause, aiohttp.ClientResponseError) else str(cause)[:300]
        return Reply(
            Kind.SERVER_ERROR, message=f"No usable reply from {host}: {why or type(cause).__name__}."
        )
    return Reply(kind, message=message, may_have_run=False)
