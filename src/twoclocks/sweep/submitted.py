"""A sweep taken from the ledger alone, as a deployed run does."""

from datetime import UTC, datetime
from pathlib import Path

from twoclocks import PROCESS_START
from twoclocks.errors import BadInput
from twoclocks.ledger.store import Store
from twoclocks.sweep.launch import Launch
from twoclocks.sweep.plan import stored_sweep
from twoclocks.sweep.records import existing_sweep
from twoclocks.sweep.spec import SweepSpec
from twoclocks.yamlfile import validated


def submitted_launch(
    store: Store,
    name: str,
    *,
    new_name: str | None = None,
    model: str | None = None,
    limit: int | None = None,
) -> Launch:
    """The user's Python files are looked for in the working folder, which a deployment's pull step fills."""
    spec, cases = stored_sweep(existing_sweep(store, name))
    settings = spec.model_dump(mode="json", exclude_unset=True)
    if new_name:
        settings["name"] = new_name.replace("{date}", datetime.now(UTC).date().isoformat())
    if (model or limit) and settings["name"] == name:
        raise BadInput(f"Another model or limit needs a new name, so that {name} keeps its own results.")
    if limit:
        settings["limit"] = limit
    if model:
        variant, last = settings["variants"].popitem()
        if model in settings["variants"]:
            raise BadInput(f"{name} already has a variant named {model}.")
        settings["variants"][model if variant == last.get("model") else variant] = last | {"model": model}
    spec = validated(SweepSpec, settings, f"The sweep {name}")
    return Launch(spec, Path.cwd(), f"twoclocks submit {spec.name}", PROCESS_START, cases)
