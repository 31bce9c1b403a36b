"""A mean by the judge's grades, corrected with a person's labels of a random sample of the cases.

This is prediction-powered inference with a tuned weight. The person's mean is `weight` times the judge's mean over
all cases, plus the mean of `label - weight * grade`, which the sample estimates. That holds for any weight, and
the slope of the labels on the grades makes the two parts uncorrelated and their sum's spread the least.

Each part gets an interval that assumes only its range, so a sample with no disagreement still leaves room for one.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from twoclocks.results.bounded_mean import Values
from twoclocks.results.fixed_sample import Range, mean_interval


@dataclass(frozen=True)
class Corrected:
    estimate: float
    interval: list[float]
    labels: int


def corrected_mean(cases: pd.DataFrame, least: float, judges_margins: Range = (0, 0)) -> Corrected | None:
    """The mean label that all the cases would get, or None if none has a label.

    Each case has a `cluster` and the judge's mean `grade`. A sampled one also has a `label` and the `labelled_grade`
    of the same answer. All lie from `least` to 1. `judges_margins` are the least that the judge's own interval
    reaches below and above its mean.
    """
    if (sample := cases[cases["label"].notna()]).empty:
        return None
    grades, labels = sample["labelled_grade"].to_numpy(float), sample["label"].to_numpy(float)
    weight = _weight(grades, labels)
    rest, all_grades = labels - weight * grades, cases["grade"].to_numpy(float)
    estimate = float(weight * all_grades.mean() + rest.mean())
    below, above = (
        math.hypot(weight * max(of_judge, at_least), of_rest)
        for of_judge, at_least, of_rest in zip(
            _margins(all_grades, cases["cluster"], least, 1),
            judges_margins,
            _margins(rest, sample["cluster"], least - weight, 1 - weight * least),
            strict=True,
        )
    )
    estimate = min(max(estimate, least), 1.0)
    return Corrected(estimate, [max(estimate - below, least), min(estimate + above, 1.0)], len(sample))


def _weight(grades: Values, labels: Values) -> float:
    """The slope, kept from 0 to 1. Where the sample's grades are all alike, the judge is taken at its word."""
    if np.ptp(grades) == 0:
        return 1.0
    return float(np.clip(np.cov(grades, labels)[0, 1] / grades.var(ddof=1), 0, 1))


def _margins(values: Values, clusters: "pd.Series[int]", least: float, most: float) -> Range:
    """How far the interval of the values' mean reaches below and above it. A cluster is one observation."""
    _, number, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    shares = (values - least) / (most - least)
    low, high = mean_interval(np.bincount(number, shares) / sizes, sizes.astype(float))
    mean = float(shares.mean())
    return max(mean - low, 0) * (most - least), max(high - mean, 0) * (most - least)
