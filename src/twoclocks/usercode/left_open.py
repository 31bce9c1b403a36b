"""Saving what the user's code leaves open when the process ends, as Python would for a script.

In a process with threads and caches, something may hold on to the user's function to the last. Python then
never finalizes that module's globals, and what its files have buffered is lost.
"""

import atexit
import contextlib
import functools
import gc
import io
import sys

from twoclocks.collector import keep_last_collection
from twoclocks.usercode.imports import loaded_modules
from twoclocks.usercode.observe import observing


@functools.cache
def save_at_exit() -> None:
    """Call it before the user's code is loaded, so that the exit handlers of that code run before ours."""
    keep_last_collection()
    atexit.register(_keep_modules)
    atexit.register(flush_files)


def _keep_modules() -> None:
    """Python empties each module that is still alive at the end, which closes an archive or a shelf in it."""
    for name in {*loaded_modules(), "__main__"}:  # By now a script has lost the name of its file.
        vars(sys.modules[name])["__twoclocks_module__"] = sys.modules[name]


def flush_files() -> None:
    """Flush every file that is open for writing, whoever holds it. That counts as the code's own write, not an edit."""
    files = [file for file in gc.get_objects() if issubclass(type(file), io.IOBase)]
    with observing(__file__):
        for file in files:
            with contextlib.suppress(Exception):  # It is closed, or half made.
                if file.writable():
                    file.flush()
