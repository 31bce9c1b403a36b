"""What a sweep file says."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from twoclocks.cases.source import CaseSource
from twoclocks.errors import BadInput
from twoclocks.providers.config import Endpoint
from twoclocks.scoring.judge import Judge
from twoclocks.scoring.registry import AnyScorer
from twoclocks.sweep.options import RunOptions
from twoclocks.variants.prompting import Prompting
from twoclocks.variants.settings import VariantSettings


class SweepSpec(Prompting):
    """A sweep's settings."""

    name: str
    cases: CaseSource
    variants: dict[str, VariantSettings] = Field(min_length=1)
    scorer: AnyScorer = Field(default="exact", validate_default=True)
    repeats: int = Field(default=1, ge=1, le=1000)
    stop: Literal["at_end", "when_decided"] = "at_end"
    resume: Literal["manual", "auto"] = "manual"
    limit: int | None = Field(default=None, ge=1)
    seed: int = 0

    homes: ClassVar[dict[str, str]] = {
        key: home
        for keys, home in [
            ("temperature top_p max_tokens max_completion_tokens reasoning_effort", "under `params`"),
            ("url provider api_key_env limits model_limits", "under `endpoint`"),
            ("requests_per_minute requests_per_day", "under the endpoint's `limits`"),
            ("tokens_per_minute tokens_per_day tokens_total", "under the endpoint's `limits`"),
            ("input expected derive", "under `cases`, beside `file`"),
            ("model models", "under `variants`, as in `variants: {baseline: {model: small}}`"),
            ("scorer repeats", "at the top of the file, for all variants"),
            ("lease margin partial concurrency ledger label reuse fresh", "as a flag of the command"),
        ]
        for key in keys.split()
    }

    @field_validator("variants")
    @classmethod
    def _names(cls, variants: dict[str, VariantSettings]) -> dict[str, VariantSettings]:
        if not all(0 < len(name) <= 200 and name.isprintable() for name in variants):
            raise ValueError("a variant's name is one line of at most 200 characters")
        return variants

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for name, variant in self.variants.items():
            if variant.model is not None and not (variant.endpoint or self.endpoint):
                raise ValueError(f"variant {name!r} has no `endpoint`, and neither has the sweep")
        if isinstance(self.scorer, Judge) and not (self.scorer.endpoint or self.endpoint):
            raise ValueError("the judge has no `endpoint`, and neither has the sweep")
        if self.stop == "when_decided" and len(self.variants) < 2:
            raise ValueError("`stop: when_decided` compares variants, so it needs at least two")
        return self

    def endpoints(self) -> list[Endpoint]:
        """Every endpoint that is written in the sweep."""
        judge = self.scorer.endpoint if isinstance(self.scorer, Judge) else None
        written = [self.endpoint, judge, *(variant.endpoint for variant in self.variants.values())]
        return [endpoint for endpoint in written if endpoint]

    @property
    def uses_its_endpoint(self) -> bool:
        """Whether a variant or the judge has no endpoint of its own."""
        callers = [*(v for v in self.variants.values() if v.model is not None), self.scorer]
        return any(isinstance(caller, VariantSettings | Judge) and not caller.endpoint for caller in callers)

    def check_model_limits(self) -> None:
        """A cap under a misspelt name would hold nothing back."""
        callers: list[VariantSettings | Judge] = [
            *self.variants.values(),
            *([self.scorer] if isinstance(self.scorer, Judge) else []),
        ]
        models = sorted({caller.model for caller in callers if caller.model})
        for endpoint in self.endpoints():
            if unused := [model for model in endpoint.model_limits if model not in models]:
                raise BadInput(
                    f"model_limits names {unused[0]!r}, which this sweep does not call. Write it as one of "
                    f"{', '.join(map(repr, models))}, or remove it: the ledger remembers a declared limit."
                )

    @property
    def names_a_block(self) -> bool:
        return any(endpoint.block for endpoint in self.endpoints())

    def runs_partly(self, options: RunOptions) -> bool:
        """Whether a run does what fits its lease, rather than refuse a sweep that does not."""
        return options.partial or self.resume == "auto" or self.stop == "when_decided"

    def with_endpoints(self, change: Callable[[Endpoint], Endpoint]) -> Self:
        def changed(holder: Any) -> Any:
            endpoint = getattr(holder, "endpoint", None)
            return holder.model_copy(update={"endpoint": change(endpoint)}) if endpoint else holder

        variants = {name: changed(variant) for name, variant in self.variants.items()}
        result: Self = changed(self).model_copy(update={"variants": variants, "scorer": changed(self.scorer)})
        return result


def default_name(source: Path) -> str:
    """A sweep's name from its file's: `GSM 8k.jsonl.gz` gives `GSM-8k`."""
    stem = Path(source.name.removesuffix(".gz")).stem
    return re.sub(r"[^\w.]+|\.{2,}", "-", stem).strip("-_.")[:60] or "sweep"
