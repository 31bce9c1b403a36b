"""The table of units once for each scorer, so that whatever reads the leading scorer's can read any."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from twoclocks.ledger.sweeps import EVERY_PART, Error, ScorerDetail, State
from twoclocks.results.table import SweepTable, add_outcomes, to_list

PARTS_REPORTED = 50
"""Of each scorer's parts, this many of the commonest are reported."""
_ANY_ANSWER, _NO_ANSWER = -1.0, -2.0
"""In place of an answer's time."""
_RESULT = ["passed", "score", "pass_decides", "found", "applies", "parts", "reason", "message", "not_before"]
_MEASURES: Any = {"passed": "boolean", "score": float, "pass_decides": "boolean"}
_CASE = ["position", "cluster", "cluster_weight", "tags", "scheduled_record"]
_SHARED = ["unit", "variant", *_CASE, "truncated"]


@dataclass(frozen=True)
class ScoreTable:
    """One scorer's results, or one named part's, which is called `SCORER.PART`.

    `units` has the index and the order of `SweepTable.units`. Its `state`, `passed`, `score`, `value`, `outcome`,
    `reason` and `message` are this scorer's. `record` is the number of the record that says so, and `own` is False
    where the score is missing only because the unit's answer is.
    """

    name: str
    units: pd.DataFrame
    score_range: list[float] | None
    pairwise: bool = False
    part: str | None = None

    @cached_property
    def numeric(self) -> bool:
        """Whether verdicts go by scores. Those that only repeat the passes, as hit@k's do, count as passes."""
        return self.pairwise or not self.units["value"].equals(self.units["passed"].astype(float))


def scorer_details(plan: dict[str, Any]) -> list[ScorerDetail]:
    """A plan that does not list its scorers has one."""
    scorer = plan["spec"].get("scorer", {})
    name = scorer if isinstance(scorer, str) else scorer.get("type", "exact")
    return plan.get("scorers") or [
        ScorerDetail(name=name, score_range=plan["score_range"], pairwise=False, is_copy=False)
    ]


def score_tables(table: SweepTable) -> dict[str, ScoreTable]:
    """By name, the leading scorer's first, with each scorer's parts after it."""
    by_scorer = [table.units.assign(record=table.units.index, own=True), *_other_scorers(table)]
    tables: dict[str, ScoreTable] = {}
    for detail, units in zip(scorer_details(table.plan), by_scorer, strict=True):
        whole = ScoreTable(detail["name"], units, detail["score_range"], detail["pairwise"])
        tables |= {one.name: one for one in (whole, *_parts(whole, table))}
    return tables


def later_scores(table: SweepTable) -> Iterator[tuple[ScorerDetail, NDArray[np.int64]]]:
    """For each scorer after the first, the number of each unit's last record of that score, or else -1."""
    if not (details := scorer_details(table.plan)[1:]):
        return
    listed = to_list(table.records["score_keys"].loc[table.units["scheduled_record"]])
    keys = np.array([text.split() for text in listed], object)
    scores = table.of(State.SCORE, State.SCORE_DEFERRED)
    known = pd.DataFrame({"key": scores["score_key"].astype(object), "answered_at": scores["answered_at"]})
    known = known.reset_index(names="record")
    # A unit that has no answer of its own yet will take over the one that was scored last.
    latest = known.drop_duplicates("key", keep="last").assign(answered_at=_ANY_ANSWER)
    known = pd.concat([known, latest]).drop_duplicates(["key", "answered_at"], keep="last")
    answered_at = _answered_at(table).fillna(_ANY_ANSWER).mask(_ended_with_no_answer(table), _NO_ANSWER)
    wanted = pd.DataFrame(
        {"key": keys.T.ravel(), "answered_at": np.tile(answered_at, len(details))}, copy=False
    )
    found = wanted.astype({"key": object}).merge(known, how="left")["record"].fillna(-1).to_numpy(int)
    yield from zip(details, found.reshape(len(details), -1), strict=True)


def _ended_with_no_answer(table: SweepTable) -> "pd.Series[bool]":
    return (table.units["state"] == State.TERMINAL) & _answered_at(table).isna()


def _other_scorers(table: SweepTable) -> Iterator[pd.DataFrame]:
    units, records = table.units, table.records
    if not (by_scorer := list(later_scores(table))):
        return
    no_answer = _ended_with_no_answer(table).to_numpy()
    for detail, numbers in by_scorer:
        own = numbers >= 0
        record = np.where(own, numbers, units.index).astype(int)
        result = records.loc[record, ["state", *_RESULT]].set_axis(units.index)
        # With no record of its own, a score stands as its unit does, unless the unit has ended with an answer.
        pending = ~own & ~no_answer & (result["state"] == State.TERMINAL)
        result.loc[pending, _RESULT] = None
        state = result["state"].astype(object).mask(pending, State.SCHEDULED)
        result["state"] = state.replace({State.SCORE: State.TERMINAL, State.SCORE_DEFERRED: State.DEFERRED})
        result = result.join(units[_SHARED]).assign(record=record, own=own | pending)
        add_outcomes(result, table.plan, detail["score_range"])
        yield result


def _answered_at(table: SweepTable) -> "pd.Series[float]":
    """When each unit's answer was given, or NaN if it has none."""
    answers = table.of(State.ANSWER, State.TERMINAL)
    answers = answers[answers["reason"].isna() | (answers["reason"] == Error.SCORER_ERROR)]
    last = answers["answered_at"].fillna(answers["at"]).groupby(answers["unit"]).last()
    return table.units["unit"].map(last).astype(float)


def _parts(whole: ScoreTable, table: SweepTable) -> Iterator[ScoreTable]:
    """A part does not apply to a unit whose score leaves it out, and is missing wherever the score is."""
    if whole.units["parts"].isna().all():
        return
    stored = to_list(whole.units["parts"])
    parsed: dict[str | None, dict[str, Any]] = {
        text: json.loads(text) if text else {} for text in set(stored)
    }
    rows = [parsed[text] for text in stored]
    times = Counter(name for row in rows for name in row if name != EVERY_PART)
    reported = dict(times.most_common(PARTS_REPORTED))
    scored = whole.units["passed"].notna()
    for name in (name for name in times if name in reported):
        measures = pd.DataFrame(
            [row.get(name) or row.get(EVERY_PART, {}) for row in rows],
            whole.units.index,
            columns=list(_MEASURES),
        )
        units = whole.units.assign(own=False)
        units[list(_MEASURES)] = measures.astype(_MEASURES)
        units["applies"] = units["applies"].mask(scored & units["passed"].isna(), False)
        add_outcomes(units, table.plan, whole.score_range)
        yield ScoreTable(f"{whole.name}.{name}", units, whole.score_range, whole.pairwise, name)
