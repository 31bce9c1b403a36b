"""The legal moves of one unit, as a table.

A unit starts pending. An intent opens it, and only an outcome closes it, so a unit that is found open had
its lease cut. A result is welcome from any run, however old, since it has been paid for; the first one
wins, and nothing follows it. A held unit may have changed the world, so it takes no new intent, and no
other deferral can hide it, until it is released.

The recorded calls of an app or a judge do not move their unit. Sending one is fenced like an intent.

Nor do the scores after the leading one. Each has at most one result for an answer, from any run, and until then
its deferrals and calls are fenced like the unit's.
"""

from enum import StrEnum

from twoclocks.errors import Reason
from twoclocks.ledger.sweeps import AnswerRecord, DeferredRecord, IntentRecord, MoveRecord, TerminalRecord


class Phase(StrEnum):
    """Where a unit is in its life."""

    PENDING = "pending"
    OPEN = "open"
    ANSWERED = "answered"
    WAITING = "waiting"
    HELD = "held"
    DONE = "done"


class Move(StrEnum):
    """What a record does to a unit."""

    INTEND = "intend"
    ANSWER = "answer"
    FINISH = "finish"
    DEFER = "defer"
    HOLD = "hold"
    RELEASE = "release"


class Refusal(StrEnum):
    """Why the ledger turns a record down."""

    FINISHED = "the unit already has its result"
    FENCED = "a newer run has claimed the unit"
    STALE = "the record is not about the unit's latest attempt"
    ILLEGAL = "the unit's state does not allow it"
    UNKNOWN = "no revision has scheduled the unit"


LEGAL: dict[Phase, set[Move]] = {
    Phase.PENDING: {Move.INTEND, Move.FINISH, Move.DEFER, Move.HOLD},
    Phase.OPEN: {Move.ANSWER, Move.FINISH, Move.DEFER, Move.HOLD},
    Phase.ANSWERED: {Move.FINISH, Move.DEFER},
    Phase.WAITING: {Move.INTEND, Move.ANSWER, Move.FINISH, Move.DEFER, Move.HOLD},
    Phase.HELD: {Move.ANSWER, Move.FINISH, Move.RELEASE},
    Phase.DONE: set(),
}
LEADS_TO: dict[Move, Phase] = {
    Move.INTEND: Phase.OPEN,
    Move.ANSWER: Phase.ANSWERED,
    Move.FINISH: Phase.DONE,
    Move.DEFER: Phase.WAITING,
    Move.HOLD: Phase.HELD,
    Move.RELEASE: Phase.WAITING,
}
FENCED = {Move.INTEND, Move.DEFER, Move.HOLD}
"""Only the run that last claimed the unit's shard may make these."""

_MOVES = {IntentRecord: Move.INTEND, AnswerRecord: Move.ANSWER, TerminalRecord: Move.FINISH}


def move_of(record: MoveRecord) -> Move:
    """The move that a record makes. A release is a deferral that no run wrote."""
    if not isinstance(record, DeferredRecord):
        return _MOVES[type(record)]
    if record.reason == Reason.HELD:
        return Move.HOLD
    return Move.DEFER if record.run else Move.RELEASE


def refusal(phase: Phase, attempts: int, move: Move, attempt: int | None, *, owner: bool) -> Refusal | None:
    """Why a unit in this phase, with this many intents behind it, may not make the move."""
    if phase is Phase.DONE:
        return Refusal.FINISHED
    if move in FENCED and not owner:
        return Refusal.FENCED
    if move not in LEGAL[phase]:
        return Refusal.ILLEGAL
    if move is Move.INTEND and attempt != attempts + 1:
        return Refusal.STALE
    if move in (Move.DEFER, Move.HOLD) and phase is Phase.OPEN and attempt != attempts:
        return Refusal.STALE
    return None


def call_refusal(phase: Phase, *, sending: bool, owner: bool) -> Refusal | None:
    """Why a call for a unit in this phase may not be sent or, if not `sending`, its reply not be recorded."""
    if phase is Phase.DONE:
        return Refusal.FINISHED
    return Refusal.FENCED if sending and not owner else None
