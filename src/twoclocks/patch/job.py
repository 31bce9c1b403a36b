"""What one patch run is asked to do. It is the flow's parameter."""

import contextlib
from typing import Annotated, Self

from pydantic import Field, WithJsonSchema, field_serializer, model_validator

from twoclocks.errors import BadInput
from twoclocks.patch.gate import DEFAULT_ALLOW
from twoclocks.providers.config import Endpoint
from twoclocks.scrub import scrub_text
from twoclocks.settings import Seconds, Settings

MAX_TASK_CHARS = 100_000
# Prefect checks a deployment's parameters against the schema, which must admit the short forms too.
_TEXT_OR_MAPPING = WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "object"}]})
_TEXT_OR_NUMBER = WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "number"}]})


class PatchJob(Settings):
    """A patch to test: a `task` with its `model` and `endpoint`, or a `diff`, by its hash in the ledger."""

    repo: str = Field(min_length=1)
    revision: str | None = None
    test: str = Field(pattern=r"\S")
    task: str | None = Field(default=None, pattern=r"\S", max_length=MAX_TASK_CHARS)
    model: str | None = None
    endpoint: Annotated[Endpoint, _TEXT_OR_MAPPING] | None = None
    max_tokens: int = Field(default=4096, ge=1)
    files: tuple[str, ...] = ()
    diff: str | None = Field(default=None, pattern=r"^[0-9a-f]{64}$")
    allow: tuple[str, ...] = Field(default=DEFAULT_ALLOW, min_length=1)
    test_timeout: Annotated[Seconds, _TEXT_OR_NUMBER] = 600.0
    memory_mb: int = Field(default=4096, ge=64, le=1 << 20)
    read: tuple[str, ...] = ()
    run_as: str | None = None
    allow_unsandboxed: bool = False
    allow_test_changes: bool = False

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.task is None) == (self.diff is None):
            raise ValueError("give a task for a model, or a diff, but not both")
        if self.task and not (self.model and self.endpoint):
            raise ValueError("a task needs a model and an endpoint")
        return self

    @field_serializer("task", "test", when_used="json-unless-none")
    def scrubbed(self, text: str) -> str:
        """Without secrets, the model's key among them. Prefect stores a flow's parameters, and shows them."""
        key = None
        with contextlib.suppress(BadInput):  # A key that is not set is refused when it is needed.
            key = self.endpoint.key() if self.endpoint else None
        return scrub_text(text, [key] if key else [])
