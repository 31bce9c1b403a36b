"""What one run knows of its apps: their gateway, and whether another of an app's units should start."""

import asyncio
import contextlib
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator

from twoclocks.calls.lease import Lease
from twoclocks.errors import BadInput, Deferral, Reason
from twoclocks.gateway.route import Route
from twoclocks.gateway.server import Gateway
from twoclocks.gateway.unit import AppStatus
from twoclocks.sweep.plan import Plan, Unit
from twoclocks.sweep.routes import has_limits
from twoclocks.sweep.state import SweepState
from twoclocks.variants.base import App

_ANSWERS_WITH_NO_CALL = 10
"""After this many, an app that has never called the gateway is taken to go round it."""


class Apps:
    """The apps of one run. Their gateway starts when the first of them needs it."""

    def __init__(self, plan: Plan, state: SweepState) -> None:
        self.status: dict[str, AppStatus] = defaultdict(AppStatus)
        self._plan, self._state = plan, state
        self._gateway: Gateway | None = None

    def check_still_metered(self) -> None:
        """A variable that is not set, or a new judge, must not send an app's calls to its SDK's default host."""
        variants = self._plan.spec.variants
        for name in self._state.calling_apps & variants.keys() - self._plan.routes.keys():
            if variants[name].is_local_app:
                raise BadInput(
                    f"The calls of {name} have been metered so far, and would now be left alone: its base URL is no "
                    "longer set, or a model or judge has taken the sweep's endpoint. Give the variant that "
                    "`endpoint` as its own, which keeps its answers. To run it with no meter, use a new --name."
                )

    def outside_the_limits(self) -> Iterator[str]:
        """Says of each app that the sweep's endpoint has limits which do not hold for it."""
        if not ((endpoint := self._plan.spec.endpoint) and has_limits(endpoint)):
            return
        for name, variant in self._plan.spec.variants.items():
            route = self._plan.routes.get(name)
            if variant.is_local_app and not (route or variant.endpoint):
                yield f"{name} is not metered, so no limit holds for it. To change that, give it an `endpoint`."

    async def gateway(self) -> Gateway:
        if not self._gateway:
            self._gateway = Gateway()  # Its socket already listens, so nobody need wait for the rest.
            await self._gateway.start()
        return self._gateway

    @contextlib.asynccontextmanager
    async def turn(self, name: str) -> AsyncIterator[None]:
        """An app's first unit goes alone until it has a reply, so that a wrong key or a spent quota holds only one."""
        status = self.status[name]
        if status.started and name in self._plan.routes:
            await status.checked.wait()
        status.started = True
        try:
            yield
        finally:
            status.checked.set()

    @contextlib.asynccontextmanager
    async def ready(self, name: str, app: App, lease: Lease) -> AsyncIterator[App]:
        """Wait until the app has room for a unit, such as a process that has imported it."""
        route = self._plan.routes.get(name)
        gateway = await self.gateway() if route else None
        room = app.ready(lambda: gateway.new_access(route) if gateway and route else None)
        async with contextlib.AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(lease.usable_s if math.isfinite(lease.usable_s) else None):
                    ready = await stack.enter_async_context(room)
            except TimeoutError:
                raise Deferral(Reason.LEASE_ENDING, "The lease ended before the app was ready.") from None
            yield ready

    def answered(self, name: str) -> None:
        """Halt an app that seems to go round the gateway, if a limit counts on it not to."""
        self.status[name].answers += 1
        if (route := self._plan.routes.get(name)) is None or name in self._state.calling_apps:
            return
        # One app may need no model, beside another that the endpoint's limits are for.
        sharing = [other for other, its in self._plan.routes.items() if its.endpoints == route.endpoints]
        needed = self._plan.spec.uses_its_endpoint and route.openai == self._plan.spec.endpoint
        unused = not needed and all(self._never_calls(other) for other in sharing)
        limited = _has_own_limit(route) or (unused and any(map(has_limits, route.endpoints)))
        if limited and self._never_calls(name):
            self.status[name].halt = Deferral(
                Reason.MISCONFIGURED,
                f"{name} has answered {_ANSWERS_WITH_NO_CALL} cases with no call through twoclocks, so its `model` "
                "and limits hold nothing. Its client must take its address and key from OPENAI_BASE_URL and "
                "OPENAI_API_KEY, or their Anthropic twins. If it seldom calls a model, run it again.",
            )

    def called_instead(self, unit: Unit) -> str | None:
        """A variant that runs the same app on another model, and has made calls for the unit's case."""
        plan, own = self._plan, self._plan.spec.variants[unit.variant]
        per_case = len(plan.variants) * plan.spec.repeats
        for other in plan.units[unit.position * per_case : (unit.position + 1) * per_case]:
            route, its = plan.routes.get(other.variant), plan.spec.variants[other.variant]
            if route and route.answers_otherwise_than(plan.routes.get(unit.variant)) and its.is_same_app(own):
                status = self._state.units.get(other.key)
                if other.key in self.status[other.variant].called or (status and status.called):
                    return other.variant
        return None

    def _never_calls(self, name: str) -> bool:
        return self.status[name].answers >= _ANSWERS_WITH_NO_CALL and name not in self._state.calling_apps

    async def aclose(self) -> None:
        for variant in self._plan.variants.values():
            if isinstance(variant, App):
                await variant.close()
        if self._gateway:
            await self._gateway.close()


def _has_own_limit(route: Route) -> bool:
    return bool(route.model or route.max_calls or route.max_tokens_total)
