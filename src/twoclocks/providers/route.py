"""The way to one URL: its proxy, the certificates to trust, and its open connections."""

import base64
import ipaddress
import os
import ssl
import urllib.request

import aiohttp
import httpx
import yarl

from twoclocks.errors import BadInput

# Under the idle time after which common servers hang up (2 s at gunicorn, 5 s at uvicorn and llama.cpp).
# A call that crossed with such a hang-up would be lost, since nothing is sent twice.
KEEP_ALIVE_S = 1.5
_MAX_HEADER_BYTES = 1 << 16


class Route:
    """It follows no redirect and keeps no cookie."""

    def __init__(self, url: str) -> None:
        try:
            target = httpx.URL(url)
        except (httpx.InvalidURL, ValueError):
            raise BadInput(f"{url} is not a valid URL. Check the endpoint's address.") from None
        self.host = target.netloc.decode()
        self._url = yarl.URL(str(target), encoded=True)
        proxy = proxy_for(target)
        self._proxy = str(proxy.url) if proxy else None
        login = {}
        if proxy and proxy.raw_auth:
            login["proxy-authorization"] = f"Basic {base64.b64encode(b':'.join(proxy.raw_auth)).decode()}"
        # A tunnel's login goes with CONNECT, and must not reach the endpoint.
        self._tunnel_headers, self._headers = (login, {}) if target.scheme == "https" else ({}, login)
        # Loading certificates is slow, and plain HTTP needs none.
        secure = target.scheme == "https" or (proxy is not None and proxy.url.scheme == "https")
        self._trust = _trust() if secure else True
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_S),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_field_size=_MAX_HEADER_BYTES,
        )

    async def post(self, content: bytes, headers: dict[str, str], connect_s: float) -> aiohttp.ClientResponse:
        return await self.session.post(
            self._url,
            data=content,
            headers=self._headers | headers,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(connect=connect_s),
            ssl=self._trust,
            proxy=self._proxy,
            proxy_headers=self._tunnel_headers or None,
        )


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
