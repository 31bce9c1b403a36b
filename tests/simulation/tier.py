"""A provider's tier, and runs of the production engine against it on virtual time."""

import asyncio
import contextlib
import dataclasses
import json
import math
import random
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest

from simulation.machine import Process, World
from simulation.scenario import MIDNIGHT
from simulation.storage import Disk, cheap_codec
from twoclocks.calls.caller import Caller
from twoclocks.calls.lease import Lease
from twoclocks.cases.case import Case
from twoclocks.ledger.sweeps import Origin
from twoclocks.providers.classify import classify
from twoclocks.providers.exchange import Reply, ReplyKind
from twoclocks.sweep.engine import Steps, work_on
from twoclocks.sweep.job import Job
from twoclocks.sweep.options import RunOptions
from twoclocks.sweep.plan import make_plan
from twoclocks.sweep.rules import Phase
from twoclocks.sweep.spec import SweepSpec

MIXED = (200, 200, 400, 800, 2400)


@dataclasses.dataclass(frozen=True)
class Tier:
    """`limits` hold for each model, unless they are shared, or `only` names one. `style` is whose replies it gives.

    Latency is log-normal about `latency_s`, and the same for a case each time. `hard` is the share of cases that
    are refused once, and `busy` the share of calls refused at random. Calls in flight share `context` tokens.
    """

    limits: tuple = ()
    style: str = "bare"
    models: int = 1
    only: str | None = None
    cases: int = 300
    prompts: tuple = (100,)
    output: int = 100
    max_tokens: int = 1024
    latency_s: float = 2.0
    tail: float = 0.8
    longest_s: float = 170
    declared: tuple = ()
    concurrency: int | None = None
    hard: float = 0.0
    busy: float = 0.0
    context: float = math.inf


class Served(NamedTuple):
    at: float
    model: str
    costs: dict


class Endpoint:
    """Counts a call when it arrives, 2 to 30 ms after it is sent. Its replies go through the real classifier."""

    def __init__(self, world, tier):
        self.world, self.tier = world, tier
        self.limiters, self.tries = {}, Counter()
        self.served, self.refusals, self.cut = [], Counter(), 0
        self.in_flight, self.most_in_flight = [], 0

    def limits(self, model):
        for n, limit in enumerate(self.tier.limits if self.tier.only in (None, model) else ()):
            yield self.limiters.setdefault((n, None if limit.shared else model), dataclasses.replace(limit))

    async def send(self, endpoint, request, timeout_s):
        tier, world, text = self.tier, self.world, request.body["messages"][-1]["content"]
        began, is_case, own = world.now, text.startswith("case"), random.Random(text[:12])
        await asyncio.sleep(world.random.uniform(0.002, 0.03))
        prompt, output = len(text) // 4 + 8, round(tier.output * own.uniform(0.5, 1.5)) if is_case else 2
        costs = {
            "requests": 1,
            "prompt": prompt,
            "tokens": prompt + output,
            "cap": prompt + request.max_tokens,
        }
        takes_s = min(tier.latency_s * own.lognormvariate(0, tier.tail), tier.longest_s if is_case else 2)
        self.tries[request.model, text] += 1
        if world.chance(tier.busy) or (self.tries[request.model, text] == 1 and own.random() < tier.hard):
            status, headers, body = 429, {"retry-after": "1"}, {"error": {"message": "Busy."}}
        else:
            status, headers, body = self._count(request.model, costs)
        if status == 429:
            self.refusals[request.model] += 1
            takes_s = min(tier.latency_s, 0.04)
        self.in_flight.append(call := [costs["tokens"]])
        self.most_in_flight = max(self.most_in_flight, len(self.in_flight))
        crowded = sum(tokens for (tokens,) in self.in_flight) > tier.context
        await asyncio.sleep(min(takes_s, timeout_s))
        self.in_flight.remove(call)
        reply = classify(status, headers, json.dumps(body).encode(), world.epoch + world.now, request)
        if crowded:
            reply = Reply(ReplyKind.SERVER_ERROR, message="Context size has been exceeded.", cause="crowded")
        if takes_s > timeout_s:
            self.cut += 1
            reply = Reply(ReplyKind.TIMEOUT)
        reply.latency_s = world.now - began
        return reply

    def _count(self, model, costs):
        now, limits = self.world.now, list(self.limits(model))
        wait_s, full = max(
            ((each.wait_s(now, costs[each.of]), each) for each in limits),
            key=lambda pair: pair[0],
            default=(0, None),
        )
        if wait_s:
            stated = full.stated(wait_s)
            headers = self._headers(limits) | ({} if stated is None else {"retry-after": f"{stated:.3f}"})
            return 429, *self._refusal(full, headers)
        for limit in limits:
            limit.take(now, costs[limit.of])
        self.served.append(Served(now, model, costs))
        usage = {"prompt_tokens": costs["prompt"], "completion_tokens": costs["tokens"] - costs["prompt"]}
        choice = {"message": {"content": "yes"}, "finish_reason": "stop"}
        return 200, self._headers(limits), {"choices": [choice], "usage": usage}

    def _headers(self, limits):
        style, headers = self.tier.style, {}
        for limit in limits:
            of, window = _words(limit)
            reset_s = limit.reset_s(self.world.now)
            fields = {
                "limit": limit.limit,
                "remaining": math.floor(limit.size - limit.used),
                "reset": f"{reset_s:.3f}s",
            }
            for field, value in fields.items():
                name = {
                    "openai": window != "day" and f"x-ratelimit-{field}-{of}",
                    # Its headers leave out the requests of a minute, and the tokens of a day.
                    "groq": (of == "requests") == (window == "day") and f"x-ratelimit-{field}-{of}",
                    "anthropic": f"anthropic-ratelimit-{of}-{field}",
                    "mistral": field != "reset" and f"x-ratelimit-{field}-{of}-{window}",
                }.get(style)
                headers |= {name: str(value)} if name else {}
        return headers | ({"x-groq-region": "here"} if style == "groq" else {})

    def _refusal(self, full, headers):
        (of, window), now = _words(full), self.world.now
        message = f"Rate limit reached on {of} per {window}: Limit {full.limit}, Used {math.ceil(full.used)}."
        if self.tier.style == "gemini":
            violation = {
                "quotaId": f"Generate{of.title()}Per{window.title()}PerModel",
                "quotaValue": str(full.limit),
            }
            details = [{"violations": [violation]}, {"retryDelay": f"{headers['retry-after']}s"}]
            return {}, [
                {
                    "error": {
                        "code": 429,
                        "status": "RESOURCE_EXHAUSTED",
                        "message": "Over quota.",
                        "details": details,
                    }
                }
            ]
        if self.tier.style == "openrouter":
            reset_ms = round(1000 * (self.world.epoch + now + full.reset_s(now)))
            headers = {
                "x-ratelimit-limit": str(full.limit),
                "x-ratelimit-remaining": "0",
                "x-ratelimit-reset": str(reset_ms),
            }
            message = f"Rate limit exceeded: free-models-per-{window}"
        elif self.tier.style in ("bare", "mistral"):
            message = "Too many requests."
        return headers, {"error": {"message": message}}


