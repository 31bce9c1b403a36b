"""Who the view answers."""

import hmac
import re

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from twoclocks.ledger.http import basic_header

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")


def local_only(app: ASGIApp) -> ASGIApp:
    """Refuses another site's page, even one whose name points at this machine. A link may be followed."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        own = headers.get("origin", f"http://{host}") == f"http://{host}" and (
            headers.get("sec-fetch-site", "none") in ("none", "same-origin")
            or headers.get("sec-fetch-dest") == "document"
        )
        refusal = PlainTextResponse(
            "twoclocks view answers only its own pages, at 127.0.0.1 or localhost.", 403
        )
        await (app if own and _LOOPBACK.fullmatch(host) else refusal)(scope, receive, send)

    return guarded


def behind_secret(app: ASGIApp, secret: str, refusal: ASGIApp) -> ASGIApp:
    """Needs the secret, which the page's script sends.

    A cookie, or the browser's own login, would go with the requests of other sites too.
    """
    expected = basic_header(secret).encode()

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        given = dict(scope["headers"]).get(b"authorization", b"")
        await (app if hmac.compare_digest(given, expected) else refusal)(scope, receive, send)

    return guarded
