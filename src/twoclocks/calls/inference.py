"""Works out an unstated rate limit from which calls were admitted and which were refused. No I/O.

The calls are replayed through each kind of limiter that providers use. A call's load is the size that the limiter
needs to admit it. A limiter explains a stretch of calls if each refused call had a greater load than every admitted
one. The one that explains the calls furthest back wins, at about the least size that does so.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from twoclocks.calls.limits import MINUTE_S, TRANSIT_S, History, Limit, Ticket, Unit
from twoclocks.calls.signals import LONG_WAIT_S

_REMEMBERED_S = 1200.0
_MANY_MODELS = 4
"""For this many to find a shared limit one by one would cost too many refusals."""
_EVEN_MARGIN = 0.96
"""Jitter would push an exact pace over a window's edge."""

Floats = NDArray[np.float64]


class _Fit(NamedTuple):
    """A limit that explains `refusals` refusals, and every call from the time `after`."""

    limit: Limit
    after: float
    refusals: int


def infer_limit(
    history: History, model: str, began: float, recovered: float, shared: bool
) -> tuple[Limit | None, list[Ticket]]:
    """The likeliest limit, and the pauses that it explains.

    Calls were admitted from `began`, until this model's refusal paused them, and again at `recovered`.
    A shared limit must explain more of this model's own pauses than any other, unless it is already known to be
    `shared`, or many models have been refused.
    """
    calls = [call for call in history if recovered - _REMEMBERED_S < call.at <= recovered]
    pauses = [call for call in calls if call.paused]
    own = [call for call in pauses if call.model == model]
    if not own:
        return None, []

    def explained(fit: _Fit) -> list[Ticket]:
        return [call for call in (own if fit.limit.model else pauses) if call.at >= fit.after]

    # To take a moment's trouble for a limit by the minute would cost a minute, so that needs more evidence.
    long_pause = any((c.wait_s or 0) > LONG_WAIT_S for c in pauses) or sum(c.at >= began for c in own) > 3
    paused_s = recovered - next((call.at for call in own if call.at >= began), recovered)
    scopes: dict[str | None, list[Ticket]] = {model: [call for call in calls if call.model == model]}
    if len(pauses) > len(own):
        scopes[None] = calls
    fits = [
        fit
        for scope, counted in scopes.items()
        for unit in get_args(Unit)
        for fit in _Replay(counted, scope, unit).fits(began, recovered, paused_s)
        if fit.after <= own[-1].at and (long_pause or fit.limit.shape == "bucket" or fit.limit.window_s == 1)
    ]
    if not fits:
        return None, []
    # Of those that explain as many pauses, the first is the model's own, and of the commonest kind.
    shared = shared or len({call.model for call in pauses}) >= _MANY_MODELS
    best = max(fits, key=lambda fit: sum(shared or call.model == model for call in explained(fit)))
    limit = best.limit
    if limit.window_s == 1 and limit.shape != "bucket":
        limit = replace(
            limit, shape="even", size=_EVEN_MARGIN * limit.size, since=recovered, used=1 + limit.size / 20
        )
    return limit, explained(best)


