"""A command's output: results go to standard output, and progress and errors to standard error."""

import json
import os
import sys
from typing import Any, NoReturn, TextIO

from twoclocks.errors import BadInput
from twoclocks.text import printable

_skip_exit_handlers = False
_json_emitted = False


def _write(stream: TextIO | None, text: str) -> None:
    if stream is None:
        return
    try:
        stream.buffer.write(f"{text}\n".encode(stream.encoding, "backslashreplace"))
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if stream is sys.__stdout__ and not isinstance(error, BrokenPipeError):
            raise BadInput(f"The result cannot be written: {error.strerror}.") from None


def emit(text: str) -> None:
    _write(sys.__stdout__, printable(text))


def emit_json(result: dict[str, Any]) -> None:
    """Only the first object is printed, so that an interruption after the result adds no second one."""
    global _json_emitted
    if not _json_emitted:
        _json_emitted = True
        _write(sys.__stdout__, json.dumps(result, indent=2, allow_nan=False))


def emit_result(as_json: bool, result: dict[str, Any], text: str) -> None:
    """Print a command's result: the object under `--json`, and otherwise the text."""
    if as_json:
        emit_json(result)
    else:
        emit(text)


def say(text: str) -> None:
    _write(sys.__stderr__, printable(text))


def skip_exit_handlers() -> None:
    """Prefect's would wait without end for a server that has gone."""
    global _skip_exit_handlers
    _skip_exit_handlers = True


def leave(status: int) -> NoReturn:
    if _skip_exit_handlers:
        os._exit(status)
    sys.exit(status)
