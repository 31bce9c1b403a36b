"""Does what is left of a sweep fit the lease and the budget? The sum, and its wording."""

import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, get_args

from twoclocks.calls.account import Account
from twoclocks.calls.latency import Basis
from twoclocks.calls.limits import Ticket, Unit
from twoclocks.calls.rates import RATE_HEADROOM
from twoclocks.calls.slots import FIRST_CONCURRENCY
from twoclocks.calls.state import NANO, Limit
from twoclocks.calls.usage import OUTPUT_GUESS
from twoclocks.durations import format_duration
from twoclocks.sweep.demand import Demand, ModelDemand, app_demands_of, demands_of
from twoclocks.sweep.preflight_share import SHARE
from twoclocks.sweep.run import SweepRun
from twoclocks.text import count

TASK_RUN_S = 0.005
"""About what Prefect takes for one task run on a small machine."""
GROUPED_UNIT_S = 0.0005
_APPS = "Apps"


@dataclass(frozen=True)
class RestsOn:
    """Where one model's estimates come from. Apps have no model and no tokens."""

    model: str
    time: Basis
    timed_calls: int
    tokens: Basis | None

    def explain(self) -> str:
        time = {
            "cases": f"{count(self.timed_calls, 'case')} of this sweep",
            "earlier sweeps": f"{count(self.timed_calls, 'case')} of earlier sweeps",
            "tiny calls": f"{count(self.timed_calls, 'tiny call')}, and a case may take far longer",
            "nothing": "no call yet",
        }[self.time]
        tokens = {
            "cases": "; tokens, on this sweep's cases",
            "earlier sweeps": "; tokens, on the prompts and the replies of earlier sweeps",
            "nothing": f"; tokens, on the prompts and a guess of up to {OUTPUT_GUESS} a reply",
        }.get(self.tokens or "", "")
        return f"{f'For {self.model}, time' if self.model else 'Time'} rests on {time}{tokens}."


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
    bound_by_a_guess: bool = False
    calls_today: int = 0
    budget: str | None = None
    days: int | None = 1
    sums: list[str] = field(default_factory=list)
    rests_on: list[RestsOn] = field(default_factory=list)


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
    def ruled_out(self) -> bool:
        """Whether it does not fit, on grounds that are sure enough to refuse it."""
        return not self.fits and not any(path.bound_by_a_guess for path in self.paths)

    @property
    def measured(self) -> bool:
        """Whether every time comes from real cases. If not, `fits` says only that nothing rules it out."""
        return all(each.time in ("cases", "earlier sweeps") for path in self.paths for each in path.rests_on)

    @property
    def units_per_lease(self) -> int:
        if self.fits or self.usable_s is None:
            return self.units
        if not self.seconds or self.usable_s <= self.tail_s:
            return 0
        first_round = min(
            (min(FIRST_CONCURRENCY, p.concurrency) * (p.bound_by == "latency") for p in self.paths), default=0
        )
        by_time = int(self.units * (self.usable_s - self.tail_s) / self.seconds)
        return max(by_time, min(first_round, self.units - 1))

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
        derived = ("seconds", "fits", "measured", "units_per_lease", "leases", "days", "binds")
        return asdict(self) | {name: getattr(self, name) for name in derived}

    def explain(self) -> str:
        if not self.units:
            return "Nothing is left to run."
        lines = [f"{count(self.units, 'unit')} to run."]
        for path in self.paths:
            lines += [
                f"{path.endpoint}: {count(path.calls, 'unit' if path.endpoint == _APPS else 'call')}",
                *(f"  {line}" for line in path.sums),
            ]
            lines += [f"  {each.explain()}" for each in path.rests_on]
        if not self.grouped and self.harness_s > max([5.0, *(path.seconds for path in self.paths)]):
            lines.append(
                f"Recording a task run for each unit takes Prefect about {format_duration(self.harness_s)}, "
                "longer than the calls. --cases-per-task 100 avoids that."
            )
        about = "about" if self.measured else "at least"
        needs = f"It needs {about} {format_duration(self.seconds)}, and {format_duration(self.tail_s)} for a slow call"
        if self.paths and not any(path.calls_today for path in self.paths):
            lines.append("No call can be made until a cap resets or is raised.")
        elif self.usable_s is None:
            lines.append(f"{needs}. There is no lease, so no deadline.")
        else:
            has = f"{format_duration(max(self.usable_s, 0))} before its margin of {format_duration(self.margin_s)}"
            fits = "fits" if self.measured else "may fit, but no case has been timed yet"
            lines.append(f"{needs}. The lease has {has}, so it {fits if self.fits else 'does not fit'}.")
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
    demands: dict[Account, list[ModelDemand]] = defaultdict(list)
    for demand in [*demands_of(run), *app_demands_of(run)]:
        demands[demand.account].append(demand)
    paths = [_metered_path(run, account, wanted) for account, wanted in demands.items()]
    if apps := {name: units for name, units in run.calls_left().items() if name not in run.accounts}:
        paths.append(_apps_path(run, apps, min((p.calls_today / p.calls for p in paths), default=1.0)))
    grouped = run.options.cases_per_task > 1
    today = min((path.calls_today / path.calls for path in paths), default=1.0)
    harness_s = units * today * (GROUPED_UNIT_S if grouped else TASK_RUN_S)
    usable_s = None if run.lease.ends == math.inf else run.lease.usable_s
    return Feasibility(units, paths, harness_s, run.lease.margin_s, usable_s, grouped)


