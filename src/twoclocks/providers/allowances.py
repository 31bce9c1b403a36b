"""The limits that a reply states, in its rate-limit headers or in the words of a refusal."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from twoclocks.providers.envelope import number
from twoclocks.providers.exchange import Allowance
from twoclocks.providers.waits import seconds_until

DAY_S = 86400.0
_WINDOWS_S = {"second": 1.0, "sec": 1.0, "minute": 60.0, "min": 60.0, "hour": 3600.0, "day": DAY_S}
_WINDOWS_S["month"] = 30 * DAY_S
_WINDOW = "|".join(_WINDOWS_S)
_FIELDS = {"limit", "remaining", "reset"}
_HEADER = re.compile(r"(x-|anthropic-)?rate-?limit-([a-z-]{1,60})")
_STATED = re.compile(
    rf"(?<!output )(requests|tokens) per ({_WINDOW})\b[^:.]{{0,12}}"
    r": limit:? ([0-9]{1,12})(?:, used:? ([0-9]{1,12}))?"
)
_GOOGLE = re.compile(
    r"quotaid: \S{0,80}?(requests|tokens)\S{0,20}?per(minute|day)\S* quotavalue: ([0-9]{1,12})"
)
_PER = re.compile(rf"per[- ]({_WINDOW})\b")


def read_allowances(
    headers: Mapping[str, str], words: str, now: float, *, groq: bool
) -> tuple[Allowance, ...]:
    groq = groq or "x-groq-region" in headers
    buckets: dict[tuple[Literal["requests", "tokens"], float | None], dict[str, str]] = {}
    for name, value in headers.items():
        if not (header := _HEADER.fullmatch(name)):
            continue
        parts = set(header[2].split("-"))
        field, rest = parts & _FIELDS, parts - _FIELDS - {"requests", "req", "tokens"}
        # Any other word, such as `input` or `cost`, marks something that is not the whole of a limit.
        if len(field) != 1 or len(rest) > 1 or not rest <= _WINDOWS_S.keys():
            continue
        of: Literal["requests", "tokens"] = "tokens" if "tokens" in parts else "requests"
        if rest:
            window_s = _WINDOWS_S[rest.pop()]
        elif groq or header[1] == "anthropic-":
            window_s = DAY_S if groq and of == "requests" else 60.0
        elif parts == field and (per := _PER.search(words)):
            window_s = _WINDOWS_S[per[1]]
        else:
            window_s = None
        buckets.setdefault((of, window_s), {})[field.pop()] = value

    found = []
    for (of, window_s), values in buckets.items():
        limit, remaining = number(values.get("limit")), number(values.get("remaining"))
        # Azure fills its headers, which name no window, with 0 and -1.
        if limit or (window_s and limit == 0) or (remaining is not None and "limit" not in values):
            reset_s = seconds_until(values["reset"], now) if "reset" in values else None
            found.append(_daily_by_refill(Allowance(of, limit, remaining, reset_s, window_s)))
    for stated in _stated(words) if words else ():
        same = [each for each in found if (each.of, each.limit) == (stated.of, stated.limit)]
        if same:
            found[found.index(same[0])] = replace(same[0], window_s=stated.window_s)
        else:
            found.append(stated)
    return tuple(found)


def _stated(words: str) -> list[Allowance]:
    found = []
    for of, window, limit, *used in _STATED.findall(words) + _GOOGLE.findall(words):
        remaining = max(float(limit) - float(used[0]), 0) if any(used) else None
        found.append(Allowance(of, float(limit), remaining, None, _WINDOWS_S[window]))
    return found


def _daily_by_refill(bucket: Allowance) -> Allowance:
    """The bucket, marked as daily if it refills at its limit a day (OpenAI, or Groq behind a gateway)."""
    if bucket.window_s or not bucket.limit or bucket.remaining is None or (bucket.reset_s or 0) <= 61:
        return bucket
    refill_s = DAY_S * (bucket.limit - bucket.remaining) / bucket.limit
    daily = abs((bucket.reset_s or 0) - refill_s) <= max(DAY_S / bucket.limit, 0.02 * refill_s)
    return replace(bucket, window_s=DAY_S) if daily and (bucket.reset_s or 0) >= refill_s / 2 else bucket
