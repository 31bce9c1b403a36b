"""Prefect's client for a command. It waits for a slow server as Prefect would, and not for one that has gone."""

import asyncio
import contextlib
import os
import ssl
from collections.abc import AsyncIterator

import httpx

from twoclocks.errors import BadInput, ServerGone
from twoclocks.tasks.pulse import PULSE, Pulse
from twoclocks.tls import trusting_none

_PATIENCE_S = 3.0
_DOUBT_AFTER_S = 0.25
_NOTHING_BEHIND_THE_PROXY = (502, 503, 504)


def patience_s() -> float:
    """How long a server may be silent. Whoever has set Prefect's own timeout has a slow one."""
    try:
        return float(os.environ.get("PREFECT_API_REQUEST_TIMEOUT") or _PATIENCE_S)
    except ValueError:
        raise BadInput("PREFECT_API_REQUEST_TIMEOUT is a number of seconds.") from None


def tls_context(*, needed: bool) -> ssl.SSLContext:
    """As Prefect's settings ask. One that is not `needed` is for plain HTTP."""
    from prefect.settings import get_current_settings

    if not needed:
        return trusting_none()
    api = get_current_settings().api
    if api.tls_insecure_skip_verify or not api.ssl_cert_file:
        return httpx.create_ssl_context(verify=not api.tls_insecure_skip_verify, trust_env=False)
    try:
        return ssl.create_default_context(cafile=api.ssl_cert_file)
    except OSError as error:
        raise BadInput(
            f"Cannot read certificates ({error}). Check SSL_CERT_FILE and PREFECT_API_SSL_CERT_FILE."
        ) from None


def ping(api_url: str, verify: ssl.SSLContext | bool) -> bool:
    try:
        response = httpx.get(f"{api_url.rstrip('/')}/health", timeout=patience_s(), verify=verify)
    except (httpx.HTTPError, httpx.InvalidURL):
        return False
    return response.status_code not in _NOTHING_BEHIND_THE_PROXY


class _UnlessGone(httpx.AsyncBaseTransport):
    """It sends through a client, since only that follows the environment's proxies."""

    def __init__(self, client: httpx.AsyncClient, pulse: Pulse) -> None:
        self._client, self._pulse = client, pulse

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if self._pulse.gone:
            raise ServerGone
        sending = asyncio.create_task(self._client.send(request))
        try:
            while not sending.done():
                await asyncio.wait([sending], timeout=_DOUBT_AFTER_S)
                if not _answered(sending) and not await asyncio.to_thread(self._pulse.answers):
                    raise ServerGone
            return sending.result()
        finally:
            sending.cancel()


def _answered(sending: asyncio.Task[httpx.Response]) -> bool:
    return (
        sending.done()
        and not sending.exception()
        and sending.result().status_code not in _NOTHING_BEHIND_THE_PROXY
    )


@contextlib.asynccontextmanager
async def impatient_client(pulse: Pulse, verify: ssl.SSLContext) -> AsyncIterator[None]:
    """Inside, flows and `get_client()` share one such client, and a blocking one that our flows never ask."""
    from prefect.client.orchestration import get_client

    from twoclocks.control.internals import sharing

    PULSE.set(pulse)
    async with httpx.AsyncClient(verify=verify, limits=httpx.Limits(max_connections=16)) as client:
        shared = get_client(httpx_settings={"transport": _UnlessGone(client, pulse), "verify": verify})
        async with sharing(shared, get_client({"verify": verify}, sync_client=True)):
            yield
