"""The scorers whose grades rest on prices, and a `dollars` scorer's grades at other prices."""

import json
import re
from typing import Any

import pandas as pd

from twoclocks.cost import against_limit, exact_dollars
from twoclocks.results.case_cells import read_in_parts
from twoclocks.results.costs import read_costs
from twoclocks.results.table import SweepTable

_DOLLARS_CHECK = re.compile(r"type\W{1,12}dollars", re.IGNORECASE)


def rests_on_prices(table: SweepTable, settings: dict[str, Any]) -> bool:
    """Whether the scorer is a limit in dollars, or a list of checks that may hold one."""
    if _DOLLARS_CHECK.search(json.dumps(settings)):
        return True
    if settings.get("type") != "checks":
        return False
    records = table.units.drop_duplicates("position")["scheduled_record"]
    parts = read_in_parts(table, ["case"], records)
    return any(_DOLLARS_CHECK.search(case) for part in parts for case in part["case"])


def grades_at(table: SweepTable, prices: dict[str, Any], limit: float) -> dict[int, dict[str, Any]]:
    """The columns of a `dollars` score for each unit whose cost is known at these prices, by its row in the table."""
    dollars: pd.Series[float] = table.units["unit"].map(read_costs(table, prices).answers["dollars"]).dropna()
    grades, cut_off = {}, table.units["truncated"].fillna(False)
    for number, amount in zip(dollars.index, dollars, strict=True):
        passed, why, shown = against_limit(amount, limit, exact_dollars)
        grades[number] = {"passed": passed, "message": why, "extracted": shown, "reason": None}
        if not cut_off[number]:  # A score that was in error does not say so.
            grades[number]["found"] = True
    return grades
