"""A store on the ledger service of `twoclocks up`."""

import asyncio
import base64
import json
import os
from typing import Any
from urllib.parse import quote, urlsplit

import httpx

from twoclocks.errors import BadInput, LedgerError, LedgerUnwritable, StoreUnavailable
from twoclocks.home import home
from twoclocks.text import excerpt

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
TOKEN_PREFIX = "tcw_"


def is_token(login: str) -> bool:
    """Whether this `NAME:PASSWORD` is a worker's token, and not a server's secret."""
    return login.partition(":")[2].startswith(TOKEN_PREFIX)


def basic_header(secret: str) -> str:
    return f"Basic {base64.b64encode(secret.encode()).decode()}"


def find_secret(address: str) -> str:
    """From TWOCLOCKS_SECRET. This machine's own secret goes only to this machine."""
    if secret := os.environ.get("TWOCLOCKS_SECRET", "").strip():
        return secret
    if urlsplit(address).hostname in _LOOPBACK and (saved := home() / "secret").exists():
        return saved.read_text().strip()
    raise BadInput(f"{address} needs its secret: set TWOCLOCKS_SECRET to the one that `twoclocks up` keeps.")


class HttpStore:
    def __init__(self, address: str, secret: str | None = None) -> None:
        try:
            url = httpx.URL(address)
        except httpx.InvalidURL as error:
            raise BadInput(f"The ledger's URL is not valid: {error}.") from None
        if url.userinfo or url.query:
            raise BadInput("The ledger's URL may hold no login or query. Put the secret in TWOCLOCKS_SECRET.")
        self.address = address.rstrip("/").removesuffix("/ledger").removesuffix("/api")
        secret = secret or find_secret(address)
        self.login, self._has_token = {"authorization": basic_header(secret)}, is_token(secret)
        self._settings: dict[str, Any] = {
            "headers": self.login,
            "trust_env": url.host not in _LOOPBACK,
            "verify": url.scheme == "https",  # Loading certificates is slow, and plain HTTP has none.
        }
        self._waiting: httpx.AsyncClient | None = None
        self._client = httpx.Client(
            base_url=f"{self.address}/ledger",
            timeout=httpx.Timeout(60, connect=10),
            **self._settings,
        )

    def get(self, path: str) -> bytes | None:
        response = self._request("GET", f"/files/{quote(path)}")
        return None if response.status_code == 404 else response.content

    def create(self, path: str, data: bytes) -> bool:
        return self._request("PUT", f"/files/{quote(path)}", data).status_code == 201

    def list(self, folder: str) -> dict[str, int]:
        return dict(self._request("GET", f"/folders/{quote(folder)}").json())

    def ask(self, path: str, body: Any = None) -> Any:
        """Use one of the routes that `up` has for workers. Raises `BadInput` for what the run may not do."""
        return self._request("POST", f"{self.address}/worker{path}", json.dumps(body).encode()).json()

    async def ask_once(self, path: str, body: Any, timeout_s: float) -> bytes:
        """The same for a slow answer, on one event loop. It takes no thread, so many can wait at once."""
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=None)
        self._waiting = self._waiting or httpx.AsyncClient(timeout=None, limits=limits, **self._settings)
        try:
            async with asyncio.timeout(timeout_s):
                response = await self._waiting.post(f"{self.address}/worker{path}", json=body)
        except (httpx.HTTPError, TimeoutError) as error:
            raise self._unreachable(error) from None
        return self._checked(response).content

    def _request(self, method: str, path: str, content: bytes | None = None) -> httpx.Response:
        try:
            return self._checked(self._client.request(method, path, content=content))
        except httpx.HTTPError as error:
            raise self._unreachable(error) from None

    def _unreachable(self, error: Exception) -> StoreUnavailable:
        return StoreUnavailable(
            f"The ledger at {self.address} cannot be reached ({error!r}). Is `twoclocks up` running there?"
        )

    def _checked(self, response: httpx.Response) -> httpx.Response:
        status = response.status_code
        if status == 401 and self._has_token:
            raise LedgerError(
                f"{self.address} refuses the token: it is mistyped or revoked. `twoclocks token` makes another."
            )
        if status == 401:
            raise LedgerError(
                f"The ledger at {self.address} refuses the secret. Set TWOCLOCKS_SECRET to its whole line."
            )
        # A tunnel whose far end is asleep answers too, often with 404, which must not read as an absent file.
        if "twoclocks-ledger" not in response.headers:
            raise StoreUnavailable(f"{self.address} answers {status}, but not as `twoclocks up` does.")
        if status in (200, 201, 404, 412):
            return response
        if status == 422:
            raise BadInput(response.text)
        failure = LedgerUnwritable if status == 507 else LedgerError
        raise failure(f"The ledger at {self.address} answers: {excerpt(response.text, 500)}")
