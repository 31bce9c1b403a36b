"""Which endpoint takes each app's calls. None is ever guessed: an app that is given none is left alone."""

import os
from typing import Any

from twoclocks.errors import BadInput
from twoclocks.gateway.route import Route
from twoclocks.providers.config import Endpoint, Limits
from twoclocks.providers.params import for_chat
from twoclocks.settings.validation import validated
from twoclocks.sweep.spec import SweepSpec

_NEED_A_ROUTE = ("model", "params", "max_calls", "max_tokens_total")
_READ_BY_THE_APP = ("stream", "stream_options", "input")


def make_routes(spec: SweepSpec) -> dict[str, Route]:
    """For each function and command whose calls have somewhere to go. Raises `BadInput` for a limit on nothing."""
    apps = [name for name, variant in spec.variants.items() if variant.is_local_app]
    routes = {name: route for name in apps if (route := _route(spec, name))}
    if (
        spec.endpoint
        and has_limits(spec.endpoint)
        and not (spec.uses_its_endpoint or spec.lends_its_endpoint)
    ):
        raise BadInput(
            "Nothing in this sweep calls the sweep's endpoint through twoclocks, so its limits would hold nothing. "
            "Remove them, or move them to the endpoint that is called. The calls of an `http` app cannot be limited."
        )
    return routes


def has_limits(endpoint: Endpoint) -> bool:
    """Whether the sweep declares a limit for it. `unlimited` is none."""
    declared: list[Limits] = [
        endpoint.limits,
        endpoint.block_limits or Limits(),
        *endpoint.model_limits.values(),
    ]
    return any(value not in (None, "unlimited") for limits in declared for _, value in limits)


def _route(spec: SweepSpec, name: str) -> Route | None:
    variant = spec.variants[name]
    if endpoint := variant.endpoint or (spec.endpoint if spec.takes_its_endpoint(variant) else None):
        endpoints: tuple[Endpoint | None, Endpoint | None] = endpoint, endpoint
        params = spec.params | variant.params
    else:
        endpoints, params = _from_environment(), variant.params
        if spec.endpoint and any(endpoints):
            openai, anthropic = (_beside(spec.endpoint, name, one) for one in endpoints)
            endpoints = openai, anthropic
    if not any(endpoints):
        if given := [setting for setting in _NEED_A_ROUTE if getattr(variant, setting)]:
            raise BadInput(
                f"{name}: `{given[0]}` would hold nothing, since the app's calls do not pass through twoclocks. "
                "Give the variant an `endpoint`."
            )
        return None
    for_chat(params)
    if changed := [field for field in _READ_BY_THE_APP if field in params]:
        raise BadInput(f"params: remove `{changed[0]}`; that is for the app of {name} to choose.")
    return Route(*endpoints, variant.model, params, variant.max_calls, variant.max_tokens_total)


def _beside(sweeps: Endpoint, app: str, own: Endpoint | None) -> Endpoint | None:
    """The sweep's endpoint, if the environment names the same. Its limits must not seem to hold for another."""
    if own and own.url == sweeps.url:
        return sweeps
    if own and has_limits(sweeps):
        raise BadInput(
            f"The calls of {app} would go to {own.url}, as the environment says, and the limits of the sweep's "
            "endpoint would not hold for them. Give the variant an `endpoint`, or a `model` to use the sweep's."
        )
    return own


def _from_environment() -> tuple[Endpoint | None, Endpoint | None]:
    """Where the SDKs would send the calls, if the user has said."""
    openai = _endpoint(["OPENAI_BASE_URL", "OPENAI_API_BASE"], "", {"OPENAI_API_KEY": "openai"})
    keys = {
        "ANTHROPIC_API_KEY": "anthropic",
        "ANTHROPIC_AUTH_TOKEN": "openai",
    }  # The second is sent as a bearer.
    return openai, _endpoint(["ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"], "/v1", keys)


def _endpoint(variables: list[str], path: str, keys: dict[str, str]) -> Endpoint | None:
    if not (variable := next((name for name in variables if os.environ.get(name, "").strip()), None)):
        return None
    settings: dict[str, Any] = {"url": os.environ[variable].strip().rstrip("/") + path}
    if key := next((name for name in keys if os.environ.get(name, "").strip()), None):
        settings |= {"api_key_env": key, "api": keys[key]}
    return validated(Endpoint, settings, f"The variable {variable}")