class _Replay:
    """The calls that one limiter would have seen. Jitter and estimates are allowed for in its favour."""

    def __init__(self, calls: list[Ticket], model: str | None, unit: Unit) -> None:
        events = [(call.at, call.cost(unit, 0), 0) for call in calls if not call.refused]
        for call in (call for call in calls if call.paused):
            events.append((call.at + TRANSIT_S, call.cost(unit, 3), 1))
            if call.wait_s and call.wait_s > LONG_WAIT_S:  # It would also have been refused until then.
                events.append((call.at + call.wait_s - 1.1, call.cost(unit, 3), 1))
        self._model, self._unit = model, unit
        self._at, self._cost, refused = np.array(sorted(events), float).T
        self._refused = refused > 0
        self._before = np.cumsum(admitted := self._cost * ~self._refused) - admitted
        self._arrived = self._at + np.where(self._refused, -2 * TRANSIT_S, TRANSIT_S)

    def fits(self, began: float, recovered: float, paused_s: float) -> Iterator[_Fit]:
        if self._unit == "requests":
            yield from self._sliding(1)
            for edge in range(20):
                yield from self._fixed(1, recovered - edge / 20)
        yield from self._bucket(self._least_rate_of_a_minute_bucket())
        yield from self._sliding(MINUTE_S)
        for edge in (*np.arange(0, 1, 0.1), *range(1, 30)):
            yield from self._fixed(MINUTE_S, recovered - float(edge))
        if self._unit in ("requests", "tokens") and recovered - began < 3 * paused_s:
            yield from self._sliding(max(recovered - began, 1))  # A window of some other length.
        if self._unit == "requests":
            # A bucket of another size fits over a range of rates, so take the middle of the best.
            buckets = [fit for rate in np.geomspace(0.02, 500, 200) for fit in self._bucket(float(rate))]
            most = max((fit.refusals for fit in buckets), default=0)
            if best := [fit for fit in buckets if fit.refusals == most > 1]:
                yield best[len(best) // 2]

    def _sliding(self, window_s: float) -> Iterator[_Fit]:
        return self._window(Limit(self._model, self._unit, "sliding", 0, window_s), self._arrived - window_s)

    def _fixed(self, window_s: float, edge: float) -> Iterator[_Fit]:
        begins = self._arrived - (self._arrived - edge) % window_s
        return self._window(Limit(self._model, self._unit, "fixed", 0, window_s, edge), begins)

    def _window(self, limit: Limit, begins: Floats) -> Iterator[_Fit]:
        first = np.searchsorted(self._at, np.minimum(begins, self._at))
        return self._fit(limit, self._before - self._before[first] + self._cost)

    def _bucket(self, per_s: float) -> Iterator[_Fit]:
        loads = self._bucket_loads(per_s)
        limit = Limit(self._model, self._unit, "bucket", 0, 1, float(self._at[-1]), float(loads[-1]))
        for fit in self._fit(
            limit, loads + self._refused * np.minimum(loads - self._cost, 2 * TRANSIT_S * per_s)
        ):
            limit.window_s = limit.size / per_s
            yield fit

    def _bucket_loads(self, per_s: float) -> Floats:
        surplus: Floats = self._before - per_s * self._at
        return surplus - np.minimum.accumulate(surplus) + self._cost  # type: ignore[no-any-return]

    def _least_rate_of_a_minute_bucket(self) -> float:
        low, high = 0.0, float(self._cost.sum()) / MINUTE_S
        for _ in range(20):
            rate = (low + high) / 2
            fits = self._bucket_loads(rate)[~self._refused].max(initial=0) <= rate * MINUTE_S
            low, high = (low, rate) if fits else (rate, high)
        return max(high, 1e-9)

    def _fit(self, limit: Limit, loads: Floats) -> Iterator[_Fit]:
        """Going back from the latest call, how far the limit explains them, and at what size."""
        refused, loads = self._refused[::-1], loads[::-1]
        admitted = np.maximum.accumulate(np.where(refused, 0, loads))
        error = 1.03 if self._unit == "tokens" else 1
        count = int((admitted < error * np.minimum.accumulate(np.where(refused, loads, np.inf))).sum())
        # Any limiter explains a refusal alone, so the stretch must begin with an admitted call.
        while count and refused[count - 1]:
            count -= 1
        if refusals := int(refused[:count].sum()):
            limit.size = max(float(admitted[count - 1]), 1)
            if self._unit != "requests" and limit.shape != "bucket":
                # The true size lies less than one call above. Halfway, a few refusals close in on it.
                least_refused = min(float(loads[:count][refused[:count]].min()), 1.1 * limit.size)
                limit.size += max(least_refused - limit.size, 0) / 2
            yield _Fit(limit, float(self._at[-count]), refusals)
