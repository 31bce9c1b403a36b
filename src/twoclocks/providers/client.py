"""The HTTP client: one request, one deadline, one `Reply`, whatever happens on the way.

Calls go straight to httpx's aiohttp transport. At 32 calls at once, it took a third of the processor time of a
client for each connection, and an eighth of that of httpx's own pool.
"""

import contextlib
import json
import logging
import re
import urllib.request
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote_plus

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from twoclocks.clock import Clock
from twoclocks.deadline import deadline
from twoclocks.durations import format_duration
from twoclocks.errors import BadInput
from twoclocks.providers.adaptation import Adaptation
from twoclocks.providers.classify import classify
from twoclocks.providers.config import Endpoint
from twoclocks.providers.dialects import CHAT_DIALECTS
from twoclocks.providers.exchange import Reply, ReplyKind, Request
from twoclocks.providers.redact import redact
from twoclocks.providers.remedies import add_remedy, check_against_request
from twoclocks.settings.variables import filled_in
from twoclocks.tls import trusting_none

MAX_REPLY_BYTES = 16 * 2**20
CONNECT_TIMEOUT_S = 20.0

# Idle connections expire before common servers hang up (2 s at gunicorn, 5 s at uvicorn and llama.cpp).
# A call that crossed with such a hang-up would be lost, since nothing is sent twice.
_LIMITS = httpx.Limits(max_connections=None, keepalive_expiry=1.5)
_HEADERS = {"content-type": "application/json", "accept-encoding": "identity", "user-agent": "twoclocks"}
_LOOPBACK = re.compile(r"(.+\.)?localhost|127(\.\d+){3}|::1|0\.0\.0\.0")
_PROXIES = "HTTPS_PROXY, HTTP_PROXY and ALL_PROXY take an http:// or https:// address."
_CERTIFICATES = "For a private certificate authority, name its file in SSL_CERT_FILE."


class Client:
    """The `Transport` that sends calls over HTTP. Use it on one event loop."""

    def __init__(self, clock: Clock | None = None) -> None:
        self._clock = clock or Clock()
        self._pools: dict[str, tuple[httpx.URL, AiohttpTransport]] = {}
        self._adaptations: dict[tuple[str, str, str], Adaptation] = defaultdict(Adaptation)

    async def send(self, endpoint: Endpoint, request: Request, timeout_s: float) -> Reply:
        """Send once, never again, and return within `timeout_s`. A failure is a `Reply` too."""
        try:
            key, secrets = endpoint.key(), endpoint.secrets()
        except BadInput as error:
            return Reply(ReplyKind.MISCONFIGURED, message=str(error), may_have_run=False, cause="key")
        headers = CHAT_DIALECTS[endpoint.api].headers(endpoint, key)
        if request.verbatim:  # Many providers serve both dialects, each with its own way to send the key.
            headers |= CHAT_DIALECTS["anthropic" if request.path == "/messages" else "openai"].headers(
                endpoint, key
            )
            headers |= request.headers
        headers |= {name: filled_in(value) for name, value in endpoint.headers.items()}
        query = f"?{filled_in(endpoint.query, quote_plus)}" if endpoint.query else ""
        adaptation = self._adaptations[endpoint.url, endpoint.query, request.model]
        sent = adaptation.applied(request)
        reply = await self.post(
            endpoint.url + sent.path + query, sent.body, timeout_s, headers, sent, secrets
        )
        check_against_request(reply, endpoint, sent)
        if change := adaptation.learn(reply, endpoint, sent):
            logging.getLogger("twoclocks").warning("%s at %s %s", request.model, endpoint.url, change)
        # Another call in flight may have been the one that taught it.
        reply.adapted = reply.kind is ReplyKind.MISCONFIGURED and adaptation.applied(request) != sent
        add_remedy(reply, endpoint, sent)
        return reply

    async def post(
        self,
        url: str,
        body: Mapping[str, Any],
        timeout_s: float,
        headers: Mapping[str, str],
        request: Request | None = None,
        secrets: Sequence[str] = (),
    ) -> Reply:
        """Post once to a full URL. `secrets`, or else the login among the headers, are hidden in the reply."""
        if timeout_s <= 0:
            return Reply(ReplyKind.TIMEOUT, message="No time was left for the call.", may_have_run=False)
        try:
            target, pool = self._pools.get(url) or self._pools.setdefault(url, open_pool(url))
        except BadInput as error:
            return Reply(ReplyKind.MISCONFIGURED, message=str(error), may_have_run=False)
        # Connecting gives up before the deadline, so that a call that never left is known as one.
        timeouts = {"timeout": {"connect": min(CONNECT_TIMEOUT_S, 0.8 * timeout_s)}}
        content = json.dumps(body, separators=(",", ":"))
        sent = httpx.Request(
            "POST", target, content=content, headers={**_HEADERS, **headers}, extensions=timeouts
        )
        started, status, first_byte_s = self._clock.monotonic(), None, None
        failure: Reply | None = None
        try:
            async with (
                deadline(timeout_s),
                contextlib.aclosing(await pool.handle_async_request(sent)) as response,
            ):
                status, first_byte_s = response.status_code, self._clock.monotonic() - started
                received = await read_body(response)
        except Exception as error:  # httpx, aiohttp and the OS each have their own ways to fail.
            failure = failed_call(error, target.netloc.decode(), timeout_s)
        latency_s = self._clock.monotonic() - started
        reply = failure or classify(
            response.status_code, dict(response.headers.multi_items()), received, self._clock.wall(), request
        )
        reply.status, reply.first_byte_s, reply.latency_s = status, first_byte_s, latency_s
        for secret in secrets or sent.headers.get("authorization", "").split()[-1:]:
            redact(reply, secret)
        return reply

    async def aclose(self) -> None:
        while self._pools:
            _, (_, pool) = self._pools.popitem()
            await pool.aclose()


