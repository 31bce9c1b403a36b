"""Running a flow in this process, against the Prefect server that applies.

That is the one at PREFECT_API_URL, else a running `twoclocks up`, else an embedded one.
"""

import asyncio
import contextlib
import logging
import math
import os
import ssl
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Self, TypeVar
from urllib.parse import urlsplit

from twoclocks.control.embedded import EmbeddedServer, keep_warm_s
from twoclocks.control.environment import NO_ANALYTICS, Address, own_profile
from twoclocks.control.running import running_up
from twoclocks.errors import BadInput, ServerGone
from twoclocks.tasks.pulse import Pulse

T = TypeVar("T")
DRAIN_S = 60.0


class Session:
    """A process's use of a Prefect server. Enter it before Prefect is imported, and early: one may have to start.

    Leaving it waits until Prefect has every task run, but not past `ends` on the monotonic clock.
    Unless it is `patient`, as a worker is, it does not wait for a server that has stopped answering.
    """

    def __init__(
        self, ends: float = math.inf, address: Address | None = None, *, patient: bool = False
    ) -> None:
        self.delivered = True
        self._ends = ends
        self._embedded: EmbeddedServer | None = None
        self._address = address
        self._patient = patient
        self._connected = False
        self._watch: tuple[Pulse, ssl.SSLContext] | None = None
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        if self._address or os.environ.get("PREFECT_API_URL"):
            return self
        if (up := running_up()) and _up_answers(up.address):
            self._address = up.address
        else:
            self._embedded = EmbeddedServer(keep_warm_s())
            self._address = self._embedded.address
        return self

    def run(self, start: Callable[[], Awaitable[T]]) -> T:
        """Await `start()`, which calls a flow or uses Prefect's client."""
        self.connect()

        async def main() -> T:
            async with self._client():
                return await start()

        return asyncio.run(main())

    def environment(self) -> dict[str, str]:
        """What a child process needs in its environment to use the same server."""
        return own_profile() | self._address.client_settings() if self._address else NO_ANALYTICS

    def wait_until_ready(self) -> None:
        if self._embedded:
            self._embedded.wait_until_ready()

    def import_prefect(self, *, users_profile: bool = False) -> None:
        """Prefect reads its profile when it is first imported. A user's own program must get theirs."""
        if "prefect" not in sys.modules:
            with _environment(own_profile() if self._address and not users_profile else NO_ANALYTICS):
                import prefect.main  # noqa: F401

    def connect(self) -> None:
        """Import Prefect, point it at the server, and wait until that is ready."""
        if self._connected:
            return
        self.import_prefect()
        import prefect.main  # It sets up logging. A user's program may have imported only a part of Prefect.
        import prefect.settings

        ours = self._address.client_settings() if self._address else {}
        ours["PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY"] = "false"
        ours["PREFECT_FLOWS_HEARTBEAT_FREQUENCY"] = "30"
        if self._address and urlsplit(self._address.api_url).hostname == "127.0.0.1":
            self._stack.enter_context(_environment(self._address.without_proxy()))
        settings = {getattr(prefect.settings, name): value for name, value in ours.items()}
        self._stack.enter_context(prefect.settings.temporary_settings(settings))
        self._stack.enter_context(_quiet_console())
        self.wait_until_ready()
        from twoclocks.control.impatient import patience_s, ping, tls_context

        url = prefect.settings.PREFECT_API_URL.value()
        verify = tls_context(needed=not (self._address and url.startswith("http://127.0.0.1:")))
        if embedded := self._embedded:

            def works() -> bool:
                return embedded.alive and (embedded.is_busy() or ping(url, verify) or embedded.is_busy())

            self._watch = Pulse(works, 0.0), verify
        elif not self._patient:
            self._watch = Pulse(lambda: ping(url, verify), patience_s()), verify
        if self._watch:
            self._stack.callback(self._watch[0].close)
        if not self._address:
            asyncio.run(self._check_usable(answers=self._patient or ping(url, verify)))
        self._connected = True

    def _client(self) -> contextlib.AbstractAsyncContextManager[None]:
        from twoclocks.control.impatient import impatient_client

        return impatient_client(*self._watch) if self._watch else contextlib.nullcontext()

    async def _check_usable(self, *, answers: bool) -> None:
        from prefect.client.orchestration import get_client

        try:
            if not answers:
                raise ServerGone
            async with self._client(), get_client() as client:
                (await client.hello()).raise_for_status()
        except Exception as error:
            why = "no answer" if isinstance(error.__cause__ or error, ServerGone) else type(error).__name__
            raise BadInput(
                f"The Prefect server at PREFECT_API_URL cannot be used ({why}). Start it, check "
                "PREFECT_API_KEY or PREFECT_API_AUTH_STRING, or unset PREFECT_API_URL to use an embedded one."
            ) from None

    def __exit__(self, *_: object) -> None:
        with self._stack:
            try:
                if self._connected:
                    from twoclocks.control.internals import send_queued

                    sent = send_queued(self.time_left, self._answers)
                    self.delivered = sent and (not self._embedded or self._answers())
            finally:
                if self._embedded:
                    gone = self._watch and self._watch[0].gone
                    self._embedded.leave(0.0 if gone else self.time_left())

    def _answers(self) -> bool:
        return not self._watch or self._watch[0].answers()

    def time_left(self) -> float:
        """How many seconds it may still wait for the server."""
        return max(min(DRAIN_S, self._ends - time.monotonic() - 0.3), 0.0)


def _up_answers(up: Address) -> bool:
    from twoclocks.control.impatient import ping

    with _environment(up.without_proxy()):
        return ping(up.api_url, verify=False)  # It is plain HTTP on this machine.


@contextlib.contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextlib.contextmanager
def _quiet_console() -> Iterator[None]:
    """Prefect's logs still go to its server."""
    from twoclocks.control.internals import INTERNAL_LOGGER

    def not_prefect(record: logging.LogRecord) -> bool:
        return not record.name.startswith(("prefect", "websockets", "EventsWorker", "APILogWorker"))

    handlers = [*logging.getLogger().handlers, *logging.getLogger(INTERNAL_LOGGER).handlers]
    for handler in handlers:
        handler.addFilter(not_prefect)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(not_prefect)
