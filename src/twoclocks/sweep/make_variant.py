"""From a sweep's settings to its variants, ready to answer."""

from pathlib import Path

from twoclocks.gateway.route import Route
from twoclocks.ledger.store import Store
from twoclocks.sweep.make_app import make_app
from twoclocks.sweep.make_model import make_model
from twoclocks.sweep.spec import SweepSpec
from twoclocks.variants.base import App
from twoclocks.variants.model import ModelVariant

Variant = ModelVariant | App


def make_variant(
    spec: SweepSpec, name: str, root: Path, ledger: Store | None = None, route: Route | None = None
) -> Variant:
    """The named variant, with what it takes from its sweep. Raises `BadInput` if it could never answer."""
    return (
        make_model(spec, name) if spec.variants[name].is_model else make_app(spec, name, root, ledger, route)
    )
