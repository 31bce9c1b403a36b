"""What twoclocks and a function's process say to each other: plain values, pickled, after their length."""

import pickle
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from twoclocks.usercode.loaded import Seen, Source
from twoclocks.variants.returned import Outcome

_MARK = b"\0twoclocks\0"
"""It starts a message, since Python may print something as it starts, before the process can prevent that."""
_HEAD = struct.Struct(f"{len(_MARK)}sQ")


@dataclass(frozen=True)
class Load:
    """Import the function. `replaced` has the user's own value of each variable that twoclocks has changed."""

    ref: str
    has_version: bool
    root: Path
    case_file: str
    ledger: str | None
    arg_names: list[str]
    key_variables: list[str]
    replaced: dict[str, str | None]


@dataclass(frozen=True)
class Ready:
    """The function is loaded. `overwritten` names those of the replaced variables that it has set for itself."""

    source: Source
    seen: Seen
    overwritten: list[str]


@dataclass(frozen=True)
class Call:
    """Call the function, with these `variables` added to the environment."""

    columns: dict[str, Any]
    args: dict[str, Any]
    variables: dict[str, str]
    keep_value: bool


@dataclass(frozen=True)
class Called:
    """`still_working` is true if the function has left a thread or a task at work."""

    outcome: Outcome
    seen: Seen
    still_working: bool


@dataclass(frozen=True)
class News:
    """Goes with every reply: new `variables`, which may be secrets, and the files that the function has `written`."""

    variables: set[tuple[str, str]]
    written: set[str]


def packed(message: object) -> bytes:
    body = pickle.dumps(message)
    return _HEAD.pack(_MARK, len(body)) + body


def read(stream: IO[bytes]) -> Any:
    """The next message, or None at the end."""
    head = stream.read(_HEAD.size)
    return pickle.loads(stream.read(_HEAD.unpack(head)[1])) if head else None


def take(received: bytearray) -> Any:
    """The first message, taken out of the buffer, or None until all of it is there."""
    start = received.find(_MARK)
    if start < 0 or len(received) < (body := start + _HEAD.size):
        return None
    if len(received) < (end := body + _HEAD.unpack_from(received, start)[1]):
        return None
    message = pickle.loads(received[body:end])
    del received[:end]
    return message
