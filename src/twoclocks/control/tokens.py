"""Workers' tokens. Each is a file in the control plane's home that holds its hash, so `up` needs no restart."""

import hashlib
import hmac
import json
import re
import secrets
import time
from pathlib import Path
from typing import Any

from twoclocks.errors import BadInput
from twoclocks.home import home
from twoclocks.ledger.http import TOKEN_PREFIX
from twoclocks.text import excerpt

FIRST = "first"
"""The name of the token that `up` prints."""
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")


def token_hash(token: str) -> str:
    """A token is long and random, so a quick hash will do."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _folder() -> Path:
    folder = home() / "tokens"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _record(name: str) -> dict[str, Any]:
    """Empty if there is no such token."""
    try:
        return dict(json.loads((_folder() / name).read_text())) if _NAME.fullmatch(name) else {}
    except (FileNotFoundError, ValueError):
        return {}


def _save(token: str, **more: str) -> str:
    record = {"hash": token_hash(token), "created": time.time(), **more}
    (_folder() / token.partition(":")[0]).write_text(json.dumps(record))
    return token


def make_token(name: str | None = None) -> str:
    """A new token, as `NAME:PASSWORD`. It cannot be shown again."""
    name = f"worker-{secrets.token_hex(3)}" if name is None else name
    if not _NAME.fullmatch(name):
        raise BadInput("A token's name is up to 40 small letters, digits, dashes and underscores.")
    if _record(name) or name == FIRST:
        raise BadInput(f"The name {name} is taken. Choose another.")
    return _save(f"{name}:{TOKEN_PREFIX}{secrets.token_hex(24)}")


def first_token(secret: str) -> str:
    """The token that `up` prints. It is worked out from the secret, so it lasts until either is changed."""

    def derived(salt: str) -> str:
        return f"{FIRST}:{TOKEN_PREFIX}{hmac.new(secret.encode(), salt.encode(), 'sha256').hexdigest()[:48]}"

    if is_valid(token := derived(_record(FIRST).get("salt", ""))):
        return token
    return _save(derived(salt := secrets.token_hex(16)), salt=salt)


def is_valid(token: str) -> bool:
    return stands(token.partition(":")[0], token_hash(token))


def stands(name: str, hashed: str) -> bool:
    """Whether the token of this name and hash has not been revoked."""
    return hmac.compare_digest(_record(name).get("hash", ""), hashed)


def list_tokens() -> list[dict[str, Any]]:
    """The `name` and `created` of each, oldest first."""
    found = [{"name": f.name, "created": r["created"]} for f in _folder().iterdir() if (r := _record(f.name))]
    return sorted(found, key=lambda token: token["created"])


def revoke(name: str) -> None:
    if not _record(name):
        shown = excerpt(name.partition(":")[0], 40)
        raise BadInput(
            f"Give a token's name alone, as `twoclocks token --list` shows it. {shown!r} was given."
        )
    (_folder() / name).unlink()
