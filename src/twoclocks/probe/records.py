"""The log of probes, `probes/`. A probe's number is that of its commit.

| `state`    | is                              | also holds                                                     |
|------------|---------------------------------|----------------------------------------------------------------|
| `probe`    | one probe                       | its baseline, hash, changes, noise, samples and diagnosis      |
| `missed`   | a scheduled run that came late  |                                                                |
| `worker`   | a worker that found changes     | its baseline                                                   |
| `schedule` | what the nightly run is to take | `settings`, with no key                                        |

Records of scheduled runs, and schedules, have `due`, `cron` and `zone`, from which missed nights follow.
"""

import json
import os
import socket
from collections.abc import Iterable
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from twoclocks.clock import Clock
from twoclocks.errors import BadInput
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.log import Book, Log
from twoclocks.ledger.parquet import Layout, Row
from twoclocks.ledger.store import Store
from twoclocks.providers.config import Endpoint
from twoclocks.settings import Settings
from twoclocks.text import excerpt

MAX_PAIRS = 500
LAYOUT = Layout(
    state=str,
    at=float,
    run=str,
    box=str,
    baseline=str,
    hash=str,
    previous=int,
    changed=str,
    noise=str,
    samples=str,
    diagnosis=str,
    message=str,
    outcome=str,
    due=float,
    cron=str,
    zone=str,
    settings=str,
)
_JSON = ("baseline", "changed", "noise", "samples", "settings")
_SHOWN = ("box", "at", "outcome", "diagnosis", "message", "previous", "changed", "hash", "baseline", "noise")


class ProbeSettings(Settings):
    endpoint: Endpoint | None = None
    model: str | None = Field(None, min_length=1)
    pairs: int | None = Field(None, ge=1, le=MAX_PAIRS)
    replay_url: str | None = None
    box: str | None = Field(None, min_length=1, max_length=100)
    label: str | None = None

    @field_validator("replay_url")
    @classmethod
    def _base_url(cls, url: str | None) -> str | None:
        return Endpoint._base_url(url) if url else None

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.endpoint and not self.model:
            raise ValueError("an endpoint needs a model to call: give --model")
        if not self.endpoint and (self.model or self.pairs or self.replay_url):
            raise ValueError("a model, pairs and a replay URL need an endpoint: give --url or --endpoint")
        return self


class ProbeBook(Book[None]):
    columns = tuple(name for name in LAYOUT.schema.names if name != "samples")

    def __init__(self) -> None:
        self.rows: list[Row] = []

    def apply(self, rows: Iterable[Row]) -> None:
        for row in rows:
            read = {name: row.get(name) for name in self.columns}
            self.rows.append({k: json.loads(v) if v and k in _JSON else v for k, v in read.items()})

    def probes(self, box: str | None = None) -> list[Row]:
        """Oldest first."""
        return [row for row in self.rows if row["state"] == "probe" and box in (None, row["box"])]

    def last_baseline(self, box: str) -> Row | None:
        return next((row for row in reversed(self.rows) if row["baseline"] and row["box"] == box), None)

    def schedule(self) -> Row | None:
        return next((row for row in reversed(self.rows) if row["state"] == "schedule"), None)

    def find(self, name: str) -> Row:
        """The probe of this number, or else the latest of the box of this name."""
        found = [row for row in self.probes() if str(row["commit"]) == name] or self.probes(name)
        if not found:
            raise BadInput(f"No probe or box is called {excerpt(name)!r}. See `twoclocks probe --history`.")
        return found[-1]


ProbeLog = Log[ProbeBook]


async def open_probes(store: Store) -> ProbeLog:
    return await Log(LogFiles(store, "probes", LAYOUT), ProbeBook(), Clock()).open()


async def commit(log: ProbeLog, state: str, **columns: Any) -> Row:
    """Gives the record as the book now holds it."""
    row = {name: json.dumps(value) if name in _JSON else value for name, value in columns.items()}
    row |= {"state": state, "at": Clock.wall()}
    await log.append(row)
    return next(held for held in reversed(log.book.rows) if held["commit"] == row["commit"])


def result(probe: Row) -> dict[str, Any]:
    """A probe as `--json` gives it."""
    return {"probe": probe["commit"]} | {name: probe[name] for name in _SHOWN}


def samples(log: ProbeLog, probe: Row) -> Any:
    (row,) = log.files.rows(["samples"], [log.files.commit_path(probe["commit"])])
    return json.loads(row["samples"])


def box_name(given: str | None = None, pool: str | None = None) -> str:
    """A name that outlives the machine, where there is one."""
    return given or os.environ.get("TWOCLOCKS_BOX") or pool or socket.gethostname()
