"""One process of a function, as twoclocks sees it. `function_main` is the other end."""

import asyncio
import contextlib
import os
import secrets
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from twoclocks import masking
from twoclocks.errors import BadInput
from twoclocks.usercode.digests import finish_note
from twoclocks.usercode.named import own_search_path
from twoclocks.variants import messages
from twoclocks.variants.base import Access
from twoclocks.variants.child import AppEnvironment, Child, ending

_START = "import sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:]; "
_START += "from twoclocks.variants.function_main import main; main()"
_EXIT_S = 3.0
"""How long a process has to flush its files and run its exit handlers."""


class Crashed(Exception):
    """The process ended with no reply. The message says how."""


class _Writes:
    """The files that functions have written. Their notes are finished only while no process could be writing.

    `run` names the stretch of work since then, over which all processes must agree on what a database held.
    """

    def __init__(self) -> None:
        self.paths: set[str] = set()
        self.run = ""
        self._working = 0

    @contextlib.contextmanager
    def possible(self) -> Iterator[None]:
        self.run = self.run if self._working else secrets.token_hex(8)
        self._working += 1
        try:
            yield
        finally:
            self._working -= 1
            while self.paths and not self._working:
                finish_note(self.paths.pop())


writes = _Writes()


class FunctionProcess:
    """It keeps one `access` for life, since a client that is made at import reads the environment only then."""

    ready: messages.Ready

    def __init__(self, access: Access | None) -> None:
        self.access = access
        self.reusable = True
        self._child = Child(self._received)
        self._buffer = bytearray()
        self._reply: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._from_the_start: set[int] = set()
        self._written: set[str] = set()

    async def start(self, order: messages.Load, environment: AppEnvironment) -> None:
        """Import the function. Raises `BadInput` if it cannot be, and then leaves no process."""
        given = environment.given(self.access)
        changed = {name for name, _ in given.items() ^ os.environ.items()} | set(
            self.access.environment if self.access else ()
        )
        settings = masking.without_credentials(dict(os.environ))
        order = replace(order, replaced={name: settings.get(name) for name in changed})
        try:
            await self._child.start(
                [sys.executable, "-u", "-c", _START, *own_search_path()], Path.cwd(), given
            )
        except OSError as error:
            raise BadInput(f"No process can be started for {order.ref}: {error.strerror}.") from None
        try:
            if isinstance(reply := await self._ask("load", order), BadInput):
                raise reply
        except Crashed as how:
            said = "".join(f": {line}" for line in self.take_stderr().splitlines()[-1:])
            raise BadInput(f"{order.ref} cannot be loaded: its process {how}{said}") from None
        except BaseException:
            await self._child.end()
            raise
        self.ready, self._from_the_start = reply, self._child.group()
        self._usage = psutil.Process(self._child.pid)
        self.take_stderr()

    async def look_at(self, paths: list[str]) -> dict[str, str | None]:
        digests: dict[str, str | None] = await self._ask("look_at", paths)
        return digests

    async def call(self, order: messages.Call) -> messages.Called:
        """Raises `Crashed`. When it is cancelled, the process is ended."""
        self.reusable = False
        try:
            called: messages.Called = await self._ask("call", order)
        except BaseException:
            await self._child.end()
            raise
        self.reusable = not called.still_working and self._child.group() <= self._from_the_start
        if not self.reusable:
            await self._child.end()
        return called

    def take_stderr(self) -> str:
        return self._child.take_stderr()

    @property
    def alive(self) -> bool:
        return self.reusable and not self._child.finished.done()

    def cpu_s(self) -> float:
        with contextlib.suppress(psutil.Error):
            return float(sum(self._usage.cpu_times()[:4]))
        return 0.0

    def memory_bytes(self) -> int:
        with contextlib.suppress(psutil.Error):
            return int(self._usage.memory_info().rss)
        return 0

    async def close(self) -> None:
        """Let it exit as a script would, then end whatever is left."""
        with writes.possible():
            try:
                if not self._child.finished.done():
                    self._child.write(b"", last=True)
                    await asyncio.wait([self._child.finished], timeout=_EXIT_S)
            finally:
                await self._child.end()
                writes.paths |= self._written  # A file that it kept open is flushed only now.

    async def _ask(self, name: str, order: object) -> Any:
        self._reply = asyncio.get_running_loop().create_future()
        with writes.possible():
            self._child.write(messages.packed((name, order, writes.run)))
            await asyncio.wait([self._reply, self._child.finished], return_when=asyncio.FIRST_COMPLETED)
            if not self._reply.done():
                raise Crashed(ending(self._child.finished.result()))
            reply, news = self._reply.result()
            writes.paths |= news.written
        self._written |= news.written if name == "load" else set()
        if news.variables:
            masking.from_dotenv.update(news.variables)
            masking.remember()
        return reply

    def _received(self, data: bytes) -> None:
        self._buffer += data
        if (message := messages.take(self._buffer)) and not self._reply.done():
            self._reply.set_result(message)
