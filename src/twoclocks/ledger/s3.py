"""A store on S3, or on any service that honours its `If-None-Match: *`."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

import obstore.store
from obstore import exceptions

from twoclocks.errors import BadInput, LedgerError, StoreUnavailable
from twoclocks.text import excerpt

_CREDENTIAL_SOURCES = (
    "access_key_id",
    "web_identity_token_file",
    "container_credentials_relative_uri",
    "container_credentials_full_uri",
    "metadata_endpoint",
)
_LASTING = re.compile(r"status code: (30\d|40[0-7]|501)")
_PASSING = re.compile(r"<Code>(RequestTimeout|IncompleteBody|OperationAborted|SlowDown)</Code>")
"""Faults of the moment, which some services send with a status that otherwise means a refusal."""
_WRONG_REGION = re.compile(
    r"incorrectly configured region|PermanentRedirect|IllegalLocationConstraint|InvalidRegion"
    r"|region\b.{0,60} is wrong|status code: 301"
)
_NO_CONDITIONAL_PUT = re.compile(r"performing PUT.*(status code: 501|<Code>NotImplemented</Code>)", re.S)
_CHECK_FILE = "_create-if-absent-check"


class S3Store:
    """`options` are obstore's S3 settings, such as `endpoint`. The AWS_* variables fill in the rest."""

    def __init__(self, address: str, options: Mapping[str, str]) -> None:
        self.address = address.rstrip("/")
        parts = urlsplit(self.address)
        if "@" in parts.netloc or not parts.netloc:
            raise BadInput("Write an S3 ledger as s3://BUCKET/PREFIX, with its keys in the AWS_* variables.")
        # Left to itself, obstore would ask the host's metadata service, which on a free server is not yours.
        if not any(name in options or os.environ.get(f"AWS_{name.upper()}") for name in _CREDENTIAL_SOURCES):
            raise BadInput(f"{self.address} needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
        config: Any = dict(options)
        with self._failures():
            self._bucket = obstore.store.S3Store(
                parts.netloc,
                prefix=parts.path.strip("/") or None,
                config=config,
                # Plain HTTP is used only where the user's own endpoint says http://.
                client_options={"allow_http": True, "timeout": timedelta(seconds=120)},
                retry_config={"max_retries": 0},
            )
        self._checked = False

    def get(self, path: str) -> bytes | None:
        with self._failures():
            try:
                return bytes(self._bucket.get(path).bytes())
            except FileNotFoundError:
                return None

    def create(self, path: str, data: bytes) -> bool:
        if not self._checked:
            if self._put(_CHECK_FILE, b"1") and self._put(_CHECK_FILE, b"2"):
                raise LedgerError(
                    f"{self.address} overwrites files that it was told only to create, so two runs could lose "
                    "each other's records. Use a service that honours If-None-Match."
                )
            self._checked = True
        return self._put(path, data)

    def _put(self, path: str, data: bytes) -> bool:
        with self._failures():
            try:
                self._bucket.put(path, data, mode="create", use_multipart=False)
            except (exceptions.AlreadyExistsError, exceptions.PreconditionError):
                return False
        return True

    def list(self, folder: str) -> dict[str, int]:
        with self._failures():
            listed = self._bucket.list_with_delimiter(folder)
        folders = {f"{path.rpartition('/')[2]}/": 0 for path in listed["common_prefixes"]}
        return folders | {entry["path"].rpartition("/")[2]: entry["size"] for entry in listed["objects"]}

    def remove(self, path: str) -> None:
        if not path.endswith("/"):  # A bucket has no folders.
            with self._failures(), contextlib.suppress(FileNotFoundError):
                self._bucket.delete(path)

    @contextlib.contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (exceptions.BaseError, FileNotFoundError) as error:
            said = excerpt(str(error).partition("\n\nDebug source")[0], 400)
            if remedy := _remedy(error):
                raise LedgerError(f"{self.address} refuses: {said} {remedy}") from None
            raise StoreUnavailable(f"{self.address} cannot be reached: {said}") from None


def _remedy(error: Exception) -> str | None:
    """What to do about a failure that will last. None for an outage."""
    said = str(error)
    if _PASSING.search(said):
        return None
    if _WRONG_REGION.search(said):
        return "The bucket is in another region: set AWS_REGION to the bucket's."
    if _NO_CONDITIONAL_PUT.search(said):
        return (
            "This service has no conditional put (If-None-Match), which keeps two runs from losing each other's "
            "records. Use one that has, a folder, or the ledger of `twoclocks up`."
        )
    lasting = not isinstance(error, exceptions.GenericError) or _LASTING.search(said)
    return "Check the bucket, region and keys." if lasting else None
