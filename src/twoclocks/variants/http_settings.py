"""What a sweep file says of a deployed app."""

from typing import Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from twoclocks.providers.variables import check_header
from twoclocks.settings import Settings


class HttpSettings(Settings):
    """One request for each case. The `url`, the `headers` and each text in the `body` are templates.

    `output` is the path to the answer in a JSON reply, such as `data.reply`. Without it the reply is the answer.
    """

    url: str
    method: Literal["GET", "POST", "PUT", "PATCH"] | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    body: JsonValue = None
    output: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(given.get("method"), str):
            return {**given, "method": given["method"].upper()}
        return {"url": given} if isinstance(given, str) else given

    @field_validator("headers")
    @classmethod
    def _storable_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            check_header(name, value)
        return {name.lower(): value.strip() for name, value in headers.items()}

    @model_validator(mode="after")
    def _body_needs_its_method(self) -> Self:
        if self.method == "GET" and self.body is not None:
            raise ValueError("a GET has no `body`. Put the case in the `url`, or use POST")
        return self
