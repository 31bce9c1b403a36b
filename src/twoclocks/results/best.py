"""What the ledger shows of a race: the same bets as the run's, placed on every result that it holds."""

from collections.abc import Mapping
from typing import Literal, TypedDict

from twoclocks.results.pairing import Observations
from twoclocks.results.race import Race, Results

Standing = Literal["best", "leading", "racing", "beaten", "cleared"]


class Best(TypedDict):
    """The race's winner if it is `certified`, or else its leader. `standings` has every variant's state."""

    variant: str | None
    certified: bool
    tolerance: float
    standings: dict[str, Standing]


def read_race(results: Mapping[str, Observations], tolerance: float) -> tuple[Best, set[str]]:
    """The race as it stands, and the variants that it needs no more results from."""
    names, race = list(results), Race(Results.of(list(results.values())), tolerance)
    leader = race.leader()
    needed = race.needed(leader)

    def standing(row: int) -> Standing:
        if row == leader:
            return "best" if race.won else "leading"
        return "racing" if needed[row] else "beaten" if race.beaten[row] else "cleared"

    best = Best(
        variant=names[leader] if race.won or results[names[leader]].scored.any() else None,
        certified=race.won,
        tolerance=tolerance,
        standings={name: standing(row) for row, name in enumerate(names)},
    )
    return best, {name for name, is_needed in zip(names, needed, strict=True) if not is_needed}
