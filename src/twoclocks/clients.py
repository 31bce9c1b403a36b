"""`twoclocks.client_settings`: how a callable that runs in this process sends its calls through twoclocks."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Literal

_environment: ContextVar[Mapping[str, str] | None] = ContextVar("twoclocks_client_settings", default=None)
_metered_units: list[Callable[[str], None]] = []
"""How to tell each metered unit that is running that its calls have gone astray."""
_OFF_THREAD = (
    "client_settings() was called on a thread that belongs to no unit, so its calls would not be metered. "
    "Call it in the function itself, and hand the client to your threads."
)


def client_settings(api: Literal["openai", "anthropic"] = "openai") -> dict[str, Any]:
    """The `base_url` and `api_key` for the unit that is running, as in `OpenAI(**twoclocks.client_settings())`.

    Call it inside the function, since each unit has its own. It is empty wherever the SDK should read the
    environment as usual: outside a sweep, in an app's own process, and if the calls have nowhere to go.
    """
    if api not in ("openai", "anthropic"):
        raise ValueError(f"`api` is 'openai' or 'anthropic', not {api!r}")
    if (given := _environment.get()) is None and _metered_units:
        for tell in list(_metered_units):
            tell(_OFF_THREAD)
        raise RuntimeError(_OFF_THREAD)
    names = {"base_url": f"{api.upper()}_BASE_URL", "api_key": f"{api.upper()}_API_KEY"}
    return {setting: given[name] for setting, name in names.items() if given and name in given}


@contextlib.contextmanager
def using(environment: Mapping[str, str], astray: Callable[[str], None]) -> Iterator[None]:
    """Around one call of a callable, with the variables that an app's own process would be given."""
    before = _environment.set(environment)
    if environment:
        _metered_units.append(astray)
    try:
        yield
    finally:
        _environment.reset(before)
        if environment:
            _metered_units.remove(astray)
