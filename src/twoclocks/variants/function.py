"""The variant that is a Python function."""

import contextlib
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace

from twoclocks.cases.case import Case
from twoclocks.errors import Reason, RepeatableDeferral
from twoclocks.ledger.sweeps import Error
from twoclocks.scrub import without_secrets
from twoclocks.text import excerpt
from twoclocks.transcript import Transcript
from twoclocks.variants.base import Access, App, AppCalls, NoAnswer
from twoclocks.variants.returned import Deferred, Raised
from twoclocks.variants.runners import Runner
from twoclocks.variants.users_app import UsersApp, transcript_of, unit_variables


@dataclass(kw_only=True)
class FunctionVariant(UsersApp):
    """A Python function of the user's, in processes of its own or, if it was passed as a callable, in this one."""

    runner: Runner

    @contextlib.asynccontextmanager
    async def ready(self, new_access: Callable[[], Access | None]) -> AsyncIterator[App]:
        async with self.runner.ready(new_access) as runner:
            yield replace(self, runner=runner)

    async def answer(self, case: Case, repeat: int, calls: AppCalls) -> Transcript:
        outcome, stderr = await self.runner.run(self.visible.of(case), unit_variables(case, repeat), calls)
        if isinstance(outcome, Raised):
            raise NoAnswer(Error.FUNCTION_ERROR, excerpt(without_secrets(outcome.message), 1000), stderr)
        if isinstance(outcome, Deferred):
            not_before = None if outcome.wait_s is None else time.time() + outcome.wait_s
            message = without_secrets(outcome.message) or "The function asked to be run later."
            raise RepeatableDeferral(Reason.APP_DEFERRED, message, not_before)
        return transcript_of(outcome.value, stderr)

    async def close(self) -> None:
        await self.runner.close()
        await super().close()
