"""What `summary --labels` adds to a summary. docs/labels.md explains each field."""

from typing import TypedDict


class Agreement(TypedDict):
    labels: int
    agreed: int
    agreement: float | None
    kappa: float | None
    only_judge_passed: int
    only_label_passed: int


class Disagreement(TypedDict):
    case_id: str
    variant: str
    repeat: int
    judge: bool
    label: bool


class LabelCheck(Agreement):
    scorer: str
    random_sample: bool
    variants: dict[str, Agreement]
    disagreements: list[Disagreement]
    marks: list[tuple[str, str, int, bool]]
    notes: list[str]


class CorrectedRate(TypedDict):
    pass_rate: float
    interval: list[float]
    labels: int


class CorrectedDifference(TypedDict):
    difference: float
    interval: list[float]
    labels: int
