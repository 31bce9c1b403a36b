"""Run a replay server on a background thread."""

import asyncio
import contextlib
import socket
import threading
from collections.abc import Iterator

import uvicorn

from twoclocks.errors import BadInput, TwoclocksError
from twoclocks.replay.server import Replay

_BACKLOG = 2048


@contextlib.contextmanager
def serving(replay: Replay, host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
    """Serve for the length of the block, and give the base URL, which ends in /v1. Port 0 is a free one."""
    ipv6 = ":" in host
    try:
        family = socket.AF_INET6 if ipv6 else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, OverflowError, TypeError) as error:
        raise BadInput(
            f"Cannot listen on {host}, port {port}: {error}. Choose another host or port."
        ) from None
    # Headers and body are written apart; with Nagle's algorithm the body would wait for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        replay.app(),
        log_config=None,
        log_level="critical",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        backlog=_BACKLOG,
        timeout_graceful_shutdown=0,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(
        target=lambda: asyncio.run(server.serve([listener])), name="replay", daemon=True
    )
    with listener:
        thread.start()
        try:
            while not server.started:
                thread.join(0.005)
                if not thread.is_alive():
                    raise TwoclocksError("The replay server did not start.")
            yield f"http://{f'[{host}]' if ipv6 else host}:{listener.getsockname()[1]}/v1"
        finally:
            server.should_exit = True
            thread.join()
