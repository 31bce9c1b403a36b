"""The records of a sweep's log, `sweeps/NAME`.

A score after the first stands as the last `score` or `score_deferred` record with its `score_key` and the
`answered_at` of the unit's answer, under whichever unit and name it was written. When scorers are reordered, a
result is copied from one kind of record to the other.
"""

from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any, NotRequired, TypedDict

from twoclocks.data_origin import DataOrigin
from twoclocks.errors import BadInput, NoSuchSweep
from twoclocks.ledger import format1
from twoclocks.ledger.calls import CallRecord, ReplyRecord
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.records import Layout, Record
from twoclocks.ledger.store import Store, checked_name, subfolders
from twoclocks.process import Process
from twoclocks.text import letters, short_name

IDLE_MARKS = "control/idle"
"""Holds `NAME.N` for a sweep that had nothing to resume after N commits, so that it is read only once."""

EVERY_PART = ""
"""In the `parts` of a unit that was stopped, this stands for each that its scorer gives elsewhere."""


class State(StrEnum):
    """The kinds of record, as the column `state` names them."""

    PLAN = "plan"
    SCHEDULED = "scheduled"
    CLAIM = "claim"
    PREFLIGHT = "preflight"
    INTENT = "intent"
    CALL = CallRecord.KIND
    REPLY = ReplyRecord.KIND
    ANSWER = "answer"
    TERMINAL = "terminal"
    DEFERRED = "deferred"
    SCORE = "score"
    SCORE_DEFERRED = "score_deferred"
    END = "end"


class Error(StrEnum):
    """Why a terminal record has no score. Repeating the call would not clear it."""

    CASE_REJECTED = "case_rejected"
    SCORER_ERROR = "scorer_error"
    FUNCTION_ERROR = "function_error"
    NO_OUTPUT = "no_output"
    REJECTED_BY_USER = "rejected_by_user"


class Origin(TypedDict):
    """How a sweep was started. `command` resumes it, and `ledger` is the address that it was given, if any."""

    command: str
    ledger: str | None
    submitted: bool


class ScorerDetail(TypedDict):
    """What a reader needs of a scorer. A `pairwise` one grades candidates against the baseline's answer.

    `is_copy` says that an earlier scorer has the same settings, so that the two share their scores.
    """

    name: str
    score_range: list[float] | None
    pairwise: bool
    is_copy: bool
    digest: NotRequired[str]
    version: NotRequired[int]


class PlanDetail(Origin):
    """A plan's settings, and what a reader needs of them without loading the user's code.

    `pass_number` counts the uses of `--fresh`, and `fresh` says that the latest is being finished. `default_cap`
    and `holding` name the variants that have no `max_tokens` of their own, and those with `on_lost: hold`.
    """

    spec: dict[str, Any]
    digest: str
    reopened: list[str]
    pass_number: int
    fresh: bool
    default_cap: list[str]
    holding: list[str]
    scorers: NotRequired[list[ScorerDetail]]
    data: NotRequired[DataOrigin | None]
    score_range: list[float] | None


class ClaimDetail(Origin):
    shard: int
    shards: int
    label: str | None
    flow_run: str | None
    host: dict[str, Any] | None
    process: NotRequired[Process | None]


@dataclass(kw_only=True, slots=True)
class PlanRecord(Record):
    """A revision of the sweep, or new settings for the same one."""

    KIND = State.PLAN

    revision: int
    detail: PlanDetail


@dataclass(kw_only=True, slots=True)
class ClaimRecord(Record):
    """A run's start. It takes its shard from every earlier run."""

    KIND = State.CLAIM

    run: str
    revision: int
    detail: ClaimDetail


@dataclass(kw_only=True, slots=True)
class PreflightRecord(Record):
    """A throwaway call, made before any case is sent. `detail` has its `endpoint` and `model`."""

    KIND = State.PREFLIGHT

    run: str
    detail: dict[str, str]
    tokens: int
    latency_s: float
    reason: str | None = None
    message: str | None = None


@dataclass(kw_only=True, slots=True)
class EndRecord(Record):
    """A run's orderly end."""

    KIND = State.END

    run: str
    message: str | None = None


@dataclass(kw_only=True, slots=True)
class UnitRecord(Record):
    """A record about one unit."""

    key: str
    case_id: str
    variant: str
    repeat: int


@dataclass(kw_only=True, slots=True)
class ScheduledRecord(UnitRecord):
    """A unit of a revision, in its plan's commit. `expected`, `tags` and `images` are JSON.

    `score_keys` has a key for each scorer after the first, with spaces between them.
    """

    KIND = State.SCHEDULED

    revision: int
    position: int
    call_key: str
    cluster: int | None = None
    score_keys: str | None = None
    expected: str = "[]"
    tags: str = "[]"
    case: dict[str, Any] = field(default_factory=dict)
    images: str | None = None


