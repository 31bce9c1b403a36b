"""The endpoint block: an address, its secret key and its limits, editable in the UI."""

import asyncio
import hashlib
import re
from typing import Literal
from urllib.parse import urlsplit

from prefect.blocks.core import Block
from pydantic import Field, SecretStr, ValidationError

from twoclocks.blocks.plane import run_link
from twoclocks.calls.messages import AboutAccount, as_json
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
    api_key: SecretStr | None = Field(
        None, title="API key", description="`twoclocks up` keeps it from its workers."
    )
    api_key_env: str | None = Field(
        None, description="With no key here: the worker's variable that holds it."
    )
    id: str | None = Field(None, description="A lasting name for an endpoint whose URL changes.")
    account: str | None = Field(None, description="Keeps the limits of two accounts at one URL apart.")
    headers: dict[str, str] | None = Field(
        None,
        description="Sent with each call. Write a secret as ${VAR}, a variable of the machine that has the key.",
    )
    api: Literal["openai", "anthropic"] | None = Field(None, title="API")
    cap_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    reset_zone: str | None = Field(None, description="The time zone in which the provider's day begins.")
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    requests_per_day: int | None = None
    tokens_per_day: int | None = None
    tokens_total: int | None = Field(None, description="A one-off pool of tokens.")
    dollars_per_day: float | None = None
    dollars_total: float | None = Field(None, description="A one-off pool of dollars.")


async def _saved(name: str) -> EndpointBlock | None:
    """The UI saves values that the block's own fields refuse."""
    try:
        block: EndpointBlock = await EndpointBlock.aload(name)
    except (ValidationError, RuntimeError) as error:
        if not isinstance(fault := error.__cause__ or error, ValidationError):
            raise
        field, why = fault.errors()[0]["loc"][0], fault.errors()[0]["msg"]
        raise BadInput(f"The endpoint block {name!r}: {field}: {why}. Correct it under Blocks.") from None
    except ValueError:
        return None
    return block


async def resolve(endpoint: Endpoint) -> Endpoint:
    """Fill in an endpoint from the block that it names, if any.

    The block decides the address, so that its key goes nowhere else, and the limits that it sets.
    """
    if endpoint.block is None:
        return endpoint
    if link := run_link():
        told = await asyncio.to_thread(link.ask, "endpoint", as_json(AboutAccount(endpoint=endpoint)))
        # An empty key stands for the one that stays with `up`, so that none is looked for here.
        return Endpoint.model_validate(told["endpoint"] | ({"api_key": ""} if told["has_key"] else {}))
    if (block := await _saved(endpoint.block)) is None:
        raise BadInput(
            f"The endpoint {endpoint.block!r} is not a URL, a provider ({', '.join(PROVIDERS)}) or a saved "
            "block. Write a URL in full, with http:// or https://."
        )
    limits = {name: getattr(block, name) for name in Limits.model_fields}
    for name, limit in limits.items():
        if limit is not None and limit <= 0:
            raise BadInput(
                f"The endpoint block {endpoint.block!r} sets {name} to {limit:g}, so no call can be made. "
                "Under Blocks, raise it, or set it to None to lift it."
            )
    others = EndpointBlock.model_fields.keys() - limits.keys()
    saved = {name: value for name in others if (value := getattr(block, name))}
    if not saved.keys() & {"url", "provider"}:
        raise BadInput(f"The endpoint block {endpoint.block!r} needs a URL or a provider.")
    own = endpoint.model_dump(exclude_unset=True, exclude={"url", "provider"})
    merged = own | saved | {"block_limits": limits}
    merged["headers"] = endpoint.headers | saved.get("headers", {})
    return validated(Endpoint, merged, f"The endpoint block {endpoint.block!r}")


async def with_blocks(spec: SweepSpec) -> SweepSpec:
    """The sweep, with each of its endpoints filled in from the block that it names."""
    written = spec.endpoints()
    resolved = [await resolve(endpoint) for endpoint in written]
    return spec.with_endpoints(lambda endpoint: resolved[written.index(endpoint)])


async def save_key(endpoint: Endpoint, *, share: bool = True) -> Endpoint:
    """Save the endpoint's key in a block. Gives the endpoint, naming that block.

    With no key, or without `share`, the block holds none, and serves to set limits in the UI. Those stay.
    An endpoint with a block of its own is left as it is.
    """
    readable = f"{endpoint.provider or urlsplit(endpoint.url).hostname}-{endpoint.api_key_env or ''}"
    readable += "-on-worker" if endpoint.api_key_env and not share else ""
    digest = hashlib.sha256(endpoint.url.encode()).hexdigest()[:6]
    name = re.sub(r"[^a-z0-9]+", "-", f"{readable}-{digest}".lower()).strip("-")
    if endpoint.block:
        return endpoint
    key = endpoint.key() if share else None
    block = await _saved(name) or EndpointBlock.model_validate({})
    block.url, block.provider = endpoint.url, endpoint.provider
    block.api_key = SecretStr(key) if key else block.api_key
    await block.asave(name, overwrite=True)
    return endpoint.model_copy(update={"block": name})
