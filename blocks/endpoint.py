"""The endpoint block: an address, its secret key and its limits, editable in the UI."""

import hashlib
import re
from typing import Literal
from urllib.parse import urlsplit

from prefect.blocks.core import Block
from pydantic import Field, SecretStr

from twoclocks.errors import BadInput
from twoclocks.providers.config import Endpoint, Limits
from twoclocks.providers.named import PROVIDERS
from twoclocks.settings.validation import validated
from twoclocks.sweep.spec import SweepSpec


class EndpointBlock(Block):
    """A model endpoint with its key and limits. A sweep names it with `endpoint: NAME`."""

    _block_type_name = "twoclocks endpoint"
    _block_type_slug = "twoclocks-endpoint"

    url: str | None = Field(None, title="URL", description="The base URL, such as https://host/v1.")
    provider: str | None = Field(None, description=f"In place of the URL, one of: {', '.join(PROVIDERS)}.")
    api_key: SecretStr | None = Field(None, title="API key", description="Every worker can read it.")
    api_key_env: str | None = Field(
        None, description="With no key here: the worker's variable that holds it."
    )
    id: str | None = Field(None, description="A lasting name for an endpoint whose URL changes.")
    account: str | None = Field(None, description="Keeps the limits of two accounts at one URL apart.")
    headers: dict[str, str] | None = Field(
        None, description="Sent with each call. Write a secret as ${VAR}, a variable of the worker."
    )
    api: Literal["openai", "anthropic"] | None = Field(None, title="API")
    cap_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    reset_zone: str | None = Field(None, description="The time zone in which the provider's day begins.")
    requests_per_minute: int | None = Field(None, gt=0)
    tokens_per_minute: int | None = Field(None, gt=0)
    requests_per_day: int | None = Field(None, gt=0)
    tokens_per_day: int | None = Field(None, gt=0)
    tokens_total: int | None = Field(None, gt=0, description="A one-off pool of tokens.")
    dollars_per_day: float | None = Field(None, gt=0)
    dollars_total: float | None = Field(None, gt=0, description="A one-off pool of dollars.")


async def resolve(endpoint: Endpoint) -> Endpoint:
    """Fill in an endpoint from the block that it names, if any.

    The block decides the address, so that its key goes nowhere else, and the limits that it sets.
    """
    if endpoint.block is None:
        return endpoint
    try:
        block = await EndpointBlock.aload(endpoint.block)
    except ValueError:
        raise BadInput(
            f"The endpoint {endpoint.block!r} is not a URL, a provider ({', '.join(PROVIDERS)}) or a saved "
            "block. Write a URL in full, with http:// or https://."
        ) from None
    saved = {name: value for name in EndpointBlock.model_fields if (value := getattr(block, name))}
    limits = {name: saved.pop(name) for name in Limits.model_fields if name in saved}
    if not saved.keys() & {"url", "provider"}:
        raise BadInput(f"The endpoint block {endpoint.block!r} needs a URL or a provider.")
    own = endpoint.model_dump(exclude_unset=True, exclude={"url", "provider"})
    merged = own | saved | {"limits": own.get("limits", {}) | limits}
    merged["headers"] = endpoint.headers | saved.get("headers", {})
    return validated(Endpoint, merged, f"The endpoint block {endpoint.block!r}")


async def with_blocks(spec: SweepSpec) -> SweepSpec:
    """The sweep, with each of its endpoints filled in from the block that it names."""
    written = spec.endpoints()
    resolved = [await resolve(endpoint) for endpoint in written]
    return spec.with_endpoints(lambda endpoint: resolved[written.index(endpoint)])


async def save_key(endpoint: Endpoint) -> Endpoint:
    """Save the endpoint's key where every worker can read it. Gives the endpoint, naming that block.

    One with no key, or with a block of its own, is left as it is. Limits that were set in the UI stay.
    """
    readable = f"{endpoint.provider or urlsplit(endpoint.url).hostname}-{endpoint.api_key_env or ''}"
    digest = hashlib.sha256(endpoint.url.encode()).hexdigest()[:6]
    name = re.sub(r"[^a-z0-9]+", "-", f"{readable}-{digest}".lower()).strip("-")
    if endpoint.block or (key := endpoint.key()) is None:
        return endpoint
    try:
        block: EndpointBlock = await EndpointBlock.aload(name)
    except ValueError:
        block = EndpointBlock.model_validate({})
    block.url, block.provider, block.api_key = endpoint.url, endpoint.provider, SecretStr(key)
    await block.asave(name, overwrite=True)
    return endpoint.model_copy(update={"block": name})
