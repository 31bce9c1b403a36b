"""Does what is left of a sweep fit the lease and the budget? The sum, and its wording."""

import itertools
import math
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

from twoclocks.calls.account import Account
from twoclocks.calls.latency import Latency
from twoclocks.calls.rates import RATE_HEADROOM
from twoclocks.durations import format_duration
from twoclocks.sweep.preflight_share import SHARE
from twoclocks.sweep.run import SweepRun
from twoclocks.text import count
from twoclocks.variants.model import ModelVariant

TASK_RUN_S = 0.005
"""About what Prefect takes for one task run on a small machine."""
GROUPED_UNIT_S = 0.0005
_OUTPUT_GUESS = 200


@dataclass(frozen=True)
class Demand:
    """The calls that one model must still answer, and the tokens that each is expected to use."""

    model: str
    calls: int
    tokens: float
    latency: Latency


@dataclass
class EndpointSum:
    """The sum for one endpoint. `calls_today` are those that today's budget allows."""

    endpoint: str
    calls: int
    concurrency: int
    typical_s: float
    p99_s: float
    seconds: float = 0.0
    bound_by: str = "latency"
    calls_today: int = 0
    budget: str | None = None
    days: int | None = 1
    sums: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Feasibility:
    """`seconds` is the time for what today's budget allows. `usable_s` is None with no lease."""

    units: int
    paths: list[EndpointSum]
    harness_s: float
    margin_s: float
    usable_s: float | None
    grouped: bool

    @property
    def seconds(self) -> float:
        return max([self.harness_s, *(path.seconds for path in self.paths)])

    @property
    def tail_s(self) -> float:
        return max((path.p99_s for path in self.paths), default=0.0)

    @property
    def fits(self) -> bool:
        return self.usable_s is None or not self.units or self.seconds + self.tail_s <= self.usable_s

    @property
    def units_per_lease(self) -> int:
        if self.fits or self.usable_s is None:
            return self.units
        return max(int(self.units * (self.usable_s - self.tail_s) / self.seconds), 0) if self.seconds else 0

    @property
    def leases(self) -> int | None:
        return (
            math.ceil(self.units / self.units_per_lease)
            if self.units_per_lease
            else None
            if self.units
            else 0
        )

    @property
    def days(self) -> int | None:
        days = [path.days for path in self.paths]
        return None if None in days else max(filter(None, days), default=1)

    @property
    def binds(self) -> str | None:
        return "lease" if not self.fits else "budget" if self.days != 1 else None

    @property
    def notable(self) -> bool:
        """Whether a run should print the sum: a clock or a limit shapes it, or it will take a while."""
        limited = any(len(path.sums) > 1 for path in self.paths)
        return bool(self.units) and (self.usable_s is not None or limited or self.seconds > 30)

    def as_json(self) -> dict[str, Any]:
        derived = ("seconds", "fits", "units_per_lease", "leases", "days", "binds")
        return asdict(self) | {name: getattr(self, name) for name in derived}

    def explain(self) -> str:
        if not self.units:
            return "Nothing is left to run."
        lines = [f"{count(self.units, 'unit')} to run."]
        for path in self.paths:
            lines += [f"{path.endpoint}: {count(path.calls, 'call')}", *(f"  {line}" for line in path.sums)]
        if not self.grouped and self.harness_s > max([5.0, *(path.seconds for path in self.paths)]):
            lines.append(
                f"Recording a task run for each unit takes Prefect about {format_duration(self.harness_s)}, "
                "longer than the calls. --cases-per-task 100 avoids that."
            )
        needs = f"It needs about {format_duration(self.seconds)}, and {format_duration(self.tail_s)} for a slow call"
        if self.usable_s is None:
            lines.append(f"{needs}. There is no lease, so no deadline.")
        else:
            has = f"{format_duration(max(self.usable_s, 0))} before its margin of {format_duration(self.margin_s)}"
            lines.append(f"{needs}. The lease has {has}, so it {'fits' if self.fits else 'does not fit'}.")
        if not self.fits:
            share = (
                f"about {count(self.units_per_lease, 'unit')}, so it takes {count(self.leases or 0, 'lease')}"
            )
            enough = math.ceil(1.1 * (self.seconds + self.tail_s + self.margin_s) + 10)
            lines.append(
                f"The lease binds: one like this holds {share if self.leases else 'no unit'}. "
                f"Use --lease {enough}s or more, a smaller --limit, or --partial to run what fits and resume later."
            )
        if self.days != 1:
            takes = (
                f"it takes {count(self.days, 'day')}" if self.days else "the sweep can never finish within it"
            )
            lines.append(f"The budget binds: {takes}. Each run does what the budget allows, and exits 75.")
        return "\n".join(lines)


