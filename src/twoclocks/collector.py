"""The one setting of Python's garbage collector."""

import gc


def collect_rarely() -> None:
    """Call it once, at the start of a process that is ours: a command or its embedded server.

    Thousands of cases and events stay in memory, and at its default rate the collector walks them over and over.
    """
    gc.set_threshold(50_000, 20, 100)
