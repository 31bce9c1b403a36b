"""A small kind of log, for tests of the ledger itself."""

from dataclasses import dataclass

from twoclocks.ledger.records import Layout, Record


@dataclass(kw_only=True, slots=True)
class Note(Record):
    KIND = "note"

    text: str | None = None
    whole: int | None = None
    real: float | None = None
    flag: bool | None = None
    more: dict[str, int] | None = None


NOTES = Layout("kind", Note)
