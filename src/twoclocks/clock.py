"""The clock, which the simulation replaces."""

import time
from collections.abc import Callable


class Clock:
    """The time. Deadlines use `monotonic`; `wall` is only for records and for the provider's calendar."""

    monotonic: Callable[[], float] = staticmethod(time.monotonic)
    wall: Callable[[], float] = staticmethod(time.time)
