"""A sweep as its log shows it to a writer, and the check of every new record against the rules."""

import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from twoclocks.calls.state import Use
from twoclocks.errors import Reason
from twoclocks.ledger.calls import CallRecord, ReplyRecord
from twoclocks.ledger.log import LogState
from twoclocks.ledger.records import Record
from twoclocks.ledger.spend import ReserveRecord
from twoclocks.ledger.sweeps import (
    ClaimRecord,
    DeferredRecord,
    EndRecord,
    Error,
    IntentRecord,
    MoveRecord,
    OutputRecord,
    PlanDetail,
    PlanRecord,
    ScheduledRecord,
    ScoreDeferredRecord,
    ScoreRecord,
    TerminalRecord,
)
from twoclocks.sweep import rules
from twoclocks.sweep.rules import Move, Phase, Refusal
from twoclocks.sweep.score_state import Scores

_WITHOUT_OUTPUT = (Error.CASE_REJECTED, Error.FUNCTION_ERROR, Error.NO_OUTPUT, Error.REJECTED_BY_USER)


class AppReply(NamedTuple):
    """What a writer remembers of a reply to an app. `tokens` include the prompt's."""

    call_key: str
    model: str
    prompt_tokens: int
    tokens: int


@dataclass(slots=True)
class UnitStatus:
    """Where one unit stands. Outputs stay on the store: `answer_at` is the commit that holds this one's."""

    case_id: str = ""
    variant: str = ""
    repeat: int = 0
    call_key: str = ""
    position: int = 0
    revision: int = 0
    pass_number: int = 0
    phase: Phase = Phase.PENDING
    attempts: int = 0
    changed_at: int = 0
    answer_at: int | None = None
    answered_at: float | None = None
    score_keys: tuple[str, ...] = ()
    applies: bool = True
    passed: bool | None = None
    score: float | None = None
    found: bool | None = None
    truncated: bool = False
    reason: str | None = None
    not_before: float | None = None
    wait_s: float | None = None
    """From the deferral to `not_before`, which no later step of the wall clock changes."""
    called: bool = False
    """Whether its app has bought a reply."""
    failed_with: str | None = None
    """The reason of the last deferral that followed a call, under this key or the one before an edit."""

    def columns(self, key: str) -> dict[str, Any]:
        """What names the unit in a record."""
        return {"key": key, "case_id": self.case_id, "variant": self.variant, "repeat": self.repeat}


