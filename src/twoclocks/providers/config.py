"""An endpoint as the user declares it: address, key and limits."""

import os
import re
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, SecretStr, field_validator, model_validator

from twoclocks.errors import BadInput
from twoclocks.providers.providers import PROVIDERS
from twoclocks.settings import Seconds, Settings

Limit = Annotated[int, Field(gt=0)] | Literal["unlimited"] | None


class Limits(Settings):
    """The ledger remembers a limit until it is declared again. `unlimited` lifts one."""

    requests_per_minute: Limit = None
    tokens_per_minute: Limit = None
    requests_per_day: Limit = None
    tokens_per_day: Limit = None
    tokens_total: Limit = None


class Endpoint(Settings):
    """Written as a mapping, or as text: a URL, a provider's name or the name of a saved block."""

    url: str = ""
    provider: str | None = None
    block: str | None = None
    id: str | None = None
    account: str | None = Field(default=None, min_length=1, max_length=100)
    api: Literal["openai", "anthropic"] = "openai"
    api_key_env: str | None = None
    api_key: SecretStr | None = Field(default=None, exclude=True, repr=False)
    cap_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    reset_zone: str = "UTC"
    timeout: Seconds = 180.0
    limits: Limits = Limits()
    model_limits: dict[str, Limits] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, given: Any) -> Any:
        if isinstance(given, str):
            named = given.strip().lower() in PROVIDERS
            given = {"url" if "://" in given else "provider" if named else "block": given.strip()}
        if not isinstance(given, dict):
            return given
        if name := given.get("provider"):
            name = str(name).lower()
            if name not in PROVIDERS:
                raise ValueError(f"unknown provider {name!r}; choose from {', '.join(PROVIDERS)}")
            given = {**PROVIDERS[name], **given, "provider": name}
        if not given.get("url") and not given.get("block"):
            raise ValueError("an endpoint needs a `url`, a `provider` or a `block`")
        return given

    @field_validator("url")
    @classmethod
    def _base_url(cls, url: str) -> str:
        if not url:
            return url
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("write the URL in full, such as http://127.0.0.1:8080/v1")
        if parts.username or parts.password or parts.query or parts.fragment:
            raise ValueError(
                "a URL is stored in the ledger, so it may hold no login or query; use api_key_env"
            )
        path = re.sub(r"/(chat/completions|messages|rerank)$", "", parts.path.rstrip("/"))
        return f"{parts.scheme}://{parts.netloc.lower()}{path}"

    @field_validator("api_key_env")
    @classmethod
    def _variable_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,63}|[a-z_]{1,24}", name):
            raise ValueError("give the name of an environment variable, such as MY_KEY, not the key itself")
        return name

    @field_validator("reset_zone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        try:
            ZoneInfo(zone)
        except (ZoneInfoNotFoundError, OSError):
            raise ValueError(f"unknown time zone {zone!r}; write it like America/Los_Angeles") from None
        return zone

    @property
    def identity(self) -> str:
        """What keys and limits know this endpoint by. An `id` lets its URL change."""
        return self.id or self.url

    def key(self) -> str | None:
        """The API key, from the endpoint's block or else from the environment."""
        if self.api_key is not None:
            key = self.api_key.get_secret_value().strip()
        elif self.api_key_env is None:
            return None
        elif not (key := os.environ.get(self.api_key_env, "").strip()):
            raise BadInput(f"{self.url} needs a key: set the environment variable {self.api_key_env}.")
        if not (key.isascii() and key.isprintable()):
            raise BadInput(
                f"The key for {self.url} holds a line break or a non-ASCII character. Copy it again."
            )
        return key or None
