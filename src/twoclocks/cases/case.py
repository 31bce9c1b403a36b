"""One row of the user's data."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Case:
    """`fields` holds every column as plain JSON values, with the mapped one under `input`.

    `expected` lists the accepted answers, and is empty if the case has none.
    `where` names the row in messages, such as `cases.csv, line 12`.
    """

    id: str
    fields: dict[str, Any]
    expected: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    where: str = ""
