"""`twoclocks.client_settings`: how a callable that runs in this process sends its calls through twoclocks."""

import contextlib
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Literal

_environment: ContextVar[Mapping[str, str] | None] = ContextVar("twoclocks_client_settings", default=None)


def client_settings(api: Literal["openai", "anthropic"] = "openai") -> dict[str, Any]:
    """The `base_url` and `api_key` for the unit that is running, as in `OpenAI(**twoclocks.client_settings())`.

    Call it inside the function, since each unit has its own. It is empty wherever the SDK should read the
    environment as usual: outside a sweep, in an app's own process, and if the calls have nowhere to go.
    """
    if api not in ("openai", "anthropic"):
        raise ValueError(f"`api` is 'openai' or 'anthropic', not {api!r}")
    given = _environment.get() or {}
    names = {"base_url": f"{api.upper()}_BASE_URL", "api_key": f"{api.upper()}_API_KEY"}
    return {setting: given[name] for setting, name in names.items() if name in given}


@contextlib.contextmanager
def using(environment: Mapping[str, str] | None) -> Iterator[None]:
    """Around one call of a callable, with the variables that an app's own process would be given."""
    before = _environment.set(environment)
    try:
        yield
    finally:
        _environment.reset(before)
