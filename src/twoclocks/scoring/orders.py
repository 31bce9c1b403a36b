"""The order in which an output ranks documents."""

import re

from twoclocks.scoring.json_values import find_json

_INDEX = re.compile(r"\[ ?(\d{1,9}) ?\]")
# What joins two indices of one ranking: a sign, or the start of a list's next line.
_NEXT = re.compile(
    r"[\s*`]*+(?:(?:>|,|->|→|then|, then)[\s*`]*+)?|[^\n]*+\n++ *+(?:\d++[.)]|[-*•]) [\w *]{0,12}"
)
_BARE = re.compile(r"\s*+(?:[A-Za-z ]{1,20}:\s*+)?(\d{1,9}(?: ?(?:[>,]|->) ?\d{1,9})++)\.?\s*+")


def find_order(output: str) -> list[int] | None:
    """The indices, best first, from a JSON list, `[2] > [0] > [1]`, a list of lines, or `2 > 0 > 1`."""
    if bare := _BARE.fullmatch(output):
        return [int(index) for index in re.findall(r"\d+", bare[1])]
    value = next(iter(find_json(output)), None)
    if isinstance(value, dict):
        lists = [item for item in value.values() if isinstance(item, list)]
        value = lists[0] if len(lists) == 1 else None
    if isinstance(value, list) and len(value) != 1:
        return value if all(type(item) is int for item in value) else None
    runs = _runs(output)
    if rankings := [run for run in runs if len(run) > 1]:
        return max(reversed(rankings), key=len)
    if len({run[0] for run in runs}) > 1:
        return None  # Documents are talked about one by one, and not ranked.
    return value if isinstance(value, list) and type(value[0]) is int else None


def _runs(output: str) -> list[list[int]]:
    """Each run of indices in brackets that follow one another."""
    runs: list[list[int]] = []
    end = 0
    for index in _INDEX.finditer(output):
        if not (runs and _NEXT.fullmatch(output, end, index.start())):
            runs.append([])
        runs[-1].append(int(index[1]))
        end = index.end()
    return runs
