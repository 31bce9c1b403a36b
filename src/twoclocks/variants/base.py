"""What a variant gives for a case, and what the engine needs of an app."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

from twoclocks.cases.case import Case
from twoclocks.ledger.sweeps import Error
from twoclocks.providers.exchange import Ask


@dataclass(frozen=True, slots=True)
class Transcript:
    """What a variant said. `output` is what is scored, and `truncated` means that an output cap cut it off."""

    output: str
    thinking: str = ""
    truncated: bool = False
    served_model: str | None = None


class NoAnswer(Exception):
    """The variant cannot answer this case, and asking again would not help. The unit ends in error."""

    def __init__(self, reason: Error, message: str) -> None:
        super().__init__(message)
        self.reason, self.message = reason, message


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

    @abstractmethod
    async def answer(self, case: Case, repeat: int, ask: Ask) -> Transcript:
        """Run the app. Calls that it makes through `ask` are metered and recorded. Raises `NoAnswer` or `Deferral`."""

    @abstractmethod
    async def undo(self, case: Case) -> None:
        """Take back what an earlier attempt may have done. Raises `NoAnswer` if that fails."""
