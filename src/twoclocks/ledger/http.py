"""A store on the ledger service of `twoclocks up`."""

import base64
import os
from urllib.parse import quote, urlsplit

import httpx

from twoclocks.errors import BadInput, LedgerError, LedgerUnwritable, StoreUnavailable
from twoclocks.home import home
from twoclocks.text import excerpt

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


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
        self.login = {"authorization": basic_header(secret or find_secret(address))}
        self._client = httpx.Client(
            base_url=f"{self.address}/ledger",
            headers=self.login,
            timeout=httpx.Timeout(60, connect=10),
            trust_env=url.host not in _LOOPBACK,
            verify=url.scheme == "https",  # Loading certificates is slow, and plain HTTP has none.
        )

    def get(self, path: str) -> bytes | None:
        response = self._request("GET", f"/files/{quote(path)}")
        return None if response.status_code == 404 else response.content

    def create(self, path: str, data: bytes) -> bool:
        return self._request("PUT", f"/files/{quote(path)}", data).status_code == 201

    def list(self, folder: str) -> dict[str, int]:
        return dict(self._request("GET", f"/folders/{quote(folder)}").json())

    def _request(self, method: str, path: str, content: bytes | None = None) -> httpx.Response:
        try:
            response = self._client.request(method, path, content=content)
        except httpx.HTTPError as error:
            raise StoreUnavailable(
                f"The ledger at {self.address} cannot be reached ({error!r}). Is `twoclocks up` running there?"
            ) from None
        status = response.status_code
        if status == 401:
            raise LedgerError(
                f"The ledger at {self.address} refuses the secret. Set TWOCLOCKS_SECRET to its whole line."
            )
        # A tunnel whose far end is asleep answers too, often with 404, which must not read as an absent file.
        if "twoclocks-ledger" not in response.headers:
            raise StoreUnavailable(f"{self.address} answers {status}, but not as `twoclocks up` does.")
        if status in (200, 201, 404, 412):
            return response
        failure = LedgerUnwritable if status == 507 else LedgerError
        raise failure(f"The ledger at {self.address} answers: {excerpt(response.text, 500)}")
