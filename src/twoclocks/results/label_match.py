"""Which answers a labels file marks, and whether they are a random sample of the sweep as it stands."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from unicodedata import normalize

import pandas as pd

from twoclocks.errors import BadInput
from twoclocks.results.label_file import Mark
from twoclocks.results.label_sample import UNIT, Sample, answers_by_variant
from twoclocks.text import count, excerpt

Unit = tuple[str, str, int]
_ALONE = "so there is no corrected rate"
_ROWS_TO_TELL_BY = 20
"""Fewer rows could be in a draw's order by chance."""


@dataclass(frozen=True)
class Matched:
    """`labels` are those of answers that the sweep has. `sampled` are the ones that a correction may use."""

    labels: dict[Unit, bool]
    sampled: set[Unit]
    notes: list[str]


def match_marks(rows: list[Mark], answered: pd.DataFrame, samples: list[Sample]) -> Matched:
    answers: dict[Unit, str] = {
        tuple(unit): answer for *unit, answer in answered[[*UNIT, "answer"]].to_numpy().tolist()
    }
    known = [*answers, *(unit[:3] for sample in samples for unit in sample["units"])]
    ids, variants = _Names(unit[0] for unit in known), _Names(unit[1] for unit in known)
    rows = [replace(row, case_id=ids.meant(row.case_id), variant=variants.meant(row.variant)) for row in rows]
    if not (marks := [row for row in rows if row.passed is not None]):
        raise BadInput("No row of the labels file is marked. Write 1 or 0 under `passed`.")
    drawn_from = answers_by_variant(answered)
    sample = _likeliest(samples, rows, drawn_from)
    drawn = {(unit[0], unit[1]): (unit[2], unit[3]) for unit in sample["units"]} if sample else {}
    repeats = defaultdict(list)
    for case_id, variant, repeat in answers:
        repeats[case_id, variant].append(repeat)

    labels: dict[Unit, bool] = {}
    unknown, changed = [], 0
    for mark in marks:
        pair = mark.case_id, mark.variant
        unit = (*pair, _repeat(mark, drawn[pair][0] if pair in drawn else None, repeats[pair]))
        if unit not in answers:
            unknown.append(mark)
        elif pair in drawn and drawn[pair][0] == unit[2] and drawn[pair][1] != answers[unit]:
            changed += 1
        elif labels.setdefault(unit, bool(mark.passed)) != mark.passed:
            raise BadInput(f"{mark.where}: an earlier row marks the same answer the other way. Keep one.")
    notes = []
    if unknown:
        first = unknown[0]
        example = (
            f"{first.where}: case {excerpt(first.case_id, 60)!r}, variant {excerpt(first.variant, 60)!r}"
        )
        if len(unknown) == len(marks):
            raise BadInput(f"No label is of an answer that this sweep has, such as {example}.")
        notes.append(
            f"Left out {count(len(unknown), 'label')} of answers that the sweep lacks, such as {example}."
        )
    if changed:
        notes.append(f"Left out {count(changed, 'label')} of answers or cases that have changed since.")
    sampled, why = _usable(sample, labels, drawn_from)
    return Matched(labels, sampled, notes + why)


class _Names:
    """Finds the case id or variant that a cell meant, though a spreadsheet has made it a number or capitalised it."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names, self._alike = set(names), defaultdict(list)
        for name in self._names:
            self._alike[_loosely(name)].append(name)

    def meant(self, cell: str) -> str:
        if (name := cell if cell in self._names else cell.removeprefix("'")) in self._names:
            return name
        alike = self._alike.get(_loosely(name), [])
        return alike[0] if len(alike) == 1 else cell


def _loosely(name: str) -> float | str:
    return normalize("NFKC", name).casefold() if (number := _number(name)) is None else number


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _likeliest(samples: list[Sample], rows: list[Mark], drawn_from: dict[str, str]) -> Sample | None:
    """The sample that the file names, or else the largest that it marks in full, or else the most like it.

    A sheet also names the smaller samples of its draw, since they are its top. Two samples of the same cases
    are told apart by the order of the rows. Failing that, one of answers that have changed comes first: the file
    could be either.
    """
    ids = {row.sample for row in rows}
    named = [(sample["seed"], sample["drawn_from"]) for sample in samples if sample["id"] in ids]
    listed = [(row.case_id, row.variant) for row in rows]
    marked = {(row.case_id, row.variant) for row in rows if row.passed is not None}

    def likeness(sample: Sample) -> tuple[bool, bool, float, bool, bool, bool]:
        pairs = {(unit[0], unit[1]) for unit in sample["units"]}
        outdated = not sample["drawn_from"].items() <= drawn_from.items()
        shared = len(pairs & marked) / len(pairs | marked)
        in_order = len(listed) >= _ROWS_TO_TELL_BY and listed == [
            (unit[0], unit[1]) for unit in sample["units"]
        ]
        is_named = (sample["seed"], sample["drawn_from"]) in named
        return is_named, pairs <= marked, shared, in_order, outdated, pairs >= marked

    def could_be(sample: Sample) -> bool:
        is_named, all_marked, shared, _, _, holds_all = likeness(sample)
        return is_named or all_marked or holds_all or shared > 0.5

    return max(filter(could_be, samples), key=likeness, default=None)


def _repeat(mark: Mark, drawn: int | None, answered: list[int]) -> int:
    if mark.repeat:
        if (number := _number(mark.repeat)) is None or not number.is_integer():
            raise BadInput(f"{mark.where}: `repeat` is {excerpt(mark.repeat, 40)!r}, not a whole number.")
        return int(number)
    if drawn is None and len(answered) > 1:
        raise BadInput(
            f"{mark.where}: this case has {len(answered)} answers, and is in no sample that `twoclocks label` drew. "
            "Say which one was read in a column `repeat`, from 0."
        )
    return drawn if drawn is not None else answered[0] if answered else 0


def _usable(
    sample: Sample | None, labels: dict[Unit, bool], drawn_from: dict[str, str]
) -> tuple[set[Unit], list[str]]:
    """The sample's units for each variant whose answers stand, if all are marked, and why any are left out."""
    if sample is None:
        return set(), [
            f"These labels are not a sample that `twoclocks label` drew from this sweep, {_ALONE}."
        ]
    standing = {name for name, answers in drawn_from.items() if sample["drawn_from"].get(name) == answers}
    notes = []
    if others := [name for name in drawn_from if name not in standing]:
        names = excerpt(", ".join(others))
        notes.append(
            f"The sample was not drawn from today's cases and answers of {names}, {_ALONE} there. Draw anew. "
            "If this is a sheet drawn since, put back its column `sample`, which tells it from the old one."
        )
    units = {
        (case_id, variant, repeat) for case_id, variant, repeat, _ in sample["units"] if variant in standing
    }
    if unmarked := len(units - labels.keys()):
        return set(), [
            *notes,
            f"{unmarked:,} of the sample's {len(units):,} answers have no label, and the rest may not be typical, "
            f"{_ALONE}. Mark them all or, if you marked from the top, run `twoclocks label` with "
            f"`--seed {sample['seed']}` and the number of cases that you finished as `--sample`, "
            "then give this file again.",
        ]
    if units and (extra := sum(unit[1] in standing and unit not in units for unit in labels)):
        notes.append(f"The correction leaves out {count(extra, 'label')} from outside the sample.")
    return units, notes
