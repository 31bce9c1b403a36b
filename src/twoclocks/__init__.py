"""Model evaluations whose published number stays true when the server or the budget ends."""

import time

PROCESS_START = time.monotonic()
"""A lease is counted from here, before any slow import."""
