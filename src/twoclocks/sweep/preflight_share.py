"""The part of an account's caps that preflights may take."""

from collections import defaultdict

from twoclocks.calls.account import CallResult
from twoclocks.calls.meter import Meter
from twoclocks.calls.state import ALL_MODELS, CAPS, Limit, SpentOn, Use
from twoclocks.providers.exchange import Request

PURPOSE = "preflight"
SHARE = 0.05


class PreflightShare:
    """What this run's preflights and earlier ones have taken of an account's caps, declared or stated in replies."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._today = meter.today()
        self._taken = defaultdict(
            Use, {on: u for on, u in meter.state.totals.items() if on.purpose == PURPOSE}
        )

    def take(self, request: Request) -> bool:
        """Count the call at the most that it may cost. False if that would pass the share of a cap."""
        cost = self._at_most(request)
        for cap in self._caps(request.model):
            counted = (
                use
                for on, use in self._taken.items()
                if cap.scope in (ALL_MODELS, on.model) and (on.day == self._today or cap.for_all_time)
            )
            if getattr(sum(counted, cost), CAPS[cap.name]) > SHARE * cap.ceiling:
                return False
        self._taken[self._own(request)] += cost
        return True

    async def learn(self, request: Request, result: CallResult) -> None:
        """Count what the call really cost, and keep the daily caps that its reply states for later runs."""
        self._taken[self._own(request)] += Use.of(1, result.tokens, result.nanodollars) - self._at_most(
            request
        )
        await self._meter.keep_stated_caps(request, result.reply)

    def _caps(self, model: str) -> list[Limit]:
        """No reply says whether its cap is for one model or for all, so it is taken to be for all."""
        state = self._meter.state
        stated = state.settings.get("stated_caps", {})
        return [limit for limit in state.limits(model) if limit.name in CAPS] + [
            Limit(ALL_MODELS, name, ceiling)
            for caps in ([stated[model]] if model in stated else stated.values())
            for name, ceiling in caps.items()
        ]

    def _own(self, request: Request) -> SpentOn:
        return SpentOn(self._today, request.model, None, PURPOSE)

    def _at_most(self, request: Request) -> Use:
        return Use.of(
            1, request.most_prompt_tokens + request.max_tokens, self._meter.pricing.most(request, 0)
        )
