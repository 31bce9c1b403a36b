"""The choice of dialect for a request or a reply.

A chat dialect is a module with `headers`, `request`, `with_tools` and `read`. To add one, name it in
`CHAT_DIALECTS` and `Endpoint.api`, and tell `_read_chat` its shape. A request's body is part of its call key, so
a change to one buys answers again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from twoclocks.providers import anthropic_messages, openai_chat, openai_responses, rerank
from twoclocks.providers.config import Endpoint
from twoclocks.providers.contents import Contents
from twoclocks.providers.envelope import events, is_stream, mapping, parsed
from twoclocks.providers.exchange import DEFAULT_MAX_TOKENS, Request
from twoclocks.providers.params import for_chat
from twoclocks.providers.rerank import rerank_request as rerank_request

CHAT_DIALECTS = {"openai": openai_chat, "anthropic": anthropic_messages}


def chat_request(
    endpoint: Endpoint,
    model: str,
    messages: list[dict[str, Any]],
    params: Mapping[str, Any],
    default_cap: int = DEFAULT_MAX_TOKENS,
    tools: Sequence[dict[str, Any]] | None = None,
) -> Request:
    """A chat call in the endpoint's dialect, with one answer and an output cap.

    `messages` and `tools` are in OpenAI's form.
    """
    cap, extra = for_chat(params)
    if tools:
        extra = CHAT_DIALECTS[endpoint.api].with_tools(extra, tools)
    elif tools is not None:  # This case has none, and providers refuse a choice among none.
        extra = {
            name: value for name, value in extra.items() if name not in ("tool_choice", "parallel_tool_calls")
        }
    request: Request = CHAT_DIALECTS[endpoint.api].request(
        endpoint, model, messages, cap or default_cap, extra
    )
    return replace(request, default_cap=cap is None)


def read_body(body: bytes, request: Request | None) -> Contents:
    """What the body of the reply to `request` holds."""
    text = body.decode("utf-8-sig", "replace")
    found, value = Contents(), parsed(text)
    first = mapping(value[0] if isinstance(value, list) and value else value)  # Gemini's errors are lists.
    read = openai_responses.read if request and request.path == "/responses" else _read_chat
    if request and request.path == "/embeddings":
        found.add_metadata(first)
        if isinstance(first.get("data"), list):
            found.text, found.finish = [], "stop"
    elif request and request.path == "/rerank":
        found.add_metadata(first)
        rerank.read(found, value, request)
    elif is_stream(text):
        found.streamed = True
        for event in events(text):
            read(found, event)
            if found.error:
                break
    else:
        read(found, first)
    if found.text is None and not found.streamed:
        found.other = value
    return found


def _read_chat(found: Contents, event: dict[str, Any]) -> None:
    """Read by shape, since a gateway may answer in its upstream's dialect."""
    dialect = anthropic_messages if anthropic_messages.recognizes(event) else openai_chat
    dialect.read(found, event)
