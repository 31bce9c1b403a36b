"""A worker's link to `twoclocks up`. A token opens no block, so `up` tells it what its run needs of them."""

import functools
import os

from prefect.settings import get_current_settings

from twoclocks.calls.remote import RunLink
from twoclocks.errors import TwoclocksError
from twoclocks.ledger.http import HttpStore, is_token

TAKEN_RUN = "TWOCLOCKS_TAKEN_RUN"
"""The flow run that the worker took, for processes that run other flows on its behalf."""

_connected = functools.cache(lambda url, token, process: HttpStore(url, token))


def plane_of_token() -> HttpStore | None:
    """The control plane, if this process has a worker's token for it."""
    api = get_current_settings().api
    login = api.auth_string.get_secret_value() if api.auth_string else ""
    # A fork must not share its parent's connections.
    return _connected(api.url, login, os.getpid()) if api.url and is_token(login) else None


def up_in_use() -> HttpStore | None:
    """The control plane, if this process's Prefect server is a `twoclocks up`. It asks the server."""
    api = get_current_settings().api
    if not (api.url and api.auth_string):
        return None
    try:
        store = HttpStore(api.url, api.auth_string.get_secret_value())
        store.list("control")
    except TwoclocksError:
        return None
    return store


def run_link() -> RunLink | None:
    """The link of the run that this process works for, if it has a token."""
    flow_run = os.environ.get(TAKEN_RUN) or os.environ.get("PREFECT__FLOW_RUN_ID")
    return RunLink(plane, flow_run) if flow_run and (plane := plane_of_token()) else None
