"""Checking a scorer against a person's labels: how often they agree, and the rates that the person would give."""

import copy
from pathlib import Path

import numpy as np
import pandas as pd

from twoclocks.errors import BadInput
from twoclocks.ledger.files import LogFiles
from twoclocks.results.correction import corrected_mean
from twoclocks.results.fixed_sample import Range
from twoclocks.results.label_file import read_marks
from twoclocks.results.label_match import match_marks
from twoclocks.results.label_sample import UNIT, answered_units, saved_samples
from twoclocks.results.label_types import (
    Agreement,
    CorrectedDifference,
    CorrectedRate,
    Disagreement,
    LabelCheck,
)
from twoclocks.results.scores import ScoreTable, score_tables
from twoclocks.results.summary_types import Summary
from twoclocks.results.table import read_table
from twoclocks.text import count

_NO_GRADE = 0.5
"""Stands in for the grade of an answer that the scorer failed on. Any fixed number leaves the correction valid."""


def with_labels(summary: Summary, files: LogFiles, path: Path, scorer: str | None = None) -> Summary:
    """The summary with `labels` and, if they are a random sample, each `corrected` rate and difference."""
    table = read_table(files, summary["commit"])
    judge, answered = _chosen(score_tables(table), scorer), answered_units(table)
    matched = match_marks(read_marks(path), answered, saved_samples(files))
    keys = list(map(tuple, answered[UNIT].to_numpy().tolist()))
    units = answered[[*UNIT, "cluster"]].join(judge.units[["passed", "value", "outcome"]])
    units["label"] = pd.array([matched.labels.get(key) for key in keys], "boolean")
    units["sampled"] = [key in matched.sampled for key in keys]
    units = units[units["outcome"] != "not_applicable"]
    both = units[units["label"].notna() & units["passed"].notna()]
    summary, notes = copy.deepcopy(summary), list(matched.notes)
    if ungraded := len(matched.labels) - len(both):
        notes.append(f"The agreement leaves out {count(ungraded, 'label')} of answers that have no grade.")
    differing = both[both["label"] != both["passed"]][[*UNIT, "passed", "label"]].sort_values(UNIT)
    summary["labels"] = LabelCheck(
        **_agreement(both),
        scorer=judge.name,
        random_sample=bool(matched.sampled),
        variants={name: _agreement(both[both["variant"] == name]) for name in summary["variants"]},
        disagreements=[
            Disagreement(case_id=case_id, variant=variant, repeat=repeat, judge=passed, label=label)
            for case_id, variant, repeat, passed, label in differing.to_numpy(object).tolist()
        ],
        marks=[(*unit, passed) for unit, passed in sorted(matched.labels.items())],
        notes=notes,
    )
    _add_corrections(summary, judge.name, units)
    return summary


def _chosen(scorers: dict[str, ScoreTable], name: str | None) -> ScoreTable:
    if (scorer := scorers.get(name or next(iter(scorers)))) is None:
        raise BadInput(f"The sweep has no scorer {name!r}. It has {', '.join(scorers)}.")
    if scorer.pairwise:
        raise BadInput(f"{scorer.name} compares two answers, so a label of one answer cannot check it.")
    return scorer


def _agreement(units: pd.DataFrame) -> Agreement:
    """Cohen's kappa is None where both always say the same one thing, since chance alone would then agree."""
    judge, label = units["passed"].to_numpy(bool), units["label"].to_numpy(bool)
    agreed, size = int((judge == label).sum()), len(units)
    by_chance = int(judge.sum()) * int(label.sum()) + int((~judge).sum()) * int((~label).sum())
    return Agreement(
        labels=size,
        agreed=agreed,
        agreement=agreed / size if size else None,
        kappa=(agreed * size - by_chance) / (size**2 - by_chance) if by_chance < size**2 else None,
        only_judge_passed=int((judge & ~label).sum()),
        only_label_passed=int((~judge & label).sum()),
    )


def _add_corrections(summary: Summary, scorer: str, units: pd.DataFrame) -> None:
    """A sweep that stopped early chose its size by the grades, which the judge's own interval has allowed for."""
    cases = {name: _by_case(units[units["variant"] == name]) for name in summary["variants"]}
    stopped = summary["stop"] != "at_end"

    def margins(mean: float | None, interval: list[float] | None) -> Range:
        return (
            (mean - interval[0], interval[1] - mean) if stopped and mean is not None and interval else (0, 0)
        )

    for name, variant in summary["variants"].items():
        own = variant["scorers"][scorer]
        if rate := corrected_mean(cases[name], 0, margins(own["mean"], own["mean_interval"])):
            variant["corrected"] = CorrectedRate(
                pass_rate=rate.estimate, interval=rate.interval, labels=rate.labels
            )
    for comparison in summary["comparisons"]:
        candidate, baseline = cases[comparison["candidate"]].align(
            cases[comparison["baseline"]], "inner", axis=0
        )
        paired = (candidate - baseline).assign(cluster=candidate["cluster"])
        judged = comparison["scorers"].get(scorer)
        at_least = margins(judged["difference"], judged["interval"]) if judged else (0, 0)
        if lead := corrected_mean(paired, -1, at_least):
            comparison["corrected"] = CorrectedDifference(
                difference=lead.estimate, interval=lead.interval, labels=lead.labels
            )


def _by_case(units: pd.DataFrame) -> pd.DataFrame:
    """One variant's cases, as `corrected_mean` takes them."""
    grade, sampled = units["value"].fillna(_NO_GRADE), units["sampled"]
    label = pd.Series(units["label"].to_numpy(float, na_value=np.nan), units.index)
    columns = {"grade": grade, "labelled_grade": grade.where(sampled), "label": label.where(sampled)}
    return (
        pd.DataFrame(columns | {"cluster": units["cluster"].astype(float)}).groupby(units["case_id"]).mean()
    )
