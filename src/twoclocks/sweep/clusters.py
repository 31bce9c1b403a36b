"""The order of a sweep whose cases come in clusters: the clusters shuffled, each with its cases side by side."""

from typing import TYPE_CHECKING
from unicodedata import normalize

from twoclocks.cases.case import Case
from twoclocks.cases.values import as_text
from twoclocks.errors import BadInput
from twoclocks.keys import digest

if TYPE_CHECKING:
    from twoclocks.sweep.plan import Unit


def order_by_cluster(units: list["Unit"], column: str, seed: int) -> None:
    """Sort the units, and give each its new `position` and, as `cluster`, that of its cluster's first case.

    Copies of a question all go to one of their clusters, so that no answer is evidence twice.
    """
    cases = {unit.position: unit for unit in units}
    question = {position: position if u.cluster is None else u.cluster for position, u in cases.items()}
    labels: dict[int, str] = {}
    for position, unit in cases.items():
        label = _label(unit.case, column)
        labels[question[position]] = min(label, labels.get(question[position], label))
    ranks = {position: digest("cluster", seed, labels[question[position]]) for position in cases}
    moved_to = {old: new for new, old in enumerate(sorted(cases, key=ranks.__getitem__))}
    firsts: dict[str, int] = {}
    units.sort(key=lambda unit: moved_to[unit.position])
    for unit in units:
        position = moved_to[unit.position]
        first = firsts.setdefault(ranks[unit.position], position)
        unit.position, unit.cluster = position, None if first == position else first


def _label(case: Case, column: str) -> str:
    if not (label := as_text(case.cell(column)).strip()):
        raise BadInput(
            f"{case.where}: the cluster column {column!r} is empty. Fill it in: a case that stands alone "
            "takes a value of its own."
        )
    return normalize("NFC", label)
