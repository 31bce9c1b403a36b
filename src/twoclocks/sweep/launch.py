"""What a command or the Python API hands to a sweep flow that runs in its own process.

Flow parameters are small and shown in the UI, so cases and keys do not travel that way. A deployed run makes
its own launch from the ledger.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from twoclocks.cases.case import Case
from twoclocks.errors import Deferral, Exit
from twoclocks.ledger.parquet import Row
from twoclocks.results.fields import Summary
from twoclocks.sweep.plan import Plan
from twoclocks.sweep.run import SweepRun
from twoclocks.sweep.spec import SweepSpec


@dataclass
class Launch:
    """`plan` is None if it must wait for Prefect, because the sweep names a saved block.

    The flow fills in the fields from `run` on.
    """

    spec: SweepSpec
    root: Path
    command: str
    started: float
    cases: Sequence[Case] | None = None
    plan: Plan | None = None
    say: Callable[[str], None] = lambda text: None

    run: SweepRun | None = None
    lost: Sequence[Row] = ()
    summary: Summary | None = None
    refusal: Deferral | None = None
    exit_status: Exit = Exit.UNFINISHED


LAUNCH: ContextVar[Launch] = ContextVar("launch")