def assess(run: SweepRun) -> Feasibility:
    units = len(run.unfinished())
    demands: dict[Account, list[Demand]] = defaultdict(list)
    names: dict[Account, str] = {}
    function_calls = 0
    for name, calls in run.calls_left().items():
        model = run.plan.variants[name]
        if isinstance(model, ModelVariant):
            account = run.accounts[name]
            names[account] = model.endpoint.identity
            demands[account].append(
                Demand(model.model, calls, _tokens(run, name, model), account.latency(model.model))
            )
        else:
            function_calls += calls
    if units and (judge := run.plan.judge) and (judge_account := run.judge_account):
        names[judge_account] = judge.endpoint.identity
        tokens = max((d.tokens for ds in demands.values() for d in ds), default=0.0) + _OUTPUT_GUESS
        demands[judge_account].append(Demand(judge.model, units, tokens, judge_account.latency(judge.model)))
    paths = [_metered_path(run, names[account], account, wanted) for account, wanted in demands.items()]
    if function_calls:
        wanted = [Demand("", function_calls, 0, run.app_latency)]
        paths.append(_path(run, "Python functions", wanted, run.app_slots.most, function_calls))
    grouped = run.options.cases_per_task > 1
    today = min((path.calls_today / path.calls for path in paths), default=1.0)
    harness_s = units * today * (GROUPED_UNIT_S if grouped else TASK_RUN_S)
    usable_s = None if run.lease.ends == math.inf else run.lease.usable_s
    return Feasibility(units, paths, harness_s, run.lease.margin_s, usable_s, grouped)


def _tokens(run: SweepRun, variant: str, model: ModelVariant) -> float:
    if measured := [tokens for _, tokens in run.state.samples[variant] if tokens]:
        return fmean(measured)
    some = itertools.islice((unit for unit in run.units if unit.variant == variant), 100)
    requests = [model.request(unit.case) for unit in some]
    return fmean(r.likely_prompt_tokens + min(r.max_tokens, _OUTPUT_GUESS) for r in requests)


def _path(run: SweepRun, name: str, demands: list[Demand], concurrency: int, calls_today: int) -> EndpointSum:
    calls = sum(demand.calls for demand in demands)
    typical_s = sum(demand.calls * demand.latency.typical_s for demand in demands) / calls
    p99_s = max(run.lease.allowance_s(d.latency) or d.latency.p99_s for d in demands)
    path = EndpointSum(name, calls, concurrency, typical_s, p99_s, calls_today=calls_today)
    path.seconds = math.ceil(calls_today / concurrency) * typical_s
    each = format_duration(typical_s) if all(d.latency.known for d in demands) else "an unmeasured time"
    path.sums.append(
        f"{calls_today:,} at {each} each, {concurrency} at once: {format_duration(path.seconds)}"
    )
    return path


def _metered_path(run: SweepRun, name: str, account: Account, demands: list[Demand]) -> EndpointSum:
    calls = sum(demand.calls for demand in demands)
    limits = dict.fromkeys(limit for demand in demands for limit in account.meter.state.limits(demand.model))
    share, days, budget, sums = 1.0, 1.0, None, []
    rates: dict[str, float] = {}
    if learnt := account.pacer.per_s:
        rates[f"the learnt rate of {60 * learnt:,.0f} a minute"] = calls / learnt
    for declared in limits:
        scope, limit, ceiling = declared
        under = [demand for demand in demands if scope in ("", demand.model)]
        need = sum(d.calls * (1 if limit.startswith("requests") else d.tokens) for d in under)
        label = f"{limit} {ceiling:,}{f' for {scope}' if scope else ''}"
        if limit == "requests_per_minute":
            rates[label] = need / ceiling * 60 * RATE_HEADROOM
        elif limit == "tokens_per_minute":
            rates[label] = max(need / ceiling - 1, 0) * 60
        else:
            left = max(ceiling - account.meter.state.used(declared, account.meter.today()), 0)
            sums.append(f"{label}: {left:,} left, about {need:,.0f} needed")
            if need > left:
                preflights = len({d.model for d in under}) if limit == "requests_per_day" else 0
                daily = 0 if limit == "tokens_total" else ceiling - min(preflights, int(SHARE * ceiling))
                days = max(days, 1 + math.ceil((need - left) / daily) if daily > 0 else math.inf)
                if left / need < share:
                    share, budget = left / need, limit
    if paced_s := max(rates.values(), default=0.0):
        account.slots.allow(calls / paced_s * max(demand.latency.typical_s for demand in demands))
    path = _path(run, name, demands, account.slots.most, int(calls * share))
    path.budget, path.days = budget, None if days == math.inf else int(days)
    for label, seconds in rates.items():
        path.sums.append(f"{path.calls_today:,} under {label}: {format_duration(seconds * share)}")
        if seconds * share > path.seconds:
            path.seconds, path.bound_by = seconds * share, label
    path.sums += sums
    return path