class SweepState(LogState):
    """The latest plan, every unit that any revision scheduled, and the runs that have claimed them."""

    unread = (
        "body",
        "new_values",
        "output",
        "thinking",
        "transcript",
        "stderr",
        "extracted",
        "parts",
        "part_texts",
        "message",
        "served_model",
        "expected",
        "tags",
        "case",
        "cost",
        "judge_cost",
    )

    def __init__(self) -> None:
        self.revision = 0
        self.plan: PlanDetail | None = None
        self.units: dict[str, UnitStatus] = {}
        self.scores = Scores()
        self.claims: list[ClaimRecord] = []
        """Those of the latest revision."""
        self.runs_since_a_result = 0
        self.runs_with_no_end: set[str] = set()
        self.replies: dict[tuple[int, str], int] = {}
        """The commit that holds each recorded reply, by its pass and call key."""
        self.app_replies: dict[str, list[AppReply]] = defaultdict(list)
        """The replies that each unit's app has bought, until the unit has its answer."""
        self.app_samples: dict[str, deque[list[AppReply]]] = defaultdict(lambda: deque(maxlen=50))
        """The same for the latest answers of each of the `calling_apps`."""
        self.calling_apps: set[str] = set()
        """The variants whose app has made a call through the gateway."""
        self.samples: dict[str, deque[tuple[float, int]]] = defaultdict(lambda: deque(maxlen=200))
        """Latency and tokens of each variant's latest answers."""
        self._calls_out: dict[str, tuple[str, int | None, int | None]] = {}
        self._charges: dict[str, Use] = defaultdict(Use)

    def current(self) -> dict[str, UnitStatus]:
        """The units of the latest revision."""
        return {key: status for key, status in self.units.items() if status.revision == self.revision}

    def scores_missing(self, status: UnitStatus) -> list[str]:
        """The keys of the scores after the leading one that the unit's answer lacks, if it has an answer."""
        keys = status.score_keys if status.answer_at else ()
        return [key for key in keys if not self.scores.has_result(key, status.answered_at)]

    def is_finished(self, status: UnitStatus) -> bool:
        """Whether the unit has ended, with a result from every scorer."""
        return status.phase is Phase.DONE and not self.scores_missing(status)

    def needs_work(self, status: UnitStatus) -> bool:
        """Whether the unit lacks a result that no early verdict has left unneeded."""
        if status.phase is not Phase.DONE:
            return status.reason != Reason.DECIDED
        return not all(
            self.scores.is_needless(key, status.answered_at) for key in self.scores_missing(status)
        )

    def result_at(self, key: str, answered_at: float | None) -> int | None:
        """The commit with this score of that answer, whether or not its scorer was the leading one then."""
        if (score := self.scores.get(key, answered_at)) and score.result_at:
            return score.result_at
        unit = self.units.get(key)
        ended = unit and unit.phase is Phase.DONE and unit.answer_at and unit.answered_at == answered_at
        return unit.changed_at if unit and ended else None

    def owner(self, position: int) -> str | None:
        """The run that last claimed the case at this place in the order."""
        for claim in reversed(self.claims):
            if position % claim.detail["shards"] == claim.detail["shard"]:
                return claim.run
        return None

    def apply(self, records: Iterable[Record]) -> None:
        for record in records:
            match record:
                case ScoreRecord():
                    self.scores.apply(record)
                    self.runs_since_a_result = 0
                case ScoreDeferredRecord():
                    self.scores.apply(record)
                case MoveRecord():
                    self._move(self.units[record.key], record)
                    self._charge(record)
                case ScheduledRecord():
                    self._schedule(record)
                case CallRecord() | ReplyRecord():
                    self._charge(record)
                    self._keep_reply(record)
                case PlanRecord():
                    self.claims = self.claims if record.revision == self.revision else []
                    self.revision, self.plan = record.revision, record.detail
                case ClaimRecord():
                    self.claims.append(record)
                    self.runs_since_a_result += 1
                    self.runs_with_no_end.add(record.run)
                case EndRecord():
                    self.runs_with_no_end.discard(record.run)

    def _schedule(self, record: ScheduledRecord) -> None:
        assert self.plan is not None
        if (status := self.units.get(record.key)) is None:
            status = UnitStatus(record.case_id, sys.intern(record.variant), record.repeat, record.call_key)
            self.units[record.key] = status
        status.position, status.revision = record.position, self.revision
        status.score_keys = tuple(record.score_keys.split()) if record.score_keys else ()
        status.pass_number = self.plan["pass_number"]

    def _move(self, status: UnitStatus, record: MoveRecord) -> None:
        was_open = status.phase is Phase.OPEN
        status.phase, status.changed_at = rules.LEADS_TO[rules.move_of(record)], record.commit
        status.reason = status.not_before = None
        if isinstance(record, IntentRecord):
            status.attempts += 1
        elif isinstance(record, DeferredRecord):
            status.reason, status.not_before = record.reason, record.not_before
            status.wait_s = record.not_before and record.not_before - record.at
            if was_open or record.reason in (Reason.LEASE_LOST, Reason.HELD):
                status.failed_with = record.reason
        elif isinstance(record, OutputRecord):
            bought = self.app_replies.pop(record.key, [])
            if record.attempt and status.variant in self.calling_apps:
                self.app_samples[status.variant].append(bought)
            self.runs_since_a_result, status.truncated = 0, bool(record.truncated)
            if isinstance(record, TerminalRecord):
                status.passed, status.reason = record.passed, record.reason
                status.applies = record.applies is not False
                status.score, status.found = None if record.pass_decides else record.score, record.found
            if status.reason not in _WITHOUT_OUTPUT:
                status.answer_at, status.answered_at = record.commit, record.answered_at or record.at
            if record.latency_s is not None:
                self.samples[status.variant].append((record.latency_s, record.tokens or 0))

    def _charge(self, record: MoveRecord | CallRecord | ReplyRecord) -> None:
        if isinstance(record, IntentRecord | CallRecord):
            if record.attempt_id and (reservation := record.reservation):
                self._calls_out[record.attempt_id] = (
                    reservation,
                    record.reserved_tokens,
                    record.reserved_nanodollars,
                )
        elif sent := self._calls_out.pop(record.attempt_id or "", None):
            (reservation, reserved, _), tokens = sent, getattr(record, "tokens", None) or 0
            nanodollars = getattr(record, "nanodollars", None)
            self._charges[reservation] += Use.of(1, tokens, nanodollars, estimated=tokens == reserved)

    def used_under(self, reservation: ReserveRecord) -> Use:
        """What this log's calls have used of a reservation. A call with no outcome counts as all that it held."""
        lost = [
            Use.of(1, tokens or reservation.tokens, nanodollars, estimated=True)
            for name, tokens, nanodollars in self._calls_out.values()
            if name == reservation.attempt_id
        ]
        return sum(lost, self._charges[reservation.attempt_id])

    def _keep_reply(self, record: CallRecord | ReplyRecord) -> None:
        """A late reply to a superseded run gives way, since the newer run has gone on from its own."""
        if isinstance(record, ReplyRecord) and record.key and record.reason is None:
            status = self.units[record.key]
            place = status.pass_number, record.call_key
            if place not in self.replies or self.owner(status.position) == record.run:
                self.replies[place] = record.commit
            if record.purpose == "case":
                self.calling_apps.add(status.variant)
                status.called = True
                prompt = record.usage["prompt"] if record.usage else 0
                self.app_replies[record.key].append(
                    AppReply(record.call_key, record.model, prompt, record.tokens)
                )
                self.runs_since_a_result = 0

    def refusals(self, records: Sequence[Record]) -> list[Refusal | None]:
        moved: dict[str, tuple[Phase, int]] = {}
        scored: set[tuple[str, float | None]] = set()
        return [
            self._score_refusal(record, scored)
            if isinstance(record, ScoreRecord | ScoreDeferredRecord)
            else self._refusal(record, moved)
            for record in records
        ]

    def _score_refusal(
        self, record: ScoreRecord | ScoreDeferredRecord, scored: set[tuple[str, float | None]]
    ) -> Refusal | None:
        """`scored` holds the scores that this commit has ended so far."""
        if (status := self.units.get(record.key)) is None:
            return Refusal.UNKNOWN
        score = record.score_key, record.answered_at
        if score in scored or self.scores.has_result(*score):
            return Refusal.FINISHED
        if isinstance(record, ScoreRecord):
            scored.add(score)
            return None
        return None if self.owner(status.position) == record.run else Refusal.FENCED

    def _refusal(self, record: Record, moved: dict[str, tuple[Phase, int]]) -> Refusal | None:
        """`moved` holds the phase and attempts of the units that this commit has moved so far."""
        if isinstance(record, ClaimRecord):
            return None if record.revision == self.revision else Refusal.FENCED
        if not isinstance(record, MoveRecord | CallRecord | ReplyRecord) or record.key is None:
            return None
        if (status := self.units.get(record.key)) is None:
            return Refusal.UNKNOWN
        phase, attempts = moved.get(record.key) or (status.phase, status.attempts)
        owner = self.owner(status.position) == record.run
        if not isinstance(record, MoveRecord):
            if record.score_key:  # Such a score has a life of its own, which can outlast the unit's.
                ended = self.scores.has_result(record.score_key, status.answered_at)
                phase = Phase.DONE if ended else Phase.ANSWERED
            return rules.call_refusal(phase, sending=isinstance(record, CallRecord), owner=owner)
        move = rules.move_of(record)
        if (refusal := rules.refusal(phase, attempts, move, record.attempt, owner=owner)) is None:
            moved[record.key] = rules.LEADS_TO[move], attempts + (move is Move.INTEND)
        return refusal
