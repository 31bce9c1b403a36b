"""What `twoclocks up` may send with a key for one run, and the check of a worker's request against that. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from twoclocks.errors import BadInput
from twoclocks.gateway.bounds import unbounded
from twoclocks.gateway.requests import ANSWER_FIELDS, OUTPUT_CAP_FIELDS, PASSED_ON, most_output_tokens
from twoclocks.providers.config import Endpoint
from twoclocks.providers.exchange import Path, Request
from twoclocks.providers.params import CAP_FIELDS
from twoclocks.text import excerpt

_REROUTING = ("models", "fallbacks", "api_base", "base_url", "extra_body")
"""Fields by which a router or a proxy takes a call to another model or address."""
_READ_HERE = ("model", *OUTPUT_CAP_FIELDS, *ANSWER_FIELDS, *_REROUTING)
_CAPS_THAT_COUNT = {
    "/chat/completions": CAP_FIELDS,
    "/responses": ("max_output_tokens",),
    "/messages": ("max_tokens",),
}


@dataclass(frozen=True)
class Permit:
    """One kind of call that was submitted. `model` is None for an app that chooses its own.

    `params` are the fields of the body that its owner wrote, which pass unquestioned.
    """

    endpoint: Endpoint
    paths: tuple[Path, ...]
    model: str | None
    params: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def to_chat(cls, endpoint: Endpoint, model: str, params: Mapping[str, Any] | None = None) -> "Permit":
        path: Path = "/messages" if endpoint.api == "anthropic" else "/chat/completions"
        return cls(endpoint, (path,), model, params or {})


def permitted(request: Request, permits: Sequence[Permit], *, capped: bool) -> Request:
    """The request, with its model and output cap read from its own body. Raises `BadInput` if it may not be sent.

    `permits` are those of its endpoint. `capped` says that its model is under a cap on tokens or dollars.
    """
    # A null cap could take the real one's place when the client renames that.
    body = {n: v for n, v in request.body.items() if v is not None or n not in OUTPUT_CAP_FIELDS}
    matching = [one for one in permits if request.path in one.paths and one.model in (None, request.model)]
    if not matching or body.get("model") != request.model:
        raise BadInput(
            f"What was submitted makes no call to {excerpt(str(body.get('model')), 80)} at {request.path}."
        )
    added = {
        name: value
        for name, value in body.items()
        if name == "model" or not any(name in one.params and one.params[name] == value for one in matching)
    }
    for name in added:
        # Some servers read a field's name in any case.
        if name in _REROUTING or (name.casefold() in _READ_HERE and name not in _READ_HERE):
            raise BadInput(
                f"`{name}` could change where a call goes or what it costs. Give it under `params`."
            )
    if capped and (what := _with_no_bound(request, added)):
        raise BadInput(f"The request has {what}, so it cannot go under a cap on tokens or dollars.")
    headers = {name: value for name, value in request.headers.items() if name in PASSED_ON}
    return replace(request, body=body, max_tokens=most_output_tokens(request.path, body), headers=headers)


def _with_no_bound(request: Request, added: dict[str, Any]) -> str | None:
    body = request.body
    for name in (*OUTPUT_CAP_FIELDS, *ANSWER_FIELDS):
        if (value := body.get(name)) is not None and not (type(value) in (int, float) and 1 <= value <= 1e9):
            return f"a `{name}` that is no count"
    if (fields := _CAPS_THAT_COUNT.get(request.path)) and not any(body.get(name) for name in fields):
        return "no output cap"
    what = unbounded(replace(request, body=added))
    return what and f"{what}, whose cost has no bound"
