"""The credentials in a sweep's settings, and how they are kept out of the ledger."""

import re
from collections.abc import Callable
from typing import Any

from twoclocks import masking
from twoclocks.errors import BadInput
from twoclocks.sweep.spec import SweepSpec

_SENT_TO_A_MODEL = ("params", "prompt", "system", "messages", "turns", "tools", "args", "command", "body")
_CREDENTIAL_FIELD = re.compile(
    r"(?:.*[_-])?(?:api[_-]?key|authorization|password|secret(?:[_-]access)?(?:[_-]key)?"
    r"|(?:access|auth|api|bearer|session)[_-]?token)",
    re.I,
)


def remember_keys(spec: SweepSpec) -> None:
    """Mask the sweep's keys from now on. Call it before the user's code is loaded."""
    endpoints = spec.endpoints()
    masking.remember(
        values=[endpoint.api_key.get_secret_value() for endpoint in endpoints if endpoint.api_key],
        variables=[endpoint.api_key_env for endpoint in endpoints if endpoint.api_key_env]
        + [name for endpoint in endpoints for name in endpoint.variables]
        + [name for variant in spec.variants.values() if variant.http for name in variant.http.variables],
    )


def check_params(spec: SweepSpec) -> None:
    """Refuse a credential under `params` that the ledger would have to store, since no variable holds it."""
    for holder in (spec, *spec.named_scorers.values(), *spec.variants.values()):
        if field := _unmasked_credential(getattr(holder, "params", None)):
            raise BadInput(
                f"params: `{field}` holds a credential, and params are stored in the ledger. Give the "
                "endpoint's key with api_key_env. If the request's body needs this value, also set it in a "
                "variable whose name ends in _KEY: the ledger then holds only that name."
            )
    for name, variant in spec.variants.items():
        flags = dict(re.findall(r"--([\w-]+)[= ]([^\s$]+)(?!\S)", " ".join(variant.command or ())))
        given = [variant.args, variant.http and variant.http.body, flags]
        if field := _unmasked_credential(given):
            raise BadInput(
                f"{name}: `{field}` holds a credential, and a variant's settings are stored in the ledger. Let the app "
                "read it from the environment, or also set it in a variable whose name ends in _KEY."
            )


def check_headers(spec: SweepSpec) -> None:
    """Refuse variants of one model that headers alone send to different places: they would share answers."""
    seen: dict[tuple[str, str], tuple[str, object]] = {}
    for name, variant in spec.variants.items():
        if variant.is_model and variant.model and (endpoint := variant.endpoint or spec.endpoint):
            sent = endpoint.headers, endpoint.query
            first, first_sent = seen.setdefault((endpoint.identity, variant.model), (name, sent))
            if sent != first_sent:
                raise BadInput(
                    f"The endpoints of {first!r} and {name!r} differ only in their headers or query, which do "
                    "not tell their answers apart. Give each endpoint an `id` of its own."
                )


def masked_settings(spec: SweepSpec) -> Any:
    """The sweep as the ledger stores it: JSON, with a marker for each secret in its prompts and params."""
    return _in_what_is_sent(masking.mask, spec.model_dump(mode="json", exclude_unset=True))


def unmasked_settings(stored: Any) -> Any:
    """What `masked_settings` was given. Raises `BadInput` if this process lacks one of its variables."""
    return _in_what_is_sent(_restored, stored)


def _restored(text: str) -> str:
    if left := masking.MARKER.search(text := masking.unmask(text)):
        raise BadInput(
            f"This sweep's prompt or params hold a secret, which the ledger does not store. Set {left[1]} here too."
        )
    return text


def _in_what_is_sent(change: Callable[[str], str], settings: Any) -> Any:
    if not isinstance(settings, dict):
        return settings
    return {
        name: masking.in_each_text(change, value)
        if name in _SENT_TO_A_MODEL
        else _in_what_is_sent(change, value)
        for name, value in settings.items()
    }


def _unmasked_credential(value: Any, field: str = "") -> str | None:
    """The name of the first field that is named like a credential, and holds one that `mask` would leave."""
    if isinstance(value, str):
        is_credential = (
            _CREDENTIAL_FIELD.fullmatch(field) and masking.looks_like_a_key(value) and "{{" not in value
        )
        return field if is_credential and masking.mask(value) == value else None
    if isinstance(value, dict):
        return next(filter(None, (_unmasked_credential(item, name) for name, item in value.items())), None)
    if isinstance(value, list):
        return next(filter(None, (_unmasked_credential(item, field) for item in value)), None)
    return None
