"""Links from Prefect's UI to the pages that `twoclocks up` serves. Where none serves them, there is no link."""

from dataclasses import dataclass
from urllib.parse import quote, urlencode

from prefect.context import FlowRunContext
from prefect.settings import get_current_settings

from twoclocks.home import up_record
from twoclocks.ledger.store import Store

_DEPLOYED_BY_UP = ("packaged-", "own-")
"""How the version of a deployment begins, if `up` made it."""


@dataclass(frozen=True)
class Pages:
    """A sweep's pages. `origin` is the address by which this process knows `up`, and each path lies under it."""

    origin: str
    sweep: str

    @property
    def report(self) -> str:
        return f"/view/sweeps/{quote(self.sweep, safe='')}"

    def case(self, case_id: str, variant: str, repeat: int) -> str:
        query = urlencode({"case": case_id, "variant": variant, "repeat": repeat}, quote_via=quote)
        return f"{self.report}?{query}"


def pages_of(sweep: str, store: Store, *, default_ledger: bool) -> Pages | None:
    """The sweep's pages, if the current flow run reports to an `up` that serves its ledger."""
    origin = (get_current_settings().api.url or "").rstrip("/").removesuffix("/api")
    context, up = FlowRunContext.get(), up_record()
    version = (context and context.flow_run and context.flow_run.deployment_version) or ""
    served = (
        store.address == origin
        or (up.get("url"), up.get("ledger")) == (origin, store.address)
        or (default_ledger and version.startswith(_DEPLOYED_BY_UP))
    )
    return Pages(origin, sweep) if served else None
