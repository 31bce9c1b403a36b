"""Request and reply bodies in OpenAI's layout, shared by the recorded route and the fixed one."""

import json
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

MAX_REQUEST_BYTES = 16 * 2**20
JSON = "application/json"
EVENT_STREAM = "text/event-stream"


class ErrorReply(Exception):
    """An error reply. A route raises it and returns its `response`."""

    def __init__(self, status: int, code: str, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        body = json.dumps({"error": {"message": message, "type": code, "code": code}})
        self.response = Response(body, status, headers, JSON)


async def read_body(request: Request) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_REQUEST_BYTES:
                raise ErrorReply(
                    413, "request_too_large", f"The request is over {MAX_REQUEST_BYTES >> 20} MiB."
                )
    except ClientDisconnect:
        raise ErrorReply(400, "invalid_request_error", "The request ended early.") from None
    return bytes(body)


def completion(text: str | None, finish_reason: str, *, streamed: bool, **fields: Any) -> bytes:
    choice = {
        "index": 0,
        "delta" if streamed else "message": {"role": "assistant", "content": text},
        "finish_reason": finish_reason,
    }
    kind = "chat.completion.chunk" if streamed else "chat.completion"
    body = json.dumps({"object": kind, **fields, "choices": [choice]}, separators=(",", ":"))
    return (f"data: {body}\n\ndata: [DONE]\n\n" if streamed else body).encode()
