"""Why units wait or are in error, grouped by reason and then by message."""

import math
import re
from collections import Counter

import numpy as np

from twoclocks.ledger.columns import Columns
from twoclocks.results.fields import Cause, MessageGroup
from twoclocks.text import excerpt

GROUPS_LISTED = 8
_PARTICULARS = re.compile(r"'[^']*'|\"[^\"]*\"|\w*\d\w*")


def causes(units: Columns) -> dict[str, Cause]:
    found = {}
    for reason, number in units.tally("reason").items():
        own = units.having("reason", reason)
        (latest,) = own.where(own.rows == own.rows.max()).text("message")
        earliest = float(np.fmin.reduce(own["not_before"]))
        found[reason] = Cause(
            units=number,
            message=excerpt(latest, 500),
            messages=_groups(Counter(own.text("message"))),
            not_before=None if math.isnan(earliest) else earliest,
        )
    return found


def _groups(messages: Counter[str]) -> list[MessageGroup]:
    """The commonest messages. If there are too many, those that differ only in quotes or numbers count as one."""
    groups: dict[str, MessageGroup] = {}
    for whole, units in messages.most_common():
        message = excerpt(whole, 500)
        likeness = message if len(messages) <= GROUPS_LISTED else _PARTICULARS.sub("", message)
        group = groups.setdefault(likeness, MessageGroup(message=message, units=0, identical=True))
        group["units"] += units
        group["identical"] &= message == group["message"]
    return sorted(groups.values(), key=lambda group: -group["units"])[:GROUPS_LISTED]
