"""The probe's route: a reply of a chosen size and type after a chosen delay, with no model work.

Post anything to a server's URL plus `FIXED_PATH`, with `fixed_headers(...)`. Any Starlette app can mount
`FIXED_ROUTES`.
"""

import asyncio

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from twoclocks.providers.envelope import number
from twoclocks.replay.bodies import EVENT_STREAM, JSON, ErrorReply, completion, read_body

FIXED_PATH = "/replay/fixed"
MAX_FIXED_DELAY_S = 5.0
MAX_FIXED_BYTES = 2**20
# No type that a browser would run.
FIXED_TYPES = (JSON, EVENT_STREAM, "application/x-ndjson", "text/plain")

_DELAY, _BYTES, _TYPE = "x-replay-delay-ms", "x-replay-bytes", "x-replay-content-type"


def fixed_headers(delay_s: float, size_bytes: int, content_type: str) -> dict[str, str]:
    """Ask for a reply like a live one, or the nearest size and type that the route allows."""
    media = content_type.partition(";")[0].strip().lower()
    return {
        _DELAY: f"{delay_s * 1000:.3f}",
        _BYTES: str(min(size_bytes, MAX_FIXED_BYTES)),
        _TYPE: media if media in FIXED_TYPES else JSON,
    }


async def _fixed(request: Request) -> Response:
    try:
        await read_body(request)
        delay_s = _bounded(request, _DELAY, MAX_FIXED_DELAY_S * 1000) / 1000
        size = int(_bounded(request, _BYTES, MAX_FIXED_BYTES))
        if (media := request.headers.get(_TYPE, JSON)) not in FIXED_TYPES:
            raise ErrorReply(
                400, "invalid_request_error", f"{_TYPE} must be one of {', '.join(FIXED_TYPES)}."
            )
    except ErrorReply as error:
        return error.response
    body = completion("ready", "stop", streamed=media == EVENT_STREAM).ljust(size)
    await asyncio.sleep(delay_s)
    return Response(body, headers={"content-type": media, "cache-control": "no-store"})


def _bounded(request: Request, header: str, most: float) -> float:
    value = number(request.headers.get(header, "0"))
    if value is None or value > most:
        raise ErrorReply(400, "invalid_request_error", f"{header} must be a number from 0 to {most:.0f}.")
    return value


FIXED_ROUTES = [Route(FIXED_PATH, _fixed, methods=["POST"])]
