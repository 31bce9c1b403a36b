"""A margin or a tolerance as a user writes it: so many points of the pass rate."""

import re
from decimal import Decimal

from twoclocks.errors import BadInput

_LARGEST_BARE = Decimal("0.2")
"""Past this, a number with no % is more likely meant as points: 0.5 as half of one."""


def parse_margin(given: object, name: str, *, zero_too: bool = False) -> float:
    """`3%` or `0.03` as a share. `name` is the setting or flag, for messages."""
    text = f"{given:f}".rstrip("0").rstrip(".") if isinstance(given, float) else str(given).strip()[:40]
    if not (found := re.fullmatch(r"([0-9]*\.?[0-9]+) ?(%?)", text)):
        raise BadInput(f"{name} takes points of the pass rate, like 3%, not {text!r}.")
    number = Decimal(found[1])
    if not found[2] and number > _LARGEST_BARE:
        raise BadInput(f"{name} {text} is ambiguous. For {text} points of the pass rate, write {text}%.")
    share = number / 100 if found[2] else number
    if share >= 1:
        raise BadInput(f"{name} {text} would be met by any results. Give less than 100%.")
    if share < Decimal("0.0001") and (share or not zero_too):
        raise BadInput(f"{name} {text} is too fine for any number of cases to show. Give at least 0.01%.")
    return float(share)


def format_margin(share: float) -> str:
    """The form that `parse_margin` reads back."""
    return f"{share * 100:.10g}%"