def open_pool(url: str) -> tuple[httpx.URL, AiohttpTransport]:
    """The parsed URL, and an httpx transport that keeps the connections to it.

    An httpx client on top would take half as much CPU again, for cookies, redirects and a log line a call.
    """
    try:
        target = httpx.URL(url)
        proxy = _proxy_for(target)
        verify = trusting_none() if target.scheme == "http" and not proxy else True
        return target, AiohttpTransport(verify=verify, limits=_LIMITS, proxy=proxy)
    except (httpx.InvalidURL, ValueError):  # The error's text may quote a proxy's login.
        raise BadInput(f"{url.partition('?')[0]} or its proxy is not a valid address. {_PROXIES}") from None
    except OSError as error:
        raise BadInput(f"Cannot read certificates ({error}). Check SSL_CERT_FILE and SSL_CERT_DIR.") from None


def _proxy_for(target: httpx.URL) -> httpx.Proxy | None:
    """The proxy that the environment names for this URL. Loopback never has one."""
    proxies = urllib.request.getproxies_environment()
    address = proxies.get(target.scheme) or proxies.get("all")
    if not address or _LOOPBACK.fullmatch(target.host) or urllib.request.proxy_bypass(target.netloc.decode()):
        return None
    proxy = httpx.Proxy(address if "://" in address else f"http://{address}")
    if proxy.url.scheme not in ("http", "https"):
        raise BadInput(f"A SOCKS proxy is not supported. {_PROXIES}")
    return proxy


async def read_body(response: httpx.Response) -> bytes:
    """A reply's body, decompressed, up to the size limit."""
    # httpx inflates a chunk whole. One layer of gzip grows a thousandfold at most; the others have no bound.
    if re.search("br|zstd|,", response.headers.get("content-encoding", "").lower()):
        raise ValueError("the reply is compressed in a way that was not asked for")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        if max(len(body) + len(chunk), response.num_bytes_downloaded) > MAX_REPLY_BYTES:
            raise ValueError(f"the reply is larger than {MAX_REPLY_BYTES >> 20} MiB")
        body += chunk
    return bytes(body)


def failed_call(error: Exception, host: str, timeout_s: float) -> Reply:
    """The `Reply` for a call that got no whole response."""
    # The transport's ConnectError also covers a hang-up after sending. Only its cause says if the call left.
    cause = error.__cause__ if isinstance(error, httpx.TransportError) else error
    kind = ReplyKind.MISCONFIGURED
    if isinstance(cause, aiohttp.ClientConnectorCertificateError):
        message = f"The certificate of {host} was refused ({cause.certificate_error}). {_CERTIFICATES}"
    elif isinstance(cause, aiohttp.ClientSSLError):
        message = f"No TLS connection to {host} ({cause.os_error}). If it speaks plain HTTP, write http://."
    elif isinstance(cause, aiohttp.ClientHttpProxyError):
        kind = ReplyKind.MISCONFIGURED if cause.status < 500 else ReplyKind.SERVER_ERROR
        message = f"The proxy answered {cause.status} for {host}. Check HTTPS_PROXY and NO_PROXY."
    elif isinstance(cause, aiohttp.ClientProxyConnectionError):
        kind = ReplyKind.SERVER_ERROR
        message = f"Cannot reach the proxy at {cause.host}:{cause.port}. Check HTTPS_PROXY and HTTP_PROXY."
    elif isinstance(cause, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        kind = ReplyKind.SERVER_ERROR
        why = cause.os_error if isinstance(cause, aiohttp.ClientConnectorError) else "timed out"
        message = f"Cannot connect to {host} ({why}). Check the URL, and that the server is running."
    elif isinstance(cause, TimeoutError) and not isinstance(cause, aiohttp.ClientError):
        message = f"No whole reply came within {format_duration(timeout_s)}."
        return Reply(ReplyKind.TIMEOUT, message=message, cause="timeout")
    elif isinstance(cause, aiohttp.InvalidURL | aiohttp.NonHttpUrlClientError):
        message = f"{host} is not a valid address. Check the endpoint's URL."
    else:
        # The text of a parser's error quotes the request, and with it a proxy's login.
        why = "it is not valid HTTP" if isinstance(cause, aiohttp.ClientResponseError) else str(cause)[:300]
        message = f"No usable reply from {host}: {why or type(cause).__name__}."
        return Reply(ReplyKind.SERVER_ERROR, message=message)
    return Reply(kind, message=message, may_have_run=False)
