"""What a unit counts for in a verdict, from 0 to 1, and whether that is sure.

The summary and the early stop both ask here, so they cannot disagree.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twoclocks.results.bounded_mean import Values

CAP_FIELDS = ("max_tokens", "max_completion_tokens")
TIE = 0.5
"""What the baseline counts for under a scorer that compares each candidate with it."""
LABEL_TOKENS = 10
"""A cap this low is set to get a label and nothing more, so its replies are meant to be cut off."""


def own_cap(params: Mapping[str, Any]) -> int | None:
    """The output cap that the user set, if any."""
    return next((int(params[field]) for field in CAP_FIELDS if type(params.get(field)) in (int, float)), None)


def asks_for_a_label(cap: int | None) -> bool:
    return cap is not None and cap <= LABEL_TOKENS


def unit_value(passed: Values, score: Values, score_range: Sequence[float] | None) -> Values:
    """A score's share of its range, or else 1 for a pass and 0 for a failure. NaN stands for none.

    Only format 1 can hold a score outside its range.
    """
    if score_range is None:
        return passed
    share = (score - score_range[0]) / (score_range[1] - score_range[0])
    return np.where(np.isnan(score), passed, np.where((share >= 0) & (share <= 1), share, np.nan))


def cut_before_answer(truncated: Values, found: Values, cap: int | None) -> NDArray[np.bool_]:
    """Whether each reply was cut off before it gave an answer. Format 1 has no `found`, so there the cap decides."""
    answered = np.where(np.isnan(found), asks_for_a_label(cap), found == 1)
    cut: NDArray[np.bool_] = (truncated == 1) & ~answered
    return cut
