"""The records of a sweep's log.

| state       | is                          | also holds                                                     |
|-------------|-----------------------------|----------------------------------------------------------------|
| `plan`      | a revision of the sweep     | `revision`; `detail`, below                                    |
| `scheduled` | a unit of that revision     | `revision`, `position`, `call_key`, `expected`, `tags`, `case` |
| `claim`     | a run's start               | `detail`: `shard`, `shards`, `flow_run`, `host`, `label`       |
| `preflight` | a throwaway call            | `latency_s`, `reason`, `message`; `detail`: `endpoint`, `model`|
| `intent`    | a call about to be sent     | `attempt`, `attempt_id`                                        |
| `answer`    | an output not yet scored    | the answer's columns                                           |
| `terminal`  | the unit's one result       | the answer's columns; `passed`, `score`, `extracted`, `message`|
| `deferred`  | a reason to wait            | `reason`, `message`, `not_before`                              |
| `end`       | a run's orderly end         | `message`                                                      |

Every record has `at`, and `run` if a run wrote it. A unit's records have `key`, `case_id`, `variant` and
`repeat`. The answer's columns are `call_key`, `output`, `thinking`, `truncated`, `served_model`, `tokens`
and `latency_s`. `tokens` is what that record's own calls cost, so the column can be summed. A terminal
record with a null `passed` is an error, named in `reason`.

A new revision and all its `scheduled` records share one commit. A later plan with the same `revision` changes
only settings, such as limits, and schedules nothing. `position` is the case's place in the shuffled
order. `expected` and `tags` (lists), `case` (the row's fields) and `detail` are JSON. Times are seconds
since the epoch. A unit stands as its last record other than `scheduled` says, whichever revision wrote it.

A plan's `detail` has `spec` (the sweep's settings, with no key), `digest`, `reopened` (how often each unit
was reopened), `command` (the command that resumes it) and `default_cap` (the variants that set no
`max_tokens`).
"""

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
)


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
