"""Python's garbage collector, while a run holds many objects."""

import contextlib
import gc
from collections.abc import Iterator

RARELY = (50_000, 20, 100)


@contextlib.contextmanager
def rare_collections() -> Iterator[None]:
    """At its default rate it walks every case again and again."""
    before = gc.get_threshold()
    gc.set_threshold(*RARELY)
    try:
        yield
    finally:
        gc.set_threshold(*before)
