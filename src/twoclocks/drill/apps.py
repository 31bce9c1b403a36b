"""The apps that a drilled process is given. After the clean run, each only repeats that run's calls and answer."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from twoclocks.cases.case import Case
from twoclocks.drill.faults import Killer
from twoclocks.drill.replies import CleanReplies
from twoclocks.gateway.route import Route
from twoclocks.providers.config import Endpoint
from twoclocks.sweep.plan import Plan
from twoclocks.transcript import Transcript
from twoclocks.variants.base import App, AppCalls


class DrilledApp(App):
    """An app may change the world, so it runs again only if it says that it can, and only in a live drill."""

    def __init__(
        self, killer: Killer, app: App, route: Route | None, keys: dict[tuple[str, int], str]
    ) -> None:
        self.timeout_s, self.on_lost = app.timeout_s, app.on_lost
        self._killer, self._orders, self._app, self._keys = killer, killer.orders, app, keys
        self._route = route or Route(None, None)
        self._replies = CleanReplies(killer.orders.work)

    def asked(self, case: Case) -> Any:
        return self._app.asked(case)

    async def answer(self, case: Case, repeat: int, calls: AppCalls) -> Transcript:
        with self._killer.call(key := self._keys[case.id, repeat], None):
            await asyncio.sleep(self._orders.delay_s)
            if self._orders.recording or (self._orders.real_ledger and self.on_lost == "replay"):
                try:
                    return await self._app.answer(case, repeat, calls)
                finally:
                    if self._orders.recording:
                        self._replies.put_requests(key, [exchange.request for exchange in calls.exchanges])
            for request in self._replies.requests(key):
                if endpoint := self._route.endpoint_for(request.path):
                    await calls.ask(endpoint, request)
            return self._replies.answer(key)

    async def undo(self, case: Case) -> None:
        if self._orders.recording:
            await self._app.undo(case)

    async def close(self) -> None:
        await self._app.close()


def with_drilled_apps(killer: Killer, plan: Plan, change: Callable[[Endpoint], Endpoint]) -> Plan:
    """`change` is what the drill does to an endpoint. Those that the environment names are not in the sweep."""
    routes = {
        name: replace(
            route,
            openai=route.openai and change(route.openai),
            anthropic=route.anthropic and change(route.anthropic),
        )
        for name, route in plan.routes.items()
    }
    drilled = {
        name: DrilledApp(
            killer,
            app,
            routes.get(name),
            {(u.case.id, u.repeat): u.key for u in plan.units if u.variant == name},
        )
        for name, app in plan.variants.items()
        if isinstance(app, App)
    }
    return replace(plan, variants=plan.variants | drilled, routes=routes)
