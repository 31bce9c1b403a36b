"""The outer form of a reply, JSON or an event stream, and lenient readers for the values in it."""

import json
import re
from collections.abc import Iterator
from typing import Any

import httpx
from httpx_sse import EventSource

MAX_NUMBER = 10**12
MAX_STREAM_EVENTS = 200_000
_LENIENT = json.JSONDecoder(strict=False)


def is_stream(text: str) -> bool:
    """Whether a body is an event stream, whatever content type the server gave it."""
    return bool(re.match(r"\s*+(?::|data:|event:|id:|retry:|error: ?\{)", text))


def events(text: str) -> Iterator[dict[str, Any]]:
    """The JSON objects of an event stream. A fault in the stream comes as an object with an `error`."""
    # Older llama.cpp builds name a failure's line `error`. Some servers leave the last event unclosed.
    text = f"\n{text.lstrip()}\n\n".replace("\nerror:", "\n\nevent: error\ndata:")
    source = EventSource(httpx.Response(200, headers={"content-type": "text/event-stream"}, text=text))
    for count, event in enumerate(source.iter_sse(), 1):
        value = parsed(event.data)
        if count > MAX_STREAM_EVENTS:
            yield {"error": f"The stream has more than {MAX_STREAM_EVENTS:,} events."}
        elif event.event == "error" and not mapping(value).get("error"):
            yield {"error": value or "error"}
        elif isinstance(value, dict):
            yield value
        elif event.data.strip() not in ("", "[DONE]"):  # A chunk is lost, so the text has a hole.
            yield {"error": "The stream holds an event that is not JSON."}


def number(value: Any) -> float | None:
    """A count or a length of time, from a JSON number or from text. Anything else is None."""
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,13}(\.[0-9]{1,20})?", value.strip()):
        value = float(value)
    return float(value) if type(value) in (int, float) and 0 <= value <= MAX_NUMBER else None


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def parsed(text: str) -> Any:
    """The JSON value, or else the text itself."""
    try:
        return _LENIENT.decode(text)
    except (ValueError, RecursionError):
        return text
