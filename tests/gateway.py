"""A witness that keeps each whole request, and can refuse by what is in it."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace

from engine import failure
from holding import HoldingWitness

WRONG_CAP_NAME = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."


@dataclass
class Gateway(HoldingWitness):
    """`refuses` takes a request's `target`, `headers` and `body`, and gives a reply or None. All get `headers`."""

    refuses: Callable = lambda request: None
    headers: dict = field(default_factory=dict)
    requests: list = field(default_factory=list)

    async def _connection(self, reader, writer):
        try:
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
            body = json.loads(await reader.readexactly(int(headers["content-length"])))
            self.requests.append(seen := SimpleNamespace(target=first.split()[1], headers=headers, body=body))
            status, own, payload = self.refuses(seen) or await self._chat(body)
            fields = {**self.headers, **own, "connection": "close", "content-length": len(payload)}
            head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
            writer.write(f"HTTP/1.1 {status} X\r\n{head}\r\n".encode() + payload)
            await writer.drain()
        except (asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            pass
        writer.close()


def reasoning_model(request):
    return failure(400, WRONG_CAP_NAME) if "max_tokens" in request.body else None


def output_limit(request):
    if (cap := request.body["max_tokens"]) <= 1000:
        return None
    return failure(429, f"Request too large on output tokens per minute (OTPM): Limit 1000, Requested {cap}.")
