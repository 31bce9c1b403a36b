"""Every scorer's result for each unit, side by side, for the exports and the Python API."""

import json
from collections.abc import Iterator

import pandas as pd

from twoclocks.ledger.files import Row
from twoclocks.results.scores import score_tables
from twoclocks.results.table import SweepTable, to_list, to_rows
from twoclocks.text import storable

FIELDS = ("outcome", "passed", "score", "reason", "message")


def each_score(table: SweepTable) -> dict[str, pd.DataFrame]:
    """The `FIELDS` of each scorer and part, under the index of the units. Empty if there is only one."""
    if len(tables := score_tables(table)) == 1:
        return {}
    records = pd.concat(
        [one.units["record"] for one in tables.values() if one.part is None]
    ).drop_duplicates()
    texts, found = table.read(["message", "part_texts"], records), {}
    for name, one in tables.items():
        own = texts.loc[one.units["record"]].set_axis(one.units.index)
        message = own["message"].mask(one.units["outcome"] == "pending")
        if one.part is not None:
            message = message.mask(own["part_texts"].notna(), list(_part_messages(own, one.part)))
        found[name] = one.units.assign(message=message)[list(FIELDS)]
    return found


def _part_messages(texts: pd.DataFrame, part: str) -> Iterator[str | None]:
    for stored in to_list(texts["part_texts"]):
        message = json.loads(stored or "{}").get(part, {}).get("message")
        yield message and storable(message)


def score_columns(scores: dict[str, pd.DataFrame], units: "pd.Index[int]") -> pd.DataFrame:
    """For these units, a column `SCORER.FIELD` for each of what `each_score` gave."""
    columns = [own.loc[units].add_prefix(f"{name}.") for name, own in scores.items()]
    return pd.concat([pd.DataFrame(index=units), *columns], axis=1)


def score_rows(scores: dict[str, pd.DataFrame], units: "pd.Index[int]") -> list[dict[str, Row]]:
    """The same as plain values: for each unit, by scorer."""
    by_scorer = {name: to_rows(own.loc[units]) for name, own in scores.items()}
    return [{name: rows[at] for name, rows in by_scorer.items()} for at in range(len(units))]
