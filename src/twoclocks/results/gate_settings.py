"""The gates that a user asks for, in a sweep file, as flags or in Python."""

import re
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any, Final, Literal

from twoclocks.errors import BadInput
from twoclocks.text import excerpt

NOT_WORSE: Final = "not_worse"
Gates = dict[str, list[float | Literal["not_worse"]]]
"""For each scorer, the rate that it must reach, or that no candidate may be worse than the baseline, or both."""


def rate(given: Any, source: str) -> float:
    """A share, written as 0.8 or 80%. `source` begins the message of a fault."""
    typed = f"{Decimal(str(given)):f}" if isinstance(given, float) else str(given)
    found = re.fullmatch(r"([0-9]*\.?[0-9]+) ?(%?)", typed.strip()[:40])
    if not found or (share := Decimal(found[1]) / (100 if found[2] else 1)) > 1:
        raise BadInput(f"{source} takes a share from 0 to 1, like 0.8 or 80%, not {typed[:40]!r}.")
    if not share:
        raise BadInput(f"{source} 0 could never fail. Give a rate above 0, or leave it out.")
    return float(share)


def read_gates(given: Any) -> Gates:
    """From a mapping of scorers to a rate, `not_worse`, or a list of both."""
    if not isinstance(given, Mapping):
        raise BadInput(f"Gates name each scorer with a rate or {NOT_WORSE}, as in {{correct: 85%}}.")
    gates: Gates = {}
    for name, wanted in given.items():
        source = f"The gate on {excerpt(str(name), 60)!r}, unless it is {NOT_WORSE},"
        listed = wanted if isinstance(wanted, list | tuple) and wanted else [wanted]
        gates[str(name)] = own = [NOT_WORSE if one == NOT_WORSE else rate(one, source) for one in listed]
        if len(own) - own.count(NOT_WORSE) > 1:
            raise BadInput(f"The gate on {name!r} has two rates. Keep one.")
    return gates


def check_gates(
    gates: Gates, scorers: Collection[str], variants: int, with_parts: Collection[str] = ()
) -> None:
    """Refuse a gate that could not be judged. The scorers `with_parts` may yet give a part of any name."""
    for name, wanted in gates.items():
        whole, _, part = name.partition(".")
        if name not in scorers and not (part and whole in with_parts):
            raise BadInput(
                f"A gate names the scorer {excerpt(name, 60)!r}. Choose from {', '.join(scorers)}."
            )
        if NOT_WORSE in wanted and variants < 2:
            raise BadInput(
                f"The gate {NOT_WORSE} needs a baseline and a candidate. For one variant, give a rate."
            )
