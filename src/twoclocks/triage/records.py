"""A triage's own log in the ledger, `triages/NAME`."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pydantic import Field

from twoclocks.clock import Clock
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.log import Log, LogState
from twoclocks.ledger.records import Layout, Record
from twoclocks.ledger.store import Store, checked_name
from twoclocks.providers.config import Endpoint
from twoclocks.providers.exchange import DEFAULT_MAX_TOKENS
from twoclocks.settings import Settings
from twoclocks.triage.extract import DEFAULT_SLICE_TOKENS, MAX_SLICE_TOKENS, MIN_SLICE_TOKENS, Extract


class TriageSettings(Settings):
    """What a triage asks, and of whom. `models` go from cheap to strong."""

    endpoint: Endpoint
    models: list[str] = Field(min_length=1)
    slice_tokens: int = Field(DEFAULT_SLICE_TOKENS, ge=MIN_SLICE_TOKENS, le=MAX_SLICE_TOKENS)
    max_tokens: int = Field(DEFAULT_MAX_TOKENS, gt=0)


@dataclass(kw_only=True, slots=True)
class TriagePlanRecord(Record):
    """What a worker needs, as JSON: the `settings`, with no key, and the scrubbed lines. A later one changes limits."""

    KIND = "plan"

    settings: str
    extract: str


@dataclass(kw_only=True, slots=True)
class QuestionRecord(Record):
    """What came of one question. `sent` holds the numbers of its lines, and `tokens` is its charge."""

    step: int
    model: str
    tokens: int
    label: str
    reason: str
    sent: list[int] = field(default_factory=list)
    move: str | None = None
    not_before: float | None = None


@dataclass(kw_only=True, slots=True)
class StepRecord(QuestionRecord):
    """An answer, checked. `quoted` are the lines that it cites truly, and `move` is what the ladder did next."""

    KIND = "step"

    output: str
    quoted: list[int]


@dataclass(kw_only=True, slots=True)
class WaitingRecord(QuestionRecord):
    """A question that was deferred."""

    KIND = "deferred"


LAYOUT = Layout("state", TriagePlanRecord, StepRecord, WaitingRecord)


class TriageState(LogState):
    """A triage as its log shows it. Of two runs that answer one step, the first wins."""

    def __init__(self) -> None:
        self.plan: TriagePlanRecord | None = None
        self.history: list[QuestionRecord] = []

    @property
    def steps(self) -> list[StepRecord]:
        return [record for record in self.history if isinstance(record, StepRecord)]

    def apply(self, records: Iterable[Record]) -> None:
        for record in records:
            if isinstance(record, TriagePlanRecord):
                self.plan = record
            elif isinstance(record, QuestionRecord):
                self.history.append(record)

    def refusals(self, records: Sequence[Record]) -> list[str | None]:
        taken = len(self.steps)
        return ["taken" if isinstance(r, QuestionRecord) and r.step <= taken else None for r in records]


async def open_triage(store: Store, name: str, clock: Clock) -> Log[TriageState]:
    return await Log(LogFiles(store, f"triages/{checked_name(name)}", LAYOUT), TriageState(), clock).open()


async def store_plan(store: Store, prefix: str, settings: TriageSettings, extract: Extract) -> str:
    """Gives the triage's name. The same question has the same name, so asking it again resumes it."""
    lines, clock = extract.to_json(), Clock()
    endpoint = settings.endpoint.identity or f"block {settings.endpoint.block}"
    question = endpoint + settings.model_dump_json(exclude={"endpoint"}) + lines
    name = f"{checked_name(prefix)}-{hashlib.sha256(question.encode()).hexdigest()[:12]}"
    log = await open_triage(store, name, clock)
    # A default that was not given must not replace what the ledger remembers of the endpoint.
    written = settings.model_dump_json(exclude_unset=True)
    if not log.state.plan or log.state.plan.settings != written:
        await log.append(TriagePlanRecord(at=clock.wall(), settings=written, extract=lines))
    return name
