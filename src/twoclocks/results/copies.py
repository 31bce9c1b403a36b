"""Copies of a question, and the claims that hold however they are counted.

Copies are no new evidence, so a test takes a question once. A rate counts every case, so a test by question alone
could contradict the rates beside it. A sweep with copies is therefore tested both ways, and claims what both show.
"""

import pandas as pd

from twoclocks.results.verdicts import Comparison


def countings(units: pd.DataFrame) -> list[pd.DataFrame]:
    """The units as they are and, if some question has copies, again with each case as a question of its own."""
    if units["cluster_weight"].any() or (units["cluster"] == units["position"]).all():
        return [units]
    return [units, units.assign(cluster=units["position"])]


def shown_both_ways(
    by_question: list[Comparison], by_case: list[Comparison] | None = None
) -> list[Comparison]:
    """The comparisons that were made for each of the `countings`, as one for each candidate."""
    if by_case is None:
        return by_question
    others = {comparison["candidate"]: comparison for comparison in by_case}
    return [_joined(comparison, others[comparison["candidate"]]) for comparison in by_question]


def _joined(question: Comparison, case: Comparison) -> Comparison:
    """It counts questions, and its difference is that of the rates."""
    row = question.copy()
    row["difference"], row["bounds"] = case["difference"], case["bounds"]
    row["could_be_worse"] = question["could_be_worse"] and case["bounds"][0] < 0
    if question["verdict"] != case["verdict"]:
        row["verdict"] = "undecided" if _may_yet_agree(question, case) else "no_difference_found"
    _join_figures(row, question, case)
    agreed = question["verdict"] == case["verdict"]
    if "margin" in row and not (agreed := question["no_worse"] == case["no_worse"]):
        row["no_worse"] = None
    if "margin" in row:
        needs = [one["more_cases_needed"] for one in (question, case) if one["no_worse"] is None]
        row["more_cases_needed"] = None if None in needs else max((n or 0 for n in needs), default=None)
    after = question["decided_after"], case["decided_after"]
    row["decided_after"] = max(after[0], after[1]) if agreed and after[0] and after[1] else None
    return row


def _may_yet_agree(question: Comparison, case: Comparison) -> bool:
    verdicts = {question["verdict"], case["verdict"]}
    return "undecided" in verdicts and "no_difference_found" not in verdicts


def _join_figures(row: Comparison, question: Comparison, case: Comparison) -> None:
    """The interval holds both ways' intervals, and a p-value is the larger, or 1 if they lean opposite ways."""
    if question["difference"] is None or case["difference"] is None:
        return
    row["difference_by_question"] = question["difference"]
    ends = [*(question["interval"] or ()), *(case["interval"] or ())]
    row["interval"] = [min(ends), max(ends)]
    if (by_question := question["detectable_difference"]) and (by_case := case["detectable_difference"]):
        # What copies add to the difference is no evidence, so it must be that much larger to be found.
        smallest = max(by_question, by_case) + abs(question["difference"] - case["difference"])
        row["detectable_difference"] = smallest if smallest <= 1 else None
    opposed = question["difference"] * case["difference"] < 0 and row["verdict"] not in ("better", "worse")
    for field in ("p_value", "p_adjusted"):
        row[field] = 1.0 if opposed else max(question[field] or 0, case[field] or 0)
