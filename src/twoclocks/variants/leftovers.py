"""Work that a function leaves running when it returns. Its calls would be charged to the process's next unit."""

import sys
import threading
import time
import traceback
from types import FrameType

from twoclocks.usercode.imports import is_installed
from twoclocks.usercode.threads import pending_tasks

_WAITS_S = (0.001, 0.004, 0.015, 0.03)
"""A thread that has given its result, or a task that closes a stream, needs a moment to end."""


class Leftovers:
    """Make it once the function is imported. What is at work by then belongs to no unit, and is left alone."""

    def __init__(self) -> None:
        self._from_the_start = _at_work()

    def found(self) -> bool:
        for wait_s in _WAITS_S:
            if _at_work() <= self._from_the_start:
                return False
            time.sleep(wait_s)
        return True


def _at_work() -> set[object]:
    frames = sys._current_frames()
    others = (thread for thread in threading.enumerate() if thread is not threading.current_thread())
    threads = {
        thread
        for thread in others
        if isinstance(thread, threading.Timer) or _has_work(frames.get(thread.ident or 0))
    }
    return {*threads, *pending_tasks()}


def _has_work(innermost: FrameType | None) -> bool:
    """An idle thread of a pool or a library has neither the user's code nor a pool's job on its stack."""
    codes = (frame.f_code for frame, _ in traceback.walk_stack(innermost)) if innermost else ()
    return any(code.co_qualname == "_WorkItem.run" or not is_installed(code.co_filename) for code in codes)
