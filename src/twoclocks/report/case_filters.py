"""Which cases each choice of the case browser's "Show" keeps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from twoclocks.ledger.sweeps import State
from twoclocks.report.units import UnitTexts
from twoclocks.results.summary_types import Summary

ALL, SCORED = "All cases", "Scored"
_WAITING = ["deferred", "decided", "uncommitted", "pending"]
_TIE = 1e-12


@dataclass(frozen=True)
class CaseFilters:
    """`keeps[case, variant, filter]`, in the order of the `case_ids`, the summary's variants and the `names`."""

    case_ids: "pd.Index[str]"
    names: list[str]
    keeps: NDArray[np.bool_]


def baselines(summary: Summary) -> list[int]:
    """For each variant, the place of the one that it is compared with. A baseline has its own."""
    names, compared_with = (
        list(summary["variants"]),
        {c["candidate"]: c["baseline"] for c in summary["comparisons"]},
    )
    return [names.index(compared_with.get(name, name)) for name in names]


def case_filters(texts: UnitTexts, summary: Summary) -> CaseFilters:
    units = texts.units
    case_ids = pd.Index(units.drop_duplicates("case_number")["case_id"])
    shape = len(case_ids), len(summary["variants"])
    cells = units["case_number"].to_numpy() * shape[1] + units["variant"].cat.codes.to_numpy()

    def total(column: "pd.Series[Any]") -> NDArray[Any]:
        """The sum over each case's repeats, by case and variant."""
        return np.bincount(cells, column.to_numpy(float, na_value=0), shape[0] * shape[1]).reshape(shape)

    # As in the summary: a mean over the scored repeats, and no difference (NaN) unless both sides have one.
    scored = total(units["value"].notna())
    means = total(units["value"]) / np.where(scored, scored, np.nan)
    lead = means - means[:, baselines(summary)]
    flips = {"Flips": abs(lead) > _TIE, "Wins": lead > _TIE, "Losses": lead < -_TIE}
    later = {name: own["outcome"].loc[units.index] for name, own in list(texts.scores.items())[1:]}
    outcomes = [units["outcome"], *later.values()]
    attempts = units["unit"].map(texts.table.of(State.INTENT)["unit"].value_counts())
    counts = {
        ALL: np.ones(shape),
        SCORED: scored,
        **(flips if shape[1] > 1 else {}),
        "Passed": total(units["outcome"] == "passed"),
        "Wrong": total(units["outcome"] == "wrong"),
        **{f"Wrong by {name}": total(outcome == "wrong") for name, outcome in later.items()},
        "Errors": sum(total(outcome == "error") for outcome in outcomes),
        "No result": sum(total(outcome.isin(_WAITING)) for outcome in outcomes),
        "Cut off": total(units["truncated"]),
        "Re-dispatched": total(attempts > 1),
    }
    keeps = np.stack([np.asarray(count, bool) for count in counts.values()], axis=-1)
    return CaseFilters(case_ids, list(counts), keeps)
