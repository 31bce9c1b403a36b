"""What the rest of a sweep will cost in dollars, and what that rests on."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from twoclocks.calls.usage import OUTPUT_GUESS
from twoclocks.cost import format_dollars, total
from twoclocks.results.summary_types import VariantSummary
from twoclocks.sweep.demand import ModelDemand, demands_of
from twoclocks.sweep.run import SweepRun
from twoclocks.text import count
from twoclocks.variants.model import ModelVariant

_PRICES = {
    "sweep": "the sweep's price",
    "table": "the list price from genai-prices",
    "account": "the price that the account remembers",
}
_TOKENS = {
    "cases": "as in this sweep's cases",
    "earlier sweeps": "going by the prompts and the replies of earlier sweeps",
    "nothing": f"going by the prompts and a guess of up to {OUTPUT_GUESS} a reply",
}


@dataclass(frozen=True)
class Part:
    """One variant's or judge's share. `dollars` is None if it cannot be estimated, and `rests_on` then says why."""

    name: str
    dollars: float | None
    rests_on: str

    def explain(self) -> str:
        amount = "unknown" if self.dollars is None else format_dollars(self.dollars)
        return f"{self.name}: {amount}, {self.rests_on}."


@dataclass(frozen=True)
class Estimate:
    parts: list[Part]

    @property
    def dollars(self) -> float | None:
        return total(part.dollars for part in self.parts) if self.parts else 0.0

    def as_json(self) -> dict[str, Any]:
        return {"dollars": self.dollars, "costs": list(map(asdict, self.parts))}

    def explain(self) -> list[str]:
        if not self.parts:
            return []
        whole = "unknown" if self.dollars is None else f"about {format_dollars(self.dollars)}"
        return [f"The cost of what is left is {whole}.", *(f"  {part.explain()}" for part in self.parts)]


def estimate_cost(run: SweepRun, so_far: Mapping[str, VariantSummary]) -> Estimate:
    """`so_far` has the variants of the sweep's summary, if it has been run."""
    left, parts = run.calls_left(), []
    for demand in demands_of(run):
        part = _by_tokens(demand, so_far.get(demand.variant or ""))
        if part.dollars is None and demand.variant:
            part = _by_answers(demand.variant, left[demand.variant], so_far) or part
        parts.append(part)
    for name, units in left.items():
        if (
            not isinstance(run.plan.variants[name], ModelVariant)
            and run.plan.spec.variants[name].column is None
        ):
            why = "as an app's calls are known only once it has given metered, priced answers: try --limit 10"
            parts.append(_by_answers(name, units, so_far) or Part(name, None, why))
    return Estimate(parts)


def _by_tokens(demand: ModelDemand, so_far: VariantSummary | None) -> Part:
    model, prompt, output = demand.each.model, demand.each.prompt, demand.each.output
    name = demand.variant or f"the judge {model}"
    # The run knows only the totals of the sweep's own calls. The summary tells input from output.
    if demand.tokens_basis == "cases" and so_far and so_far["input_tokens"] and so_far["output_tokens"]:
        share = so_far["input_tokens"] / (so_far["input_tokens"] + so_far["output_tokens"])
        prompt, output = (prompt + output) * share, (prompt + output) * (1 - share)
    if (quote := demand.quote(prompt, output)) is None:
        return Part(name, None, f"as no price is known for {model}: add it under `prices`")
    basis = _TOKENS[demand.tokens_basis or "nothing"] if demand.variant else "as a guess"
    tokens = f"about {prompt:,.0f} tokens in and {output:,.0f} out, {basis}"
    rests_on = (
        f"for {count(demand.calls, 'call')} of {tokens}, at {_PRICES[quote.source]} with nothing cached"
    )
    return Part(name, demand.calls * quote.dollars, rests_on)


def _by_answers(name: str, units: int, so_far: Mapping[str, VariantSummary]) -> Part | None:
    if name not in so_far or (dollars := so_far[name]["dollars"]) is None:
        return None
    answers = so_far[name]["answers"]
    rests_on = f"for {count(units, 'unit')} at the mean of its {count(answers, 'earlier answer')}"
    return Part(name, units * dollars / answers, rests_on)
