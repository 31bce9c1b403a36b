"""Why units wait or are in error, grouped by reason and then by message."""

import re
from collections import Counter

import pandas as pd

from twoclocks.results.summary_types import Cause, MessageGroup
from twoclocks.results.table import tally, to_list
from twoclocks.text import excerpt

GROUPS_LISTED = 8
_PARTICULARS = re.compile(r"'[^']*'|\"[^\"]*\"|\w*\d\w*")


def causes(units: pd.DataFrame) -> dict[str, Cause]:
    found = {}
    for reason, number in tally(units["reason"]).items():
        own = units[units["reason"] == reason]
        messages, earliest = [text or "" for text in to_list(own["message"])], own["not_before"].min()
        found[reason] = Cause(
            units=number,
            message=excerpt(messages[own.index.argmax()], 500),
            messages=_groups(Counter(messages)),
            not_before=None if pd.isna(earliest) else float(earliest),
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
