"""What a sweep file says of a variant."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from twoclocks.settings import Seconds
from twoclocks.usercode import Globs, UserCode
from twoclocks.variants.prompting import Prompting, Rerank


class VariantSettings(Prompting):
    """A variant as the sweep file gives it: a model or a function."""

    model: str | None = None
    rerank: Rerank | None = None
    function: UserCode | None = None
    columns: list[str] | None = Field(default=None, min_length=1)
    watch: Globs = ()
    timeout: Seconds = 180.0
    on_lost: Literal["hold", "replay"] | UserCode = Field(default="hold", union_mode="left_to_right")

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("rerank") is True:
            return {**given, "rerank": {}}
        return (
            {"model": given} if isinstance(given, str) else {"function": given} if callable(given) else given
        )

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.model is None) == (self.function is None):
            raise ValueError("a variant needs either a `model` or a `function`")
        if self.function is None and (
            self.on_lost != "hold" or self.timeout != 180.0 or self.columns or self.watch
        ):
            raise ValueError(
                "`columns`, `watch`, `on_lost` and `timeout` are for a function; "
                "a model's timeout is its endpoint's"
            )
        if self.function and (unused := [n for n in (*Prompting.model_fields, "rerank") if getattr(self, n)]):
            raise ValueError(f"`{unused[0]}` is for a model; a function is given only the case's columns")
        return self
