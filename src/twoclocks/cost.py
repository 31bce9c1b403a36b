"""What one answer took, as first recorded."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeVar

Prices = Mapping[str, Mapping[str, float]]
"""A sweep's `prices` by model: dollars for a million `input`, `output`, `cached` and `cache_write` tokens."""

_Count = TypeVar("_Count", int, float)


@dataclass(frozen=True, slots=True)
class ModelUse:
    """Some calls to one model. The counts of tokens are None if the provider did not report them.

    `input` includes the tokens that were read from a cache (`cached`) or written to one, and `output` includes
    thinking. `dollars` is what the `source` made of them at the time. A sweep's own price goes before that.
    """

    model: str
    calls: int = 1
    input: int | None = None
    cached: int | None = None
    cache_write: int | None = None
    output: int | None = None
    dollars: float | None = None
    source: Literal["provider", "table"] | None = None

    def dollars_under(self, prices: Prices) -> float | None:
        if self.model in prices and self.input is not None:
            return float(dollars_at(prices[self.model], self))
        return self.dollars


@dataclass(frozen=True, slots=True)
class Cost:
    """None means unknown. `calls` is None for an app that is not metered. `latency_s` leaves out waits for pacing."""

    calls: int | None = None
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    dollars: float | None = None
    latency_s: float | None = None
    models: tuple[ModelUse, ...] = ()

    @classmethod
    def of(cls, models: Iterable[ModelUse], latency_s: float | None, prices: Prices | None = None) -> Self:
        """The sum of these calls."""
        uses = tuple(models)
        return cls(
            total(use.calls for use in uses),
            total(use.input for use in uses),
            total(use.cached for use in uses),
            total(use.output for use in uses),
            total(use.dollars_under(prices or {}) for use in uses),
            latency_s,
            uses,
        )

    def under(self, prices: Prices) -> Self:
        """The same calls at a sweep's prices."""
        return self.of(self.models, self.latency_s, prices) if prices and self.models else self

    def stored(self) -> dict[str, Any]:
        """As a record holds it. A sweep's prices are left out, so that they can be corrected later."""
        models = [
            {name: value for name in use.__slots__ if (value := getattr(use, name)) is not None}
            for use in self.models
        ]
        return {"latency_s": self.latency_s, "models": models}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        models = (ModelUse(**{n: use[n] for n in ModelUse.__slots__ if n in use}) for use in stored["models"])
        return cls.of(models, stored["latency_s"])


def dollars_at(price: Mapping[str, float], use: Any) -> Any:
    """What the tokens of a `ModelUse` cost, or those of each row of a table with the same columns."""
    cached, cache_write = (price.get(name, price["input"]) for name in ("cached", "cache_write"))
    plain = use.input - use.cached - use.cache_write
    prompt = plain * price["input"] + use.cached * cached + use.cache_write * cache_write
    return (prompt + use.output * price["output"]) / 1e6


def format_dollars(dollars: float) -> str:
    """To the cent, or to three figures below a dollar."""
    if dollars >= 1 or not dollars:
        return f"${dollars:,.2f}"
    whole, _, fraction = f"{dollars:.{2 - math.floor(math.log10(dollars))}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"


def total(parts: Iterable[_Count | None]) -> _Count | None:
    """The sum, or None if there is no part or any is unknown."""
    known: list[_Count] = []
    for part in parts:
        if part is None:
            return None
        known.append(part)
    return sum(known[1:], known[0]) if known else None


def exact_dollars(amount: float) -> str:
    return f"${amount:.12f}".rstrip("0").rstrip(".")


def against_limit(amount: float, limit: float, shown: Callable[[float], str]) -> tuple[bool, str, str]:
    """Whether the amount is within the limit, that in words, and the amount as it is `shown`."""
    passed = round(amount, 12) <= limit  # A sum of prices may miss its limit by the last bit.
    return passed, f"{shown(amount)}, {'within' if passed else 'over'} {shown(limit)}", shown(amount)
