"""Checks on the `params` that a user adds to a request."""

import json
from collections.abc import Mapping
from typing import Any

from twoclocks.errors import BadInput

CAP_FIELDS = ("max_tokens", "max_completion_tokens")
_OTHER_CAPS = ("max_output_tokens", "max_new_tokens", "n_predict", "num_predict")
_NOT_FOR_CHAT = {
    "model": "name the model in the variant",
    "messages": "write `prompt`, `system` or `messages` in the sweep or the variant",
} | dict.fromkeys(_OTHER_CAPS, "write the output cap as max_tokens, so that it is metered")
_NUMBERS = (
    *("temperature", "top_p", "top_k", "min_p", "seed", "top_logprobs", "top_n"),
    *("frequency_penalty", "presence_penalty", "repetition_penalty", "n", "best_of", *CAP_FIELDS),
)


def for_chat(params: Mapping[str, Any]) -> tuple[int | None, dict[str, Any]]:
    """A chat call's output cap, if it has one, and its other params."""
    extra = checked(params, _NOT_FOR_CHAT)
    for name in ("n", "best_of"):
        if extra.get(name) not in (None, 1):
            raise BadInput(f"params: {name} must be 1, since a call has one answer. Use `repeats` for more.")
    caps = [cap for name in CAP_FIELDS if (cap := extra.pop(name, None)) is not None]
    if not all(type(cap) in (int, float) and cap >= 1 and cap == int(cap) for cap in caps):
        raise BadInput("params: max_tokens must be a whole number above 0, since every call reserves it.")
    if len(set(caps)) > 1:
        raise BadInput("params: max_tokens and max_completion_tokens differ. Keep one; either name works.")
    return int(caps[0]) if caps else None, extra


def checked(params: Mapping[str, Any], refused: Mapping[str, str]) -> dict[str, Any]:
    """A copy of the params. `refused` holds advice for each name that may not be among them."""
    for name, value in params.items():
        if name in refused:
            raise BadInput(f"params: remove `{name}`; {refused[name]}.")
        if name in _NUMBERS and isinstance(value, str):
            raise BadInput(f"params: `{name}` is given as text. Write a number, with no quotes.")
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise BadInput(f"params: `{name}` cannot be sent as JSON. Put a date or NaN in quotes.") from None
    return dict(params)
