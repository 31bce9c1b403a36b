"""What a command or the Python API hands to a flow that it runs in its own process, and what it gets back.

Flow parameters are small and are shown in the UI, so cases and keys do not travel that way. A deployed run has
no such caller, and takes its sweep from the ledger.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from twoclocks.calls.caller import Caller
from twoclocks.ledger.store import Store
from twoclocks.providers.exchange import Transport
from twoclocks.sweep.job import Job
from twoclocks.sweep.run import SweepRun

if TYPE_CHECKING:
    from prefect.client.schemas.objects import State

    from twoclocks.drill.run import Drill

Work = TypeVar("Work", "LocalRun", "Drill")


class Watcher:
    """Whoever follows a run from the same process. This one does nothing."""

    def say(self, text: str) -> None:
        """Pass a line on to the user."""

    async def follow(self, run: SweepRun) -> None:
        """Runs beside the sweep from its claim on, and is cancelled when that ends."""


@dataclass(frozen=True)
class LocalRun:
    """A job for the sweep flow. Its lease counts from `started`, or else from the flow's start.

    The drill gives its own `store` and `transport`, and is `offline` if they spend nothing real.
    """

    job: Job
    started: float | None
    watcher: Watcher = field(default_factory=Watcher)
    store: Store | None = None
    transport: Transport | None = None
    offline: bool = False
    caller: Caller | None = None
    """One that is shared with the sweeps that run beside this one."""


@dataclass(frozen=True)
class Ending:
    """The state that a flow chose to end in, and its result, which no state can carry."""

    state: "State[Any]"
    result: Any = None


@dataclass(frozen=True)
class Handover:
    """A flow's `work`, if its parameters cannot hold that. `ended` is told before Prefect's server is."""

    work: "LocalRun | Drill | None"
    ended: Callable[[Ending], None]


HANDOVER: ContextVar[Handover | None] = ContextVar("handover", default=None)


def handed(kind: type[Work]) -> Work | None:
    """The work that the current flow was handed. A deployed run has none."""
    handover = HANDOVER.get()
    return handover.work if handover and isinstance(handover.work, kind) else None
