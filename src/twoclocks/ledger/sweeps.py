"""The records of a sweep's log. docs/ledger.md says what each holds."""

from enum import StrEnum

from twoclocks.errors import BadInput
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.parquet import Layout
from twoclocks.ledger.store import Store, checked_name, subfolders
from twoclocks.text import excerpt


class State(StrEnum):
    PLAN = "plan"
    SCHEDULED = "scheduled"
    CLAIM = "claim"
    PREFLIGHT = "preflight"
    INTENT = "intent"
    CALL = "call"
    REPLY = "reply"
    ANSWER = "answer"
    TERMINAL = "terminal"
    DEFERRED = "deferred"
    END = "end"


class Error(StrEnum):
    """Why a terminal record has no score. Repeating the call would not clear it."""

    CASE_REJECTED = "case_rejected"
    SCORER_ERROR = "scorer_error"
    FUNCTION_ERROR = "function_error"
    REJECTED_BY_USER = "rejected_by_user"


LAYOUT = Layout(
    state=str,
    at=float,
    run=str,
    revision=int,
    key=str,
    call_key=str,
    case_id=str,
    variant=str,
    repeat=int,
    position=int,
    attempt=int,
    attempt_id=str,
    passed=bool,
    score=float,
    output=str,
    thinking=str,
    extracted=str,
    truncated=bool,
    served_model=str,
    tokens=int,
    latency_s=float,
    reason=str,
    message=str,
    not_before=float,
    expected=str,
    tags=str,
    case=str,
    detail=str,
    cluster=int,
    purpose=str,
    found=bool,
    answered_at=float,
)
UNIT_COLUMNS = ("key", "call_key", "case_id", "variant", "repeat", "position")


def unit_name(case_id: str, variant: str, repeat: int) -> str:
    return f"{excerpt(case_id, 100)} · {excerpt(variant, 60)}{f' · repeat {repeat + 1}' if repeat else ''}"


def sweep_files(store: Store, name: str) -> LogFiles:
    return LogFiles(store, f"sweeps/{checked_name(name)}", LAYOUT)


def sweep_names(store: Store) -> list[str]:
    return subfolders(store, "sweeps")


def existing_sweep(store: Store, name: str) -> LogFiles:
    files = sweep_files(store, name)
    if not store.list(files.folder):
        known = ", ".join(sweep_names(store)[:20]) or "none"
        raise BadInput(
            f"There is no sweep named {name!r} in the ledger at {store.address}. Its sweeps: {known}."
        )
    return files
