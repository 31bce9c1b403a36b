"""When scheduled probes were due, and which of them were missed. Free of I/O."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from twoclocks.errors import BadInput
from twoclocks.ledger.files import Row
from twoclocks.text import excerpt

LATE_S = 3600.0
"""Probes compare best at the same hour, so one that is later than this is not run."""


def ticks(cron: str, zone: str, at: float, *, reverse: bool = False) -> Iterator[float]:
    """The times that are due after `at`, or before it, nearest first."""
    for tick in CronSim(cron, datetime.fromtimestamp(at, ZoneInfo(zone)), reverse=reverse):
        yield tick.timestamp()


def next_due(cron: str, now: float) -> float:
    """Raises `BadInput` unless `cron` is five fields that come due."""
    try:
        if len(cron.split()) == 5 and (due := next(ticks(cron, "UTC", now), None)):
            return due
    except CronSimError:
        pass
    raise BadInput(
        f"{excerpt(cron, 80)!r} is not a cron schedule. Give five fields in quotes, in UTC, such as '17 3 * * *'."
    )


def too_late(due: float, cron: str | None, zone: str, now: float) -> bool:
    """Also once the next run is due, so that of any backlog at most one runs."""
    return now > due + LATE_S or (cron is not None and now >= next(ticks(cron, zone, due), now + 1))


def missed(rows: Sequence[Row], now: float, most: int) -> list[tuple[float, str]]:
    """The latest `most` times, each with its box, at which a probe was due and none ran. Oldest first.

    They follow from the schedule, since nothing is recorded while the worker or the control plane is down.
    """
    ran = {row["due"] for row in rows if row["state"] == "probe"}
    scheduled = sorted((row for row in rows if row["due"] is not None), key=lambda row: row["due"])
    found = {row["due"]: row["box"] for row in scheduled if row["state"] == "missed"}
    until = now
    for row in reversed(scheduled):
        for due in ticks(row["cron"], row["zone"], until, reverse=True) if row["cron"] else ():
            if due <= row["due"] or sum(later > due for later in found) >= most:
                break
            if too_late(due, row["cron"], row["zone"], now):
                found[due] = row["box"]
        until = min(until, row["due"])
    return sorted((due, box) for due, box in found.items() if due not in ran)[-most:]
