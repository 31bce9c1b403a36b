"""The secrets that Prefect's server holds for us, which no environment shows to the scrubber."""

import contextlib

from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import BlockDocument
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings

from twoclocks import masking
from twoclocks.blocks.endpoint import EndpointBlock, resolve
from twoclocks.blocks.ledger import LedgerBlock
from twoclocks.blocks.plane import plane_of_token
from twoclocks.errors import BadInput
from twoclocks.providers.config import Endpoint

_FIELDS = ("api_key", "access_key_id", "secret_access_key", "session_token")
_SHORTEST = 8
"""A shorter key of another endpoint is a local server's placeholder, such as `test`: an everyday word."""


async def scrub_saved_secrets(endpoint: Endpoint | None) -> Endpoint | None:
    """From now on, mask this endpoint's key, the keys in every saved block, and the server's own secret.

    Gives the endpoint, filled in from the block that it names.
    """
    saved: list[BlockDocument] = []
    async with get_client() as client:
        for kind in () if plane_of_token() else (EndpointBlock, LedgerBlock):  # A token opens no block.
            with contextlib.suppress(ObjectNotFound):
                slug = (await client.read_block_type_by_slug(kind.get_block_type_slug())).slug
                saved += await client.read_block_documents_by_type(slug, include_secrets=True)
    api = get_current_settings().api
    values = [block.data.get(field) for block in saved for field in _FIELDS]
    values += [secret.get_secret_value() for secret in (api.auth_string, api.key) if secret]
    masking.remember(value for value in values if isinstance(value, str) and len(value) >= _SHORTEST)
    if endpoint:
        endpoint = await resolve(endpoint)
        masking.remember(variables=endpoint.variables)
        with contextlib.suppress(BadInput):  # It may be set on the workers alone.
            masking.remember([endpoint.key() or ""])
    return endpoint
