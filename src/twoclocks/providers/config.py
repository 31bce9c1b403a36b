"""An endpoint as the user declares it: address, key and limits."""

import os
import re
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from twoclocks.errors import BadInput
from twoclocks.providers.named import PROVIDERS
from twoclocks.providers.variables import VARIABLE, check_header, check_query, value_of
from twoclocks.settings import Seconds, Settings
from twoclocks.settings.numbers import number

Limit = Annotated[int, Field(gt=0)] | Literal["unlimited"] | None


def _without_dollar_sign(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("write a number of dollars, such as 0.50")
    amount = number(value.strip().removeprefix("$")) if isinstance(value, str) else None
    return value if amount is None else amount


Dollars = Annotated[float, Field(ge=0, le=1e6, allow_inf_nan=False), BeforeValidator(_without_dollar_sign)]
DollarLimit = Annotated[Dollars, Field(gt=0)] | Literal["unlimited"] | None


class Price(Settings):
    """Dollars for a million tokens. Those read from a cache or written to one cost as `input`, unless given."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None
    cache_write: Dollars | None = None


class Limits(Settings):
    """The ledger remembers a limit until it is declared again. `unlimited` lifts one."""

    requests_per_minute: Limit = None
    tokens_per_minute: Limit = None
    requests_per_day: Limit = None
    tokens_per_day: Limit = None
    tokens_total: Limit = None
    dollars_per_day: DollarLimit = None
    dollars_total: DollarLimit = None


class Endpoint(Settings):
    """Written as a mapping, or as text: a URL, a provider's name or the name of a saved block.

    A query that is written in the URL moves to `query`. That and `headers` hold each `${VAR}` as it was written.
    """

    url: str = ""
    query: str = ""
    headers: dict[str, str] = Field(default_factory=dict)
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
    block_limits: Limits | None = Field(default=None, exclude=True)
    """What its block sets just now. No sweep stores these, so they last only while the block has them."""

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
            if name == "azure":
                given["url"] = _azure_url(given.get("url"))
        if isinstance(url := given.get("url"), str) and "?" in url and "#" not in url:
            base, _, query = url.strip().partition("?")
            given = given | {"url": base, "query": query}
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
        if parts.username or parts.password or "#" in url:
            raise ValueError("a URL is stored in the ledger, so it may hold no login or #; use api_key_env")
        if VARIABLE.search(url):
            raise ValueError("a ${VAR} is filled in only in the query, after the URL's ?")
        path = re.sub(r"/(chat/completions|messages|rerank)$", "", parts.path.rstrip("/"))
        return f"{parts.scheme}://{parts.netloc.lower()}{path}"

    @field_validator("query")
    @classmethod
    def _storable_query(cls, query: str) -> str:
        check_query(query)
        return query

    @field_validator("headers")
    @classmethod
    def _storable_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            check_header(name, value)
        return {name.lower(): value.strip() for name, value in headers.items()}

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
        """What keys and limits know this endpoint by. An `id` lets its URL change.

        A query may choose what answers, so it counts, except for its secrets and the version of the API.
        """
        fields = [
            f for f in self.query.split("&") if not (VARIABLE.search(f) or f.startswith("api-version="))
        ]
        return self.id or "?".join(filter(None, [self.url, "&".join(fields)]))

    @property
    def variables(self) -> list[str]:
        """The environment variables that the headers and the query name. Their values are secrets."""
        return sorted(set(VARIABLE.findall(" ".join([self.query, *self.headers.values()]))))

    @property
    def may_rename_cap(self) -> bool:
        """Whether `cap_field` is a default of ours, in a dialect that has another name for it."""
        ours = PROVIDERS.get(self.provider or "", {}).get("cap_field")
        return self.api == "openai" and ("cap_field" not in self.model_fields_set or self.cap_field == ours)

    def secrets(self) -> list[str]:
        """The key and the values of `variables`. Raises `BadInput` if one is missing."""
        return [secret for secret in (self.key(), *map(value_of, self.variables)) if secret]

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


def _azure_url(given: object) -> str:
    """Each Azure resource has an address of its own, which its portal shows with no path."""
    if not (url := str(given or os.environ.get("AZURE_OPENAI_ENDPOINT", "")).strip()):
        raise ValueError(
            "azure needs your resource's address, such as https://NAME.openai.azure.com: "
            "give it as `url` (--url), or set AZURE_OPENAI_ENDPOINT"
        )
    parts = urlsplit(url)
    return parts._replace(path="/openai/v1").geturl() if parts.path.strip("/") in ("", "openai") else url
