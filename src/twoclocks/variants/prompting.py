"""What a sweep file says of a prompt and its model."""

from typing import Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from twoclocks.cases.tools import Tool, read_tools
from twoclocks.providers.config import Endpoint
from twoclocks.settings import Settings


class Message(Settings):
    """One message of a prompt. `content` is a template."""

    role: Literal["system", "developer", "user", "assistant"]
    content: str


class Prompting(Settings):
    """What a variant takes from its sweep unless it has its own. `params` are merged.

    `turns` stands in for `prompt`: several messages of the user's, each sent after the reply to the one before.
    """

    endpoint: Endpoint | None = None
    prompt: str | None = None
    system: str | None = None
    messages: list[Message] | None = Field(default=None, min_length=1)
    turns: list[str] | None = Field(default=None, min_length=1)
    tools: list[Tool] | None = None
    params: dict[str, JsonValue] = Field(default_factory=dict)

    @field_validator("turns", mode="before")
    @classmethod
    def _a_list(cls, given: Any) -> Any:
        if isinstance(given, str):
            raise ValueError(
                "list the user's messages. If a column holds them, name it under `cases`, as `turns`"
            )
        return given

    @field_validator("tools", mode="before")
    @classmethod
    def _in_one_form(cls, given: Any) -> Any:
        if isinstance(given, str):
            raise ValueError(
                "list the tools, or write {file: tools.json}. If a column holds them, name it under `cases`, as `tools`"
            )
        return None if given is None else read_tools(given)

    @model_validator(mode="after")
    def _one_prompt(self) -> Self:
        given = [name for name in ("prompt", "messages", "turns") if getattr(self, name) is not None]
        if len(given) > 1:
            first = ". The first of the `turns` is the prompt" if "turns" in given else ""
            raise ValueError(f"give `{given[0]}` or `{given[1]}`, not both{first}")
        return self


class Rerank(Settings):
    """`documents` is the column with the list to rank. Text Embeddings Inference calls that field `texts`."""

    documents: str = "documents"
    field: Literal["documents", "texts"] = "documents"
