"""How much a run may reserve under the caps. No I/O.

A kill forfeits what a run holds, so it holds at most a quarter of what is left of a cap, or else one call.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from twoclocks.calls.reservation import Reservation
from twoclocks.calls.state import ALL_MODELS, CAPS, AccountState, Limit, Use

_OTHERS_SETTLE_S = 15.0
"""How soon another run is expected to settle a reservation. An older one may be a dead run's."""


@dataclass(frozen=True)
class NoRoom:
    """Why a cap has no room for a call: it waits for `own calls` or `other runs`, is `spent`, or is `too small`."""

    why: Literal["too small", "spent", "other runs", "own calls"]
    cap: Limit


class Caps:
    """An account's caps at one moment, as they would stand once this run had settled its reservations."""

    def __init__(self, state: AccountState, own: Sequence[Reservation], day: str, now: float) -> None:
        self._left: dict[Limit, int] = {}
        self._held: dict[Limit, int] = {}
        self._others: dict[Limit, int] = {}
        by_id = {reservation.id: reservation for reservation in own}
        for cap in (limit for limit in state.limits() if limit.name in CAPS):
            unit = CAPS[cap.name]
            held = sum(
                getattr(reservation.held, unit) for reservation in own if _under(cap, reservation.model)
            )
            left, others = cap.ceiling - state.used(cap, day) - held, 0
            for record in state.open.values():
                if _under(cap, record.model) and (record.day == day or cap.for_all_time):
                    if reservation := by_id.get(record.attempt_id):
                        left += getattr(record, unit) - getattr(reservation.used, unit)
                    elif abs(now - record.at) < _OTHERS_SETTLE_S:
                        others += getattr(record, unit)
            # A request is spent once it is sent. Only tokens and dollars come back.
            self._left[cap], self._held[cap], self._others[cap] = left, held * (unit != "requests"), others

    def _share(self, cap: Limit) -> int:
        """How much more this run may hold."""
        return (self._left[cap] + self._held[cap]) // 4 - self._held[cap]

    def no_room(self, wanted: Reservation) -> NoRoom | None:
        """The most lasting reason why the reservation's next call cannot go, if there is one."""
        found = []
        for cap, left in self._left.items():
            need, held = _one_call(wanted, cap), self._held[cap]
            if need > cap.ceiling:
                found.append(NoRoom("too small", cap))
            elif need and held and need > self._share(cap):
                found.append(NoRoom("own calls", cap))
            elif need and need > left:
                found.append(NoRoom("other runs" if need <= left + self._others[cap] else "spent", cap))
        order = ("too small", "spent", "other runs", "own calls")
        return min(found, key=lambda no_room: order.index(no_room.why), default=None)

    def room(self, wanted: Reservation, ahead: Mapping[Reservation, int]) -> dict[Reservation, Use]:
        """Room for the wanted call, and for as many of the calls `ahead` as the run's share of each cap allows."""
        room = {reservation: reservation.call * calls for reservation, calls in ahead.items()}
        for cap in self._left:
            sharing = [use for reservation, use in room.items() if _under(cap, reservation.model)]
            for use in sharing:
                each = max(self._share(cap) - _one_call(wanted, cap), 0) // len(sharing)
                setattr(use, CAPS[cap.name], min(getattr(use, CAPS[cap.name]), each))
        return room | {wanted: room.get(wanted, Use()) + wanted.call}


def _under(cap: Limit, model: str) -> bool:
    return cap.scope in (ALL_MODELS, model)


def _one_call(wanted: Reservation, cap: Limit) -> int:
    """What the reservation's next call may take of the cap."""
    return getattr(wanted.call, CAPS[cap.name]) if _under(cap, wanted.model) else 0
