"""The credentials in a sweep's settings, and how they are kept out of the ledger."""

from twoclocks import masking
from twoclocks.sweep.spec import SweepSpec


def remember_keys(spec: SweepSpec) -> None:
    """Mask the sweep's keys from now on. Call it before the user's code is loaded."""
    endpoints = spec.endpoints()
    masking.remember(
        values=[endpoint.api_key.get_secret_value() for endpoint in endpoints if endpoint.api_key],
        variables=[endpoint.api_key_env for endpoint in endpoints if endpoint.api_key_env],
    )
