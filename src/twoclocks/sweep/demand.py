"""The model calls that a sweep has yet to make, and what each is expected to use."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from statistics import fmean

from twoclocks.calls.account import Account
from twoclocks.calls.latency import Basis, Latency
from twoclocks.calls.limits import Ticket
from twoclocks.calls.pricing import Quote
from twoclocks.calls.usage import OUTPUT_GUESS
from twoclocks.providers.exchange import Usage
from twoclocks.sweep.run import SweepRun
from twoclocks.sweep.scripted import turns_left
from twoclocks.variants.model import ModelVariant

_SAMPLED_CASES = 100
_JUDGE_INSTRUCTIONS = 100
"""About how many tokens a judge's prompt has besides the case and the answer."""


@dataclass(frozen=True)
class Demand:
    """The calls that one model must still answer, and what `each` is expected to use."""

    calls: int
    each: Ticket
    latency: Latency
    tokens_basis: Basis | None
    in_a_row: int = field(default=0, kw_only=True)
    """The most calls that must follow one another, as the turns of a conversation do."""


@dataclass(frozen=True)
class ModelDemand(Demand):
    """The same for a metered model. A judge's has no `variant`."""

    account: Account
    model: ModelVariant
    variant: str | None

    def quote(self, prompt: float, output: float) -> Quote | None:
        """The price of one of its calls, with that many tokens."""
        usage = Usage(round(prompt), round(output), round(prompt) + round(output))
        return self.account.meter.pricing.quote(self.model.preflight(""), usage)

    def dollars(self, prompt: float, output: float) -> float:
        """The same, or nothing if it has no price."""
        return quote.dollars if (quote := self.quote(prompt, output)) else 0.0


def demands_of(run: SweepRun) -> list[ModelDemand]:
    """Those of the model variants, then those of the judges."""
    demands = [
        _of_variant(run, name, variant, calls)
        for name, calls in run.calls_left().items()
        if isinstance(variant := run.plan.variants[name], ModelVariant)
    ]
    shown = max((demand.each.cost("tokens", 0) for demand in demands), default=0.0)
    for one, answers in run.scores_to_judge().items():
        calls = 2 * answers if one.scorer.needs_baseline else answers  # Each candidate, in both orders.
        if calls and one.judge and (account := run.scores_left.accounts.get(one)):
            demands.append(_of_judge(run, account, one.judge, calls, shown))
    return demands


def app_demands_of(run: SweepRun) -> Iterator[ModelDemand]:
    """For each model that an app has called, going by its latest answers."""
    for name, units in run.calls_left().items():
        route, samples = run.plan.routes.get(name), run.state.app_samples.get(name, ())
        if (
            not route or len(set(accounts := run.app_accounts[name])) > 1
        ):  # A reply does not name its account.
            continue
        for model in {reply.model for sample in samples for reply in sample}:
            replies = [reply for sample in samples for reply in sample if reply.model == model]
            prompt, tokens = fmean(r.prompt_tokens for r in replies), fmean(r.tokens for r in replies)
            called = ModelVariant(route.endpoints[0], model, route.params)
            each = Ticket(model, prompt, tokens - prompt, called.preflight("").max_tokens)
            calls, latency = math.ceil(units * len(replies) / len(samples)), accounts[0].model(model).latency
            yield ModelDemand(calls, each, latency, "cases", accounts[0], called, name)


def _of_variant(run: SweepRun, name: str, variant: ModelVariant, calls: int) -> ModelDemand:
    account = run.accounts[name]
    model = account.model(variant.model)
    some = itertools.islice((unit for unit in run.units if unit.variant == name), _SAMPLED_CASES)
    tickets = [model.tokens.expect(asked) for unit in some for asked in variant.likely_requests(unit.case)]
    each = replace(tickets[0], prompt=fmean(ticket.prompt for ticket in tickets))
    basis: Basis = "earlier sweeps" if model.tokens.samples else "nothing"
    spent, in_a_row = [tokens for _, tokens in run.state.samples[name]], 0
    if variant.scripted:
        spent = [reply.tokens for replies in run.state.app_samples[name] for reply in replies]
        left = turns_left(run, name, variant)
        calls, in_a_row = sum(left), max(left)
    if measured := list(filter(None, spent)):
        each.prompt = min(each.prompt, fmean(measured))
        each.output, basis = fmean(measured) - each.prompt, "cases"
    return ModelDemand(calls, each, model.latency, basis, account, variant, name, in_a_row=in_a_row)


def _of_judge(run: SweepRun, account: Account, judge: ModelVariant, calls: int, shown: float) -> ModelDemand:
    """`shown` is the size of a case with its answer, or 0 if no model variant tells."""
    if not shown:
        shown = fmean(len(str(unit.case.fields)) / 3 for unit in run.units[:_SAMPLED_CASES]) + OUTPUT_GUESS
    cap = judge.preflight(run.id).max_tokens
    each = Ticket(judge.model, _JUDGE_INSTRUCTIONS + shown, min(OUTPUT_GUESS, cap), cap)
    return ModelDemand(calls, each, account.model(judge.model).latency, "nothing", account, judge, None)
