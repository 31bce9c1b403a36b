"""What the engine needs of an app, and what it gives one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from twoclocks.cases.case import Case
from twoclocks.ledger.sweeps import Error
from twoclocks.providers.exchange import Ask, Exchange
from twoclocks.transcript import Transcript


class NoAnswer(Exception):
    """The variant cannot answer this case, and asking again would not help. The unit ends in error."""

    def __init__(self, reason: Error, message: str, stderr: str = "") -> None:
        super().__init__(message)
        self.reason, self.message, self.stderr = reason, message, stderr
        self.transcript = Transcript("")
        """The calls that an app had made by then."""


@dataclass(frozen=True)
class Access:
    """A token for the gateway. `environment` points the OpenAI and Anthropic SDKs there, with that token as the key."""

    token: str
    environment: Mapping[str, str]


class AppCalls(Protocol):
    """How the model calls of one attempt are metered and recorded."""

    ask: Ask

    @property
    def exchanges(self) -> list[Exchange]:
        """The calls that have had their replies so far."""

    def misconfigured(self, message: str) -> None:
        """The app's calls cannot be metered as it is written, so the unit is deferred whatever it answers."""

    def new_access(self) -> Access | None:
        """A token that no unit has had. None if the app is left alone, since its calls have nowhere to go."""

    def admit(self, access: Access | None) -> AbstractContextManager[None]:
        """While this is open, calls that bear the token belong to this unit. Afterwards they are refused."""


class App(ABC):
    """A variant that is a program of the user's. It may make any number of calls, and may change the world.

    `on_lost` says what follows an attempt whose outcome is unknown: the unit is held, or run again, or run again
    after `undo`.
    """

    timeout_s: float
    on_lost: Literal["hold", "replay", "undo"]

    @abstractmethod
    def asked(self, case: Case) -> Any:
        """All that decides the answer to this case, as JSON. The answer is stored under its hash."""

    def check_cases(self, cases: Sequence[Case]) -> None:  # noqa: B027
        """Raise `BadInput` if it could answer none of them."""

    def ready(self, new_access: Callable[[], Access | None]) -> AbstractAsyncContextManager["App"]:
        """Around an attempt, before its intent and its clock: wait for room, and give the app that has it."""
        return nullcontext(self)

    @abstractmethod
    async def answer(self, case: Case, repeat: int, calls: AppCalls) -> Transcript:
        """Run the app. Raises `NoAnswer` or `Deferral`. When it is cancelled, the app is ended."""

    @abstractmethod
    async def undo(self, case: Case) -> None:
        """Take back what an earlier attempt may have done. Raises `NoAnswer` if that fails."""

    async def close(self) -> None:  # noqa: B027
        """End whatever was kept between units."""