@dataclass(kw_only=True, slots=True)
class MoveRecord(UnitRecord):
    """A change of a unit's state. It has no `run` if a person made it, and no `attempt` if no intent led to it."""

    run: str | None = None
    attempt: int | None = None
    attempt_id: str | None = None


@dataclass(kw_only=True, slots=True)
class IntentRecord(MoveRecord):
    """The start of an attempt. A model variant makes one call, so this is also the record of that call."""

    KIND = State.INTENT

    reservation: str | None = None
    reserved_tokens: int | None = None
    reserved_nanodollars: int | None = None


@dataclass(kw_only=True, slots=True)
class OutputRecord(MoveRecord):
    """A move that may hold a variant's output. `tokens` is what a model variant's one call cost."""

    call_key: str | None = None
    output: str | None = None
    structured: bool | None = None
    stopped: str | None = None
    diverged: str | None = None
    thinking: str | None = None
    stderr: str | None = None
    transcript: str | None = None
    truncated: bool | None = None
    served_model: str | None = None
    answered_at: float | None = None
    latency_s: float | None = None
    tokens: int | None = None
    nanodollars: int | None = None
    cost: dict[str, Any] | None = None


@dataclass(kw_only=True, slots=True)
class AnswerRecord(OutputRecord):
    """An output that a slow scorer has yet to score."""

    KIND = State.ANSWER


@dataclass(kw_only=True)
class ScorerResult:
    """The columns of a record that hold a score, or else an `Error` as its `reason`.

    `applies` is False if the scorer does not apply to the unit. `parts` has the `passed`, `score` and `pass_decides`
    of each named part of the score, and `part_texts` its `extracted`, `message` and `detail`.
    """

    __slots__ = ()  # Only one of a record's bases may have slots.

    passed: bool | None = None
    score: float | None = None
    pass_decides: bool | None = None
    judge_cost: dict[str, Any] | None = None
    extracted: str | None = None
    found: bool | None = None
    detail: dict[str, Any] | None = None
    reason: str | None = None
    message: str | None = None
    applies: bool | None = None
    parts: dict[str, Any] | None = None
    part_texts: dict[str, Any] | None = None


@dataclass(kw_only=True, slots=True)
class TerminalRecord(ScorerResult, OutputRecord):
    """The unit's one result, which is that of its leading scorer."""

    KIND = State.TERMINAL


@dataclass(kw_only=True, slots=True)
class DeferredRecord(MoveRecord):
    """The named reason why a unit waits."""

    KIND = State.DEFERRED

    reason: str
    message: str = ""
    not_before: float | None = None
    tokens: int | None = None
    nanodollars: int | None = None


@dataclass(kw_only=True, slots=True)
class ScoreRecord(ScorerResult, UnitRecord):
    """The one result of a scorer after the first, for the answer that was given at `answered_at`.

    It does not move its unit.
    """

    KIND = State.SCORE

    run: str | None = None
    score_key: str
    scorer: str
    answered_at: float


@dataclass(kw_only=True, slots=True)
class ScoreDeferredRecord(DeferredRecord):
    """The named reason why such a score waits. It does not move its unit either."""

    KIND = State.SCORE_DEFERRED

    score_key: str
    scorer: str
    answered_at: float | None = None


RESULT_COLUMNS = [column.name for column in fields(ScorerResult)]

LAYOUT = Layout(
    "state",
    *(PlanRecord, ClaimRecord, EndRecord, ScheduledRecord, IntentRecord, AnswerRecord, TerminalRecord),
    *(DeferredRecord, PreflightRecord, CallRecord, ReplyRecord),
    *(ScoreRecord, ScoreDeferredRecord),
    from_format_1=format1.sweep_rows,
)


def unit_name(case_id: str, variant: str, repeat: int) -> str:
    return (
        f"{short_name(case_id, 100)} · {short_name(variant, 60)}{f' · repeat {repeat + 1}' if repeat else ''}"
    )


def sweep_files(store: Store, name: str) -> LogFiles:
    return LogFiles(store, f"sweeps/{checked_name(name)}", LAYOUT, deletable=True)


def sweep_names(store: Store) -> list[str]:
    return subfolders(store, "sweeps")


def existing_sweep(store: Store, name: str) -> LogFiles:
    try:
        files = sweep_files(store, name)
    except BadInput as error:
        raise BadInput(f"{error}{_suggestion(name, sweep_names(store))}") from None
    if not files.exists():
        names = sweep_names(store)
        raise NoSuchSweep(
            f"There is no sweep named {name!r} in the ledger at {store.address}. "
            f"Its sweeps: {', '.join(names[:20]) or 'none'}.{_suggestion(name, names)}"
        )
    return files


def _suggestion(name: str, names: list[str]) -> str:
    """Offers the stored names with the same letters and digits, as `My Sums.csv` is stored as `My-Sums`."""
    alike = [other for other in names if other != name and letters(other) == letters(name)]
    return f" Did you mean {' or '.join(alike)}?" if alike else ""
