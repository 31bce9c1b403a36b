"""Answers that were paid for before: by this unit, by an earlier revision, or by another sweep."""

import asyncio
import functools
from collections import defaultdict

from twoclocks.ledger.log import Log
from twoclocks.ledger.parquet import Row
from twoclocks.providers.thinking import split_thinking
from twoclocks.sweep.book import SweepBook
from twoclocks.sweep.plan import Plan, Unit

_COLUMNS = ("output", "thinking", "truncated", "served_model", "answered_at", "at")
Place = tuple[Log[SweepBook], int, str]


class Answers:
    """Two variants that ask the same are two samples, so one never takes the other's answer."""

    def __init__(self, log: Log[SweepBook], plan: Plan, other: Log[SweepBook] | None) -> None:
        self._log, self._plan, self._other = log, plan, other
        # Neighbours in the order were answered together, so they share the reading of one commit.
        self._reading = functools.lru_cache(16)(_start_reading)
        self._earlier: dict[str, Place] = {}

    def match(self, pass_number: int) -> None:
        """Give units the answers that other keys have for the same call, as far as the log has been read."""
        log, plan, other = self._log, self._plan, self._other
        self._earlier.clear()
        in_plan = {unit.key for unit in plan.units}
        by_variant: dict[str, dict[str, Place]] = defaultdict(dict)
        for source in filter(None, (other, log)):
            latest = source.book.plan.get("pass", 0) if source is other else pass_number
            for key, status in source.book.units.items():
                if (
                    status.answer_at
                    and status.pass_number == latest
                    and (source is other or key not in in_plan)
                ):
                    by_variant[status.variant][status.call_key] = source, status.answer_at, key
        for same_name in (True, False):
            for unit in plan.units if by_variant else ():
                for name in (unit.variant,) if same_name else by_variant:
                    if unit.key not in self._earlier and (place := by_variant[name].pop(unit.call_key, None)):
                        self._earlier[unit.key] = place

    def place(self, unit: Unit) -> Place | None:
        status = self._log.book.units.get(unit.key)
        if status and status.answer_at:
            return self._log, status.answer_at, unit.key
        return self._earlier.get(unit.key)

    async def fetch(self, unit: Unit) -> Row | None:
        if (place := self.place(unit)) is None:
            return None
        log, commit, key = place
        return dict((await asyncio.shield(self._reading(log, commit)))[key])


def _start_reading(log: Log[SweepBook], commit: int) -> asyncio.Task[dict[str, Row]]:
    return asyncio.create_task(log.io(_answers_in, log, commit))


def _answers_in(log: Log[SweepBook], commit: int) -> dict[str, Row]:
    rows = log.files.rows(["key", *_COLUMNS], [log.files.commit_path(commit)])
    answers = {row.pop("key"): row for row in rows if row["output"] is not None}
    for row in answers.values():
        row["output"], more = split_thinking(
            row["output"]
        )  # An earlier release may not have known its marks.
        row["thinking"] = "\n".join(filter(None, (row["thinking"], more))) or None
        row["answered_at"] = min(filter(None, (row.pop("at"), row["answered_at"])))
    return answers
