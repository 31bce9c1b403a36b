"""Repeating a request that gets 503 when two writes meet in SQLite. Prefect's client would, but not its UI."""

import asyncio
import random
from collections import deque

from starlette.types import ASGIApp, Message, Receive, Scope, Send

_REPEATS = 30


def repeating_when_busy(app: ASGIApp) -> ASGIApp:
    """The app, which now repeats such a request. That is safe, since its transaction was rolled back."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        heard: list[Message] = []
        for repeat in range(_REPEATS if scope["type"] == "http" else 0):
            if await _answered(app, dict(scope), _replaying(heard, receive), send):
                return
            await asyncio.sleep(random.uniform(0, 0.05 * (repeat + 1)))
        await app(scope, _replaying(heard, receive) if heard else receive, send)

    return serve


def _replaying(heard: list[Message], receive: Receive) -> Receive:
    again = deque(heard)

    async def replay() -> Message:
        if again:
            return again.popleft()
        heard.append(await receive())
        return heard[-1]

    return replay


async def _answered(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> bool:
    busy = False

    async def forward(message: Message) -> None:
        nonlocal busy
        busy = busy or message.get("status") == 503
        if not busy:
            await send(message)

    try:
        await app(scope, receive, forward)
    except Exception:
        if not busy:  # Starlette raises the error again once its answer is sent.
            raise
    return not busy
