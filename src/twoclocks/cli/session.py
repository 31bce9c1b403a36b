"""The Prefect session of a command."""

import contextlib
import math
import sys
from collections.abc import Iterator

from twoclocks import PROCESS_START
from twoclocks.cli import output
from twoclocks.control.session import Session
from twoclocks.durations import parse_duration
from twoclocks.signals import on_stop_signal
from twoclocks.usercode.left_open import flush_files


@contextlib.contextmanager
def command_session(lease: str | None = None) -> Iterator[Session]:
    """Enter it first: the embedded server starts while the command reads its input.

    What the user's own functions print goes to standard error, so that standard output holds only the result.
    """
    signals: list[int] = []

    def interrupt(received: int, _: bool) -> None:
        signals.append(received)
        raise KeyboardInterrupt

    session = Session(PROCESS_START + parse_duration(lease) if lease else math.inf)
    try:
        with on_stop_signal(interrupt), contextlib.redirect_stdout(sys.stderr), session:
            yield session
    except Exception:
        if signals:  # A library has wrapped the interruption in an error of its own.
            raise KeyboardInterrupt from None
        raise
    finally:
        if not session.delivered:
            output.say("Prefect has not received every task run. The ledger does not depend on it.")
        if not (session.delivered or session.time_left()):
            flush_files()
            output.skip_exit_handlers()
