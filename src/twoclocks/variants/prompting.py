"""What a sweep file says of a prompt and its model."""

from typing import Literal, Self

from pydantic import Field, JsonValue, model_validator

from twoclocks.providers.config import Endpoint
from twoclocks.settings import Settings


class Message(Settings):
    """One message of a prompt. `content` is a template."""

    role: Literal["system", "developer", "user", "assistant"]
    content: str


class Prompting(Settings):
    """What a variant takes from its sweep unless it has its own. `params` are merged."""

    endpoint: Endpoint | None = None
    prompt: str | None = None
    system: str | None = None
    messages: list[Message] | None = Field(default=None, min_length=1)
    params: dict[str, JsonValue] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_prompt(self) -> Self:
        if self.prompt is not None and self.messages is not None:
            raise ValueError("give `prompt` or `messages`, not both")
        return self


class Rerank(Settings):
    """`documents` is the column with the list to rank. Text Embeddings Inference calls that field `texts`."""

    documents: str = "documents"
    field: Literal["documents", "texts"] = "documents"
