"""Where an app's calls go, and what is changed or limited on the way."""

from dataclasses import dataclass, field
from typing import Any

from twoclocks.providers.config import Endpoint


@dataclass(frozen=True)
class Route:
    """`openai` and `anthropic` take the calls of each dialect. One that is None is left alone.

    `model` and `params` replace those of the app's generation calls. The two limits are for one unit.
    """

    openai: Endpoint | None
    anthropic: Endpoint | None
    model: str | None = None
    params: dict[str, Any] = field(default_factory=dict)
    max_calls: int | None = None
    max_tokens_total: int | None = None

    @property
    def endpoints(self) -> list[Endpoint]:
        return [endpoint for endpoint in (self.openai, self.anthropic) if endpoint]

    def answers_otherwise_than(self, other: "Route | None") -> bool:
        return other is not None and self.identity[:3] != other.identity[:3]

    def endpoint_for(self, path: str | None) -> Endpoint | None:
        return self.anthropic if path == "/messages" else self.openai

    @property
    def identity(self) -> list[Any]:
        """All of it that can change an answer, for the answer's key."""
        places = [endpoint and endpoint.identity for endpoint in (self.openai, self.anthropic)]
        return [places, self.model, self.params, self.max_calls, self.max_tokens_total]
