"""Run a replay server on a background thread."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator

import uvicorn

from twoclocks.errors import TwoclocksError
from twoclocks.listener import listen, local_url
from twoclocks.replay.server import Replay


@contextlib.contextmanager
def serving(replay: Replay, host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
    """Serve for the length of the block, and give the base URL, which ends in /v1. Port 0 is a free one."""
    listener = listen(host, port)
    config = uvicorn.Config(
        replay.app(),
        log_config=None,
        log_level="critical",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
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
            yield f"{local_url(listener)}/v1"
        finally:
            server.should_exit = True
            thread.join()
