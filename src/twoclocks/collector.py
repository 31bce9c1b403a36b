"""The settings of Python's garbage collector."""

import atexit
import gc


def collect_rarely() -> None:
    """Call it once, at the start of a process that is ours: a command or its embedded server.

    Prefect, pandas and thousands of cases stay in memory. At its default rate the collector walks them over and
    over, and at exit several times more, only to free memory. That would add a third to a small sweep.
    """
    gc.set_threshold(50_000, 20, 100)
    atexit.register(gc.freeze)


def keep_last_collection() -> None:
    """Call it before the user's code is loaded, whose objects may have work to do when they are collected."""
    atexit.unregister(gc.freeze)
