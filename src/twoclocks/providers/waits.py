"""How long to wait: every spelling of it, and the provider's calendar when none is stated."""

import functools
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from zoneinfo import ZoneInfo

from twoclocks.durations import parse_duration
from twoclocks.errors import BadInput
from twoclocks.providers.config import Endpoint
from twoclocks.providers.envelope import number
from twoclocks.providers.exchange import Allowance, Reply

MAX_WAIT_S = 32 * 86400.0
UNSTATED_QUOTA_WAIT_S = 3600.0

_UNIT = r"(?:milliseconds?|ms|seconds?|secs?|s|minutes?|mins?|m|hours?|hrs?|h|days?|d)(?![a-z])"
_SPAN = rf"(?:[0-9]{{1,9}}(?:\.[0-9]{{1,12}})? ?{_UNIT}(?:,? and |,? )?){{1,4}}"
_CLOCK = r"(?:([0-9]{1,2})\.)?([0-9]{1,3}):([0-9]{2}):([0-9]{2})"
_CUE = r"\b(?:again|retry|retrydelay|wait|resets?|replenished|renews?|available|back)"
_HINT = re.compile(rf"{_CUE}(?: in| after| for)?:? (?:about |at least |~)?({_SPAN}|{_CLOCK})")
_DATE_HINT = re.compile(
    r"\b(?:regain access|resets?|again|until)(?: on| at| after)? "
    r"([0-9]{4}-[0-9]{2}-[0-9]{2})(?:t| at | )([0-9:]{5,8})(?:\.[0-9]+)? ?(?:z|utc)"
)


def seconds_until(stated: str, now: float) -> float | None:
    """Seconds from `now`, given seconds, a duration, an epoch in seconds or milliseconds, or a date."""
    stated = stated.strip()[:80]
    seconds: float | None
    if re.fullmatch(r"[0-9]{1,13}(\.[0-9]+)?", stated):
        value = float(stated)
        seconds = value / 1000 - now if value >= 1e12 else value - now if value >= 1e9 else value
    elif clock := re.fullmatch(_CLOCK, stated):
        seconds = sum(
            int(part or 0) * size for part, size in zip(clock.groups(), (86400, 3600, 60, 1), strict=True)
        )
    else:
        try:
            seconds = parse_duration(re.sub(r",|\band\b", " ", stated).replace("millisecond", "ms"))
        except BadInput:
            seconds = None if (instant := _instant(stated)) is None else instant - now
    return None if seconds is None else min(max(round(float(seconds), 6), 0.0), MAX_WAIT_S)


@functools.lru_cache(maxsize=16)  # The replies of one second all have the same date.
def _instant(stated: str) -> float | None:
    for read in (datetime.fromisoformat, parsedate_to_datetime):
        try:
            moment = read(stated)
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        except (ValueError, OverflowError, IndexError):
            continue
    return None


def server_now(headers: Mapping[str, str], now: float) -> float:
    """The time to count a stated instant from: the server's own, if this machine's clock is off."""
    theirs = _instant(headers.get("date", "")[:80])
    return theirs if theirs is not None and abs(theirs - now) > 5 else now


def stated_wait(
    headers: Mapping[str, str], words: str, allowances: Iterable[Allowance], now: float
) -> float | None:
    """The most exact wait given. A reset header comes last, as it may be the time to a full bucket."""
    if (ms := number(headers.get("retry-after-ms") or headers.get("x-ms-retry-after-ms"))) is not None:
        return min(ms / 1000, MAX_WAIT_S)
    hints = [headers.get("retry-after", "")]
    if hint := _HINT.search(words):
        hints.append(hint[1])
    if hint := _DATE_HINT.search(words):
        hints.append(f"{hint[1]}T{hint[2]}")
    for stated in filter(None, hints):
        if (seconds := seconds_until(stated, now)) is not None:
            return seconds
    return max((each.reset_s for each in allowances if each.remaining == 0 and each.reset_s), default=None)


def quota_returns(reply: Reply, endpoint: Endpoint, now: float) -> float | None:
    """When a spent quota is worth trying again, in epoch seconds. None if someone must add credit."""
    if reply.wait_s:
        return now + reply.wait_s
    if reply.quota_period == "credit":
        return None
    if reply.quota_period == "unstated":
        return now + UNSTATED_QUOTA_WAIT_S
    today = datetime.fromtimestamp(now, ZoneInfo(endpoint.reset_zone))
    today = today.replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
    if reply.quota_period == "month":
        return (today.replace(day=1) + timedelta(days=32)).replace(day=1).timestamp()
    return (today + timedelta(days=1)).timestamp()
