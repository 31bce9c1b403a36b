"""A triage's own log in the ledger, `triages/NAME`.

| `state`    | is                  | also holds                                                        |
|------------|---------------------|-------------------------------------------------------------------|
| `plan`     | what a worker needs | `settings` (with no key), `extract` (the scrubbed lines), as JSON |
| `step`     | one answer, checked | `sent`, `output`, `quoted`, `move`                                |
| `deferred` | a call that waits   | `not_before`                                                      |

Steps and deferrals have `step`, `model`, `tokens` (the charge), `label` and `reason`.
A step's `move` is what the ladder did next. `sent` and `quoted` are JSON lists of line numbers.
"""

import hashlib
from collections.abc import Iterable, Sequence

from pydantic import Field

from twoclocks.clock import Clock
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.log import Book, Log
from twoclocks.ledger.parquet import Layout, Row
from twoclocks.ledger.store import Store, checked_name
from twoclocks.providers.config import Endpoint
from twoclocks.providers.exchange import DEFAULT_MAX_TOKENS
from twoclocks.settings import Settings
from twoclocks.triage.extract import DEFAULT_SLICE_TOKENS, MAX_SLICE_TOKENS, MIN_SLICE_TOKENS, Extract

LAYOUT = Layout(
    state=str,
    at=float,
    settings=str,
    extract=str,
    step=int,
    model=str,
    sent=str,
    output=str,
    tokens=int,
    label=str,
    reason=str,
    quoted=str,
    move=str,
    not_before=float,
)


class TriageSettings(Settings):
    """`models` go from cheap to strong."""

    endpoint: Endpoint
    models: list[str] = Field(min_length=1)
    slice_tokens: int = Field(DEFAULT_SLICE_TOKENS, ge=MIN_SLICE_TOKENS, le=MAX_SLICE_TOKENS)
    max_tokens: int = Field(DEFAULT_MAX_TOKENS, gt=0)


class TriageBook(Book[str]):
    """A later plan may change limits only. Of two runs that answer one step, the first wins."""

    columns = None

    def __init__(self) -> None:
        self.plan: Row = {}
        self.history: list[Row] = []

    @property
    def steps(self) -> list[Row]:
        return [row for row in self.history if row["state"] == "step"]

    def apply(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if row["state"] == "plan":
                self.plan = row
            else:
                self.history.append(dict.fromkeys(LAYOUT.schema.names) | row)

    def judge(self, rows: Sequence[Row]) -> list[str | None]:
        taken = len(self.steps)
        return ["taken" if row["state"] != "plan" and row["step"] <= taken else None for row in rows]


async def open_triage(store: Store, name: str, clock: Clock) -> Log[TriageBook]:
    return await Log(LogFiles(store, f"triages/{checked_name(name)}", LAYOUT), TriageBook(), clock).open()


async def store_plan(store: Store, prefix: str, settings: TriageSettings, extract: Extract) -> str:
    """Gives the triage's name. The same question has the same name, so asking it again resumes it."""
    lines, clock = extract.to_json(), Clock()
    endpoint = settings.endpoint.identity or f"block {settings.endpoint.block}"
    question = endpoint + settings.model_dump_json(exclude={"endpoint"}) + lines
    name = f"{checked_name(prefix)}-{hashlib.sha256(question.encode()).hexdigest()[:12]}"
    log = await open_triage(store, name, clock)
    # A default that was not given must not replace what the ledger remembers of the endpoint.
    written = settings.model_dump_json(exclude_unset=True)
    if log.book.plan.get("settings") != written:
        await log.append({"state": "plan", "at": clock.wall(), "settings": written, "extract": lines})
    return name
