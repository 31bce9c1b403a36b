"""The signals that ask a process to stop: SIGTERM, Ctrl-C and a closed terminal."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def on_stop_signal(handle: Callable[[signal.Signals, bool], object]) -> Iterator[None]:
    """Calls `handle` with each signal, and with whether one came before it. Off the main thread it does nothing.

    A terminal that closes sends SIGHUP more than once, so that never counts as a second signal.
    """
    terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]
    received: list[int] = []

    def receive(number: int, _: object) -> None:
        if number == signal.SIGHUP:
            for closed in (descriptor for descriptor in terminals if not os.isatty(descriptor)):
                os.dup2(
                    os.open(os.devnull, os.O_WRONLY), closed
                )  # Or a `print` in the user's code would fail.
            if received:
                return
        received.append(number)
        handle(signal.Signals(number), len(received) > 1)

    numbers = [signal.SIGTERM, signal.SIGINT]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under `nohup`.
        numbers.append(signal.SIGHUP)
    on_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, receive) for number in numbers if on_main_thread}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