def _words(limit):
    return "requests" if limit.of == "requests" else "tokens", {1: "second", 86_400: "day"}.get(
        limit.window_s, "minute"
    )


class Run(Process, Steps):
    """One process that works on a sweep. `said` is what it told the user."""

    most_steps = 3_000_000

    def __init__(self, bench, plan, disk, options):
        super().__init__(bench.world, store_s=0.003)
        self.said, self.skew_s = [], bench.skew_s
        lease = Lease(self.clock, self.time() + (options.lease or math.inf))
        caller = Caller(disk, bench.endpoint, lease, concurrency=options.concurrency, run=self.name)
        self.start(self._main(Job(plan, options, Origin(command="", ledger=None, submitted=False)), caller))

    async def _main(self, job, caller):
        self.sweep, self.refusal = await work_on(job, caller, self)

    def say(self, text):
        self.said.append(text)

    @property
    def outcomes(self):
        statuses = map(self.sweep.status, self.sweep.units)
        return Counter("scored" if status.phase is Phase.DONE else status.reason for status in statuses)


class Bench:
    """A world with one endpoint and one ledger."""

    def __init__(self, tier, seed):
        self.tier, self.world, self.disk, self.skew_s = tier, World(seed, MIDNIGHT - 80_000), Disk(), 0.0
        self.world.now = self.world.random.uniform(0, 60)
        self.endpoint = Endpoint(self.world, tier)

    def start(self, name="sweep", *, models=None, disk=None, **options):
        tier, rng = self.tier, random.Random((self.world.processes and name) or self.world.now)
        spec = {
            "name": name,
            "cases": "cases.jsonl",
            "endpoint": {"url": "http://model.invalid/v1", "limits": dict(tier.declared)},
            "params": {"max_tokens": tier.max_tokens},
            "variants": {model: model for model in models or [f"m{n}" for n in range(tier.models)]},
            "scorer": "exact",
        }
        texts = [f"case {n} {name} ".ljust(4 * rng.choice(tier.prompts), "x") for n in range(tier.cases)]
        cases = [Case(f"c{n}", {"input": text}, ("yes",)) for n, text in enumerate(texts)]
        plan = make_plan(SweepSpec.model_validate(spec), Path(), cases)
        return Run(self, plan, disk or self.disk, RunOptions(**{"concurrency": tier.concurrency} | options))

    def finish(self):
        self.world.run()
        assert not self.world.breaches, self.world.breaches

    def sweep(self, *name, **options):
        run = self.start(*name, **options)
        self.finish()
        return run

    def share_of_limit(self, served):
        """The least time that the tightest limit allows for these calls, as a share of the time that they took."""
        ideals = [0.0]
        for limit in (limit for limit in self.tier.limits if limit.window_s <= 60):
            totals = Counter()
            for call in served:
                totals[None if limit.shared else call.model] += call.costs[limit.of]
            ideals.append(max(totals.values()) / limit.rate)
        return max(ideals) / (served[-1].at - served[0].at)


@contextlib.contextmanager
def bench(tier, seed=0):
    made = Bench(tier, seed)
    with pytest.MonkeyPatch.context() as patch:
        for replacement in cheap_codec():
            patch.setattr(*replacement)
        try:
            yield made
        finally:
            made.world.close()
