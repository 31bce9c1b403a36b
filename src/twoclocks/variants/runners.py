"""Where a function runs: in processes of its own if it is named, and in this one if it is a callable."""

import asyncio
import contextlib
import copy
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from twoclocks.clients import using
from twoclocks.errors import BadInput, EditedMeanwhile, Reason
from twoclocks.usercode.code import UserCode
from twoclocks.usercode.watching import Watching
from twoclocks.variants import messages
from twoclocks.variants.base import Access, AppCalls
from twoclocks.variants.child import AppEnvironment
from twoclocks.variants.function_process import Crashed, FunctionProcess, writes
from twoclocks.variants.pool import Pool
from twoclocks.variants.returned import Outcome, Raised, outcome_of

NewAccess = Callable[[], Access | None]


class Runner(ABC):
    """Calls one function with a case's columns and its `args`."""

    def ready(self, new_access: NewAccess) -> contextlib.AbstractAsyncContextManager["Runner"]:
        """Wait until there is room for a unit, and give the runner that has it."""
        return contextlib.nullcontext(self)

    @abstractmethod
    async def run(
        self, columns: dict[str, Any], variables: dict[str, str], calls: AppCalls | None
    ) -> tuple[Outcome, str]:
        """Gives the outcome, and what the function printed. A compensation has no `calls`, and no value."""

    async def close(self) -> None:  # noqa: B027
        """End whatever was kept between units."""


def make_runner(
    code: UserCode, args: dict[str, Any], root: Path, watching: Watching, environment: AppEnvironment
) -> Runner:
    """Loads the function. Raises `BadInput` if it is missing, or cannot take a case and these `args`."""
    if code.given or code.ref.startswith("__main__:"):
        return InThisProcess(code, args, root, watching)
    return InOwnProcesses(code, args, root, watching, environment)


class InThisProcess(Runner):
    """A callable may hold anything, so it cannot be sent elsewhere. `client_settings` tells it where to call."""

    def __init__(self, code: UserCode, args: dict[str, Any], root: Path, watching: Watching) -> None:
        code.load(root, watching, args)
        code.check_takes("case", named=args)
        self._code, self._args = code, args

    async def run(
        self, columns: dict[str, Any], variables: dict[str, str], calls: AppCalls | None
    ) -> tuple[Outcome, str]:
        access, loop = calls.new_access() if calls else None, asyncio.get_running_loop()

        def astray(message: str) -> None:
            if calls:
                loop.call_soon_threadsafe(calls.misconfigured, message)

        with (
            calls.admit(access) if calls else contextlib.nullcontext(),
            using(access.environment if access else {}, astray),
        ):
            call = self._code.call(copy.deepcopy(columns), **copy.deepcopy(self._args))
            return await outcome_of(call, keep_value=calls is not None), ""


class InOwnProcesses(Runner):
    """This process never imports the function. One short-lived process does so for the plan."""

    def __init__(
        self,
        code: UserCode,
        args: dict[str, Any],
        root: Path,
        watching: Watching,
        environment: AppEnvironment,
    ) -> None:
        self._code, self._args, self._environment, self._pool = code, args, environment, Pool()
        code.watch(root, watching)
        self._order = messages.Load(
            code.ref,
            has_version=bool(code.version),
            root=root.resolve(),
            case_file=watching.case_file,
            ledger=watching.ledger.address if watching.ledger else None,
            arg_names=list(args),
            key_variables=sorted(environment.key_variables),
            replaced={},
        )
        with ThreadPoolExecutor(1) as thread:  # The caller's thread may have an event loop already.
            thread.submit(self._plan).result()

    def _plan(self) -> None:
        with asyncio.Runner() as loop:
            process = loop.run(self._start(self._environment.to_nowhere))
            try:
                self._check_keeps_its_key(process)
                self._source = process.ready.source
                self._code.identify(
                    self._source,
                    process.ready.seen,
                    lambda paths: loop.run(process.look_at(paths)),
                    self._args,
                )
            finally:
                loop.run(process.close())

    def _check_keeps_its_key(self, process: FunctionProcess) -> None:
        given, overwritten = process.access.environment if process.access else {}, process.ready.overwritten
        for maker in ("OPENAI", "ANTHROPIC"):
            key = f"{maker}_API_KEY"
            if key in given and key in overwritten and f"{maker}_BASE_URL" not in overwritten:
                raise BadInput(
                    f"{self._code.ref} overwrites {key} as it is imported, so twoclocks would refuse its calls. "
                    "Keep the value that it is given: leave `override=True` out of `load_dotenv`."
                )

    async def _start(self, access: Access | None) -> FunctionProcess:
        process = FunctionProcess(access)
        try:
            await process.start(self._order, self._environment)
        except BadInput as error:
            if access and "Connect" in str(error):
                raise BadInput(f"{error} A metered app cannot call a model while it is imported.") from None
            raise
        return process

    async def _start_as_planned(self, access: Access | None) -> FunctionProcess:
        try:
            process = await self._start(access)
        except BadInput as error:
            raise EditedMeanwhile(Reason.INTERRUPTED, f"Since the sweep was planned, {error}") from None
        source = process.ready.source
        if not self._code.version and (source.code, source.modules) != (
            self._source.code,
            self._source.modules,
        ):
            await process.close()
            raise EditedMeanwhile(
                Reason.INTERRUPTED,
                f"The code of {self._code.ref} changed during the run, which would mix two versions. "
                "Run the sweep again.",
            )
        return process

    @contextlib.asynccontextmanager
    async def ready(self, new_access: NewAccess) -> AsyncIterator[Runner]:
        async with self._pool.lend(lambda: self._start_as_planned(new_access())) as process:
            yield InLentProcess(process, self._code, self._args)

    async def run(
        self, columns: dict[str, Any], variables: dict[str, str], calls: AppCalls | None
    ) -> tuple[Outcome, str]:
        async with self.ready(calls.new_access if calls else lambda: self._environment.to_nowhere) as lent:
            return await lent.run(columns, variables, calls)

    async def close(self) -> None:
        await self._pool.close()


@dataclass(frozen=True)
class InLentProcess(Runner):
    """One of a function's own processes, while a unit has it."""

    process: FunctionProcess
    code: UserCode
    args: dict[str, Any]

    async def run(
        self, columns: dict[str, Any], variables: dict[str, str], calls: AppCalls | None
    ) -> tuple[Outcome, str]:
        order = messages.Call(columns, self.args, variables, keep_value=calls is not None)
        with writes.possible():
            try:
                with calls.admit(self.process.access) if calls else contextlib.nullcontext():
                    called = await self.process.call(order)
            except Crashed as how:
                return Raised(f"The function's process {how}."), self.process.take_stderr()
            writes.paths |= await self.code.record(called.seen) if calls else set()
        return called.outcome, self.process.take_stderr()
