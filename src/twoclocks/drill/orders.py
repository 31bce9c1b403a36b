"""What a seed decides, and the orders for each process of a drill."""

import random
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from pydantic import Field

from twoclocks.settings import Settings
from twoclocks.sweep.options import RunOptions

MAX_RUNS = 10_000


class DrillSettings(Settings):
    """A drill's settings. Run n has the seed `kill_seed + n - 1`. `concurrency` and `label` are for real calls."""

    runs: int = Field(default=20, ge=1, le=MAX_RUNS)
    kill_seed: int = Field(default=1, ge=0, le=10**12)
    live: bool = False
    concurrency: int | None = Field(default=None, ge=1, le=1024)
    label: str = "drill"


class KillPoint(StrEnum):
    """Where in a call a process is killed."""

    BEFORE_CALL = "before the call"
    AFTER_REPLY = "after the reply"
    HALF_WRITTEN = "commit half written"
    UNACKNOWLEDGED = "commit unacknowledged"


class Shortage(StrEnum):
    """What cuts the first resume short."""

    LEASE = "short lease"
    CAP = "spent cap"


@dataclass(frozen=True)
class Kill:
    """When to kill a process. `call` counts from 1, and leaves out preflights."""

    point: KillPoint
    call: int


def seeded(seed: int, calls: int, *, live: bool) -> tuple[Kill, Shortage | None]:
    """Any twelve seeds in a row pair every point with every shortage. A live run never changes the real caps."""
    shortage = (None if live else Shortage.CAP, Shortage.LEASE, None)[seed % 3]
    last = max(calls // 2, 1) if shortage else calls  # A shortage needs work to refuse.
    return Kill(list(KillPoint)[seed % 4], random.Random(seed).randint(1, last)), shortage


@dataclass(frozen=True)
class RealLedger:
    """The ledger that meters real calls. A deployed run reaches it through the ledger block."""

    address: str | None
    deployed: bool = False


class Orders(Settings):
    """What one process of a drill is to do.

    `work` holds the stored sweep and the clean replies, and `ledger` is the scratch ledger of its run.
    With `real_ledger` its calls are real, and are metered there. When they are not, `cap` is the requests a
    day of each endpoint in `capped`. `delay_s` is the least time that a call takes.
    """

    name: str
    source: str
    root: Path
    work: Path
    ledger: Path
    options: RunOptions
    real_ledger: RealLedger | None = None
    recording: bool = False
    kill: Kill | None = None
    cap: int | None = None
    capped: list[str] = Field(default_factory=list)
    delay_s: float = 0.0

    @property
    def calls_file(self) -> Path:
        return self.ledger.with_suffix(".calls")

    @property
    def output_file(self) -> Path:
        return self.ledger.with_suffix(".log")