def _apps_path(run: SweepRun, apps: dict[str, int], share: float) -> EndpointSum:
    """The time of the apps' own runs, given each one's units."""
    wanted = [Demand(sum(apps.values()), Ticket("", 0, 0, 0), run.app_latency, None)]
    path = _path(run, _APPS, wanted, {"": run.app_slots.most}, None, share)
    if unseen := [name for name in apps if name in run.plan.routes and not run.state.app_samples.get(name)]:
        path.sums[0] += (
            f". The model calls of {', '.join(unseen)} are unknown until it has answered some cases"
        )
    return path


def _path(
    run: SweepRun, name: str, demands: Sequence[Demand], slots: dict[str, int], most: int | None, share: float
) -> EndpointSum:
    """The sum by latency alone, for a `share` of the calls. `slots` are by model, and `most` is for them all."""
    calls, concurrency = (
        sum(demand.calls for demand in demands),
        min(sum(slots.values()), most or sys.maxsize),
    )
    typical_s = sum(demand.calls * demand.latency.typical_s for demand in demands) / calls
    p99_s = max(
        min(run.lease.allowance_s(d.latency) or math.inf, d.latency.p99_after(d.calls)) for d in demands
    )
    path = EndpointSum(name, calls, concurrency, typical_s, p99_s, calls_today=int(calls * share))
    path.seconds = math.ceil(path.calls_today / concurrency) * typical_s
    for model, own_slots in slots.items():
        own = [demand for demand in demands if demand.each.model == model]
        latency, rounds = own[0].latency, math.ceil(int(sum(d.calls for d in own) * share) / own_slots)
        rounds = max(rounds, *(int(d.in_a_row * share) for d in own))
        path.seconds = max(path.seconds, rounds * latency.typical_s)
        tokens = max((d.tokens_basis for d in own if d.tokens_basis), key=get_args(Basis).index, default=None)
        path.rests_on.append(RestsOn(model, latency.basis, len(latency.samples), tokens))
    each = format_duration(typical_s) if all(d.latency.samples for d in demands) else "an unmeasured time"
    path.sums.append(
        f"{path.calls_today:,} at {each} each, {concurrency} at once: {format_duration(path.seconds)}"
    )
    return path


