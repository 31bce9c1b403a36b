"""Durations and times as people type and read them."""

import re
from datetime import UTC, datetime

from twoclocks.errors import BadInput

_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60}
_SECONDS |= {"h": 3600, "hr": 3600, "hour": 3600, "d": 86400, "day": 86400}
_PART = re.compile(rf"(\d{{1,12}}(?:\.\d{{1,12}})?) ?({'|'.join(sorted(_SECONDS, key=len)[::-1])})s? ?")


def parse_duration(text: str | float) -> float:
    """Seconds in `90`, `20m`, `1h30m`, `1.5 hours` or `250ms`."""
    typed = " ".join(str(text).lower().split())
    if re.fullmatch(r"\d{1,12}(\.\d+)?", typed):
        return float(typed)
    if not typed or len(typed) > 80 or _PART.sub("", typed):
        raise BadInput(f"{str(text)[:80]!r} is not a duration. Write it like 90s, 20m or 1h30m.")
    return sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(typed))


def format_duration(seconds: float) -> str:
    for unit, size, upto in (("ms", 0.001, 0.9995), ("s", 1, 120), ("min", 60, 7200), ("h", 3600, 172800)):
        if seconds < upto:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 86400:,.1f} days"


def format_time(epoch_s: float) -> str:
    return datetime.fromtimestamp(epoch_s, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def format_minute(epoch_s: float) -> str:
    """A time for a table whose header says that it is UTC."""
    return datetime.fromtimestamp(epoch_s, UTC).strftime("%Y-%m-%d %H:%M")
