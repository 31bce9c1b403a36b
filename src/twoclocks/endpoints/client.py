"""The HTTP client: one request, one deadline, one `Reply`, whatever happens on the way."""

import asyncio
import ipaddress
import json
import os
import ssl
import urllib.request
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from twoclocks.clock import Clock, format_duration
from twoclocks.endpoints.classify import classify
from twoclocks.endpoints.config import Endpoint
from twoclocks.endpoints.exchange import Kind, Reply, Request
from twoclocks.endpoints.redact import redact
from twoclocks.endpoints.remedies import review, texts_sent
from twoclocks.errors import BadInput

MAX_REPLY_BYTES = 16 * 2**20
CONNECT_TIMEOUT_S = 20.0
# Under the idle time after which common servers hang up (2 s at gunicorn, 5 s at uvicorn and llama.cpp).
# A call that crossed with such a hang-up would be lost, since nothing is sent twice.
KEEP_ALIVE_S = 1.5

_HEADERS = {"content-type": "application/json", "accept-encoding": "identity", "user-agent": "twoclocks"}
_CERTIFICATES = "For a private certificate authority, name its file in SSL_CERT_FILE."


class Client:
    """Use it on one event loop. It drives httpx's transport directly, which knows no redirect or cookie."""

    def __init__(self, clock: Clock | None = None) -> None:
        self._clock = clock or Clock()
        self._routes: dict[str, tuple[httpx.URL, AiohttpTransport]] = {}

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
        reply = await self._exchange(url, request.body, headers, timeout_s, texts_sent(request))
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
            await self._routes.popitem()[1][1].aclose()

    async def _exchange(
        self,
        url: str,
        body: Mapping[str, Any],
        headers: dict[str, str],
        timeout_s: float,
        sent: Iterable[str],
    ) -> Reply:
        if timeout_s <= 0:
            return Reply(Kind.TIMEOUT, message="No time was left for the call.", may_have_run=False)
        try:
            target, transport = self._routes.get(url) or self._routes.setdefault(url, _route(url))
        except BadInput as error:
            return Reply(Kind.MISCONFIGURED, message=str(error), may_have_run=False)
        # Connecting gives up before the deadline, so that a call that never left is known as one.
        connect = {"timeout": {"connect": min(CONNECT_TIMEOUT_S, 0.8 * timeout_s)}}
        content = json.dumps(body, separators=(",", ":")).encode()
        request = httpx.Request(
            "POST", target, headers=_HEADERS | headers, content=content, extensions=connect
        )
        started, status, first_byte_s = self._clock.monotonic(), None, None
        outcome: Reply | None = None
        try:
            async with asyncio.timeout(timeout_s):
                response = await transport.handle_async_request(request)
                status, first_byte_s = response.status_code, self._clock.monotonic() - started
                try:
                    received = await _read(response)
                finally:
                    await response.aclose()
        except TimeoutError:
            outcome = Reply(Kind.TIMEOUT, message=f"No whole reply came within {format_duration(timeout_s)}.")
        except Exception as error:  # Three libraries and the OS each have their own ways to fail.
            outcome = _failure(error, target)
        latency_s = self._clock.monotonic() - started
        reply = outcome or classify(
            response.status_code, response.headers, received, self._clock.wall(), sent
        )
        reply.status, reply.first_byte_s, reply.latency_s = status, first_byte_s, latency_s
        return reply


async def _read(response: httpx.Response) -> bytes:
    """httpx would inflate a whole chunk before its size could be checked, so zlib is asked directly."""
    packed = response.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate")
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32) if packed else None
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += inflater.decompress(chunk, MAX_REPLY_BYTES + 1 - len(body)) if inflater else chunk
        if max(len(body), response.num_bytes_downloaded) > MAX_REPLY_BYTES:
            raise ValueError(f"the reply is larger than {MAX_REPLY_BYTES >> 20} MiB")
    return bytes(body)


def _route(url: str) -> tuple[httpx.URL, AiohttpTransport]:
    try:
        target = httpx.URL(url)
    except (httpx.InvalidURL, ValueError):
        raise BadInput(f"{url} is not a valid URL. Check the endpoint's address.") from None
    proxy = proxy_for(target)
    secure = target.scheme == "https" or (proxy is not None and proxy.url.scheme == "https")
    limits = httpx.Limits(max_connections=None, keepalive_expiry=KEEP_ALIVE_S)
    # Loading certificates is slow, so plain HTTP gets a context that trusts none.
    context = _trust() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return target, AiohttpTransport(verify=context, limits=limits, proxy=proxy)


def _trust() -> ssl.SSLContext:
    try:
        context = httpx.create_ssl_context()
        if folder := os.environ.get("SSL_CERT_DIR"):  # httpx ignores it when SSL_CERT_FILE is set too.
            context.load_verify_locations(capath=folder)
    except OSError as error:
        raise BadInput(f"Cannot read certificates ({error}). Check SSL_CERT_FILE and SSL_CERT_DIR.") from None
    return context


def proxy_for(target: httpx.URL) -> httpx.Proxy | None:
    """The proxy that the environment names for this URL. Loopback never has one."""
    proxies = urllib.request.getproxies_environment()
    scheme = target.scheme if target.scheme in proxies else "all"
    if scheme not in proxies or _direct(target, proxies.get("no", "")):
        return None
    address = proxies[scheme]
    try:
        proxy = httpx.Proxy(address if "://" in address else f"http://{address}")
    except (httpx.InvalidURL, ValueError):
        proxy = None
    if proxy is None or proxy.url.scheme not in ("http", "https"):
        raise BadInput(f"{scheme.upper()}_PROXY must be an http:// or https:// address. Correct or unset it.")
    return proxy


def _direct(target: httpx.URL, no_proxy: str) -> bool:
    host, port = target.host, target.port or (443 if target.scheme == "https" else 80)
    for entry in ("localhost", "127.0.0.0/8", "::1", "0.0.0.0", *no_proxy.lower().replace(",", " ").split()):
        try:
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False):
                return True
        except ValueError:
            suffix = "." + entry.lstrip("*.")
            if entry == "*" or f".{host}".endswith(suffix) or f".{host}:{port}".endswith(suffix):
                return True
    return False


def _failure(error: Exception, target: httpx.URL) -> Reply:
    """httpx calls a dropped connection a ConnectError too, so aiohttp's own error tells what was sent."""
    cause = error.__cause__ if isinstance(error, httpx.HTTPError) and error.__cause__ else error
    host, kind = target.netloc.decode(), Kind.MISCONFIGURED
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
    elif isinstance(cause, aiohttp.InvalidURL | aiohttp.NonHttpUrlClientError):
        message = f"{host} is not a valid address. Check the endpoint's URL."
    else:
        # The text of a parser's error quotes the request, and with it a proxy's login.
        why = "it is not valid HTTP" if isinstance(cause, aiohttp.ClientResponseError) else str(cause)[:300]
        return Reply(
            Kind.SERVER_ERROR, message=f"No usable reply from {host}: {why or type(cause).__name__}."
        )
    return Reply(kind, message=message, may_have_run=False)