def _need(demands: Sequence[Demand], scope: str | None, unit: Unit) -> float:
    """How much of a limit the calls take. With no scope, it is a limit for all models."""
    return sum(d.calls * d.each.cost(unit, 0) for d in demands if not scope or scope == d.each.model)


def _taken(demand: ModelDemand, limit: Limit, prompt: float, output: float) -> float:
    """How much of a declared limit one call of that size takes."""
    if limit.in_dollars:
        return demand.dollars(prompt, output) * NANO
    return 1 if limit.name.startswith("requests") else prompt + output


def _metered_path(run: SweepRun, account: Account, demands: list[ModelDemand]) -> EndpointSum:
    models = {demand.each.model: account.model(demand.each.model) for demand in demands}
    share, days, budget, sums = 1.0, 1.0, None, []
    rates: dict[str, float] = {}
    guesses: set[str] = set()
    held_to: dict[str, int] = {}
    for learnt in (limit for model in models.values() for limit in model.pacer.limits):
        unit = "" if learnt.unit == "requests" else " tokens"
        label = (
            f"the learnt rate of {60 * learnt.per_s:,.0f}{unit} a minute for {learnt.model or 'all models'}"
        )
        rates[label] = max(_need(demands, learnt.model, learnt.unit) - learnt.size, 0) / learnt.per_s
        if any(learnt is model.pacer.guess for model in models.values()):
            guesses.add(label)
    for declared in dict.fromkeys(limit for model in models for limit in account.meter.state.limits(model)):
        scope, limit, ceiling = declared
        under = [demand for demand in demands if scope in ("", demand.each.model)]
        need = sum(
            demand.calls * _taken(demand, declared, demand.each.prompt, demand.each.output)
            for demand in under
        )
        label = f"{limit} {declared.shown(ceiling)}{f' for {scope}' if scope else ''}"
        if limit == "requests_per_minute":
            rates[label] = need / ceiling * 60 * RATE_HEADROOM
        elif limit == "tokens_per_minute":
            rates[label] = max(need / ceiling - 1, 0) * 60
        else:
            left = max(ceiling - account.meter.state.used(declared, account.meter.today()), 0)
            worst = [_taken(d, declared, 3 * d.each.prompt, d.each.output_cap) for d in under]
            has = f"{declared.shown(left)} left" if left else "spent"
            if 0 < left < min(worst) and need > left:
                has, left = f"{has}, too little for a call's worst case", 0
            sums.append(f"{label}: {has}, about {declared.shown(need)} needed")
            if not limit.startswith("requests"):
                at_once = max(int(left / 4 / (max(worst) + 1)), 1)  # As `Caps` allows.
                held_to[scope] = min(at_once, held_to.get(scope, at_once))
            if need > left:
                preflights = (1 if scope else len(models)) if limit == "requests_per_day" else 0
                daily = 0 if declared.for_all_time else ceiling - min(preflights, int(SHARE * ceiling))
                days = max(days, 1 + math.ceil((need - left) / daily) if daily > 0 else math.inf)
                if left / need < share:
                    share, budget = left / need, limit
    for demand in demands:
        models[demand.each.model].open_slots_for(demand.each)
    slots = {m.name: min(m.slots.most, held_to.get(m.name, sys.maxsize)) for m in models.values()}
    most = min(account.concurrency or sys.maxsize, held_to.get("", sys.maxsize))
    path = _path(run, demands[0].model.endpoint.identity, demands, slots, most, share)
    path.budget, path.days = budget, None if days == math.inf else int(days)
    for label, seconds in rates.items():
        path.sums.append(f"{path.calls_today:,} under {label}: {format_duration(seconds * share)}")
        if seconds * share > path.seconds:
            path.seconds, path.bound_by, path.bound_by_a_guess = seconds * share, label, label in guesses
    path.sums = [*path.sums, *sums] if path.calls_today else ["The budget allows none now.", *sums]
    return path
