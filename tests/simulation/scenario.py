"""What a seed asks for: the sweeps, their limits and their edits, and how rough the world is."""

import asyncio
import dataclasses
import functools
import json
import random
from pathlib import Path
from typing import ClassVar

from simulation.provider import MAX_TOKENS, PRICE, Agent, function, true_answer, undo
from twoclocks.cases.case import Case
from twoclocks.scoring.base import Score, Scorer
from twoclocks.sweep.plan import make_plan
from twoclocks.sweep.spec import SweepSpec

MIDNIGHT = 1_800_057_600.0
TIMEOUT_S = 4.0
EDITS = ("none", "expected", "order", "prompt")


@dataclasses.dataclass(frozen=True)
class Scenario:
    """`on_lost` adds a function, and `agent` an app of three calls. `limiter` is a limit that is not declared.

    `more_scorers` adds two slow scorers: a judge, and one that waits for the baseline's answer.
    """

    sweeps: tuple = ("one",)
    cases: int = 3
    models: tuple = ("small",)
    repeats: int = 1
    on_lost: str | None = None
    agent: bool = False
    judge: bool = False
    more_scorers: bool = False
    stop: str = "at_end"
    edits: bool = False
    limits: tuple = ()
    limiter: tuple = ()
    epoch: float = MIDNIGHT - 43_200
    skewed: bool = False
    latency_s: float = 0.1
    store_s: float = 0.01
    trouble: float = 0.0
    flaky: float = 0.0
    parquet: bool = False


def scenario_of(seed):
    rng = random.Random(f"scenario {seed}")

    def one_in(times):
        return rng.randrange(times) == 0

    hidden = one_in(8)
    limits = {
        "requests_per_minute": rng.choice([10, 120]) if one_in(8) else None,
        "tokens_per_minute": 900 if one_in(12) else None,
        "requests_per_day": rng.randint(7, 14) if one_in(4) else None,
        "tokens_per_day": rng.randint(800, 1400) if one_in(5) else None,
        "tokens_total": rng.randint(300, 1200) if one_in(6) else None,
    }
    limiter = rng.choice(["fixed", "sliding", "bucket"]), 3, 1, rng.choice(["exact", "rounded", "none"])
    early, on_lost = one_in(10), rng.choice(["hold", "hold", "replay", "undo"]) if one_in(3) else None
    models = ("small", "large") if one_in(3) and not on_lost else ("small",)
    if (money := random.Random(f"dollars {seed}")).randrange(6) == 0:
        limits["dollars_per_day"] = money.randint(900, 1500) / 1e6
    race = random.Random(f"race {seed}").randrange(2) == 0
    return Scenario(
        sweeps=("one", "two") if one_in(5) else ("one",),
        cases=13 if early else rng.randint(2, 6),
        models=("weak", "strong", *["small"] * race) if early else models,
        repeats=2 if one_in(8) and not (on_lost or early) else 1,
        on_lost=on_lost,
        judge=one_in(5) and not early,
        stop=("when_best" if race else "when_decided") if early else "at_end",
        edits=one_in(3),
        limits=tuple((name, value) for name, value in limits.items() if value),
        limiter=limiter if hidden else (),
        epoch=MIDNIGHT - (rng.uniform(0, 2) if one_in(3) else 43_200),
        skewed=one_in(5),
        latency_s=rng.choice([0.01, 0.1, 0.4]),
        store_s=rng.choice([0.001, 0.02, 0.1]),
        trouble=rng.choice([0, 0, 0.03, 0.1]),
        flaky=rng.choice([0, 0, 0.02, 0.08]),
        parquet=seed % 50 == 0,
        agent=one_in(3) and not early,
        more_scorers=one_in(4),
    )


class Agrees(Scorer):
    """A slow scorer that passes a candidate whose answer is the baseline's."""

    type: str = "agrees"
    needs_baseline: ClassVar[bool] = True

    async def score(self, case, output, ask):
        raise AssertionError

    async def compare(self, case, transcript, baseline, ask):
        await asyncio.sleep(0.05)
        return Score(transcript.output == baseline.output, "compared")


def _scorers(scenario, edit, params, variants):
    """With several, one of the edits changes which leads."""
    both = [("exact", "exact"), ("judge", {"type": "judge", "model": "judge", "params": params})]
    if not scenario.more_scorers:
        return dict([both[scenario.judge]])
    swapped = scenario.judge != (edit == "order")
    return dict(both[:: -1 if swapped else 1]) | ({"agrees": Agrees()} if variants > 1 else {})


@functools.lru_cache(16)
def planned(scenario, name, edit, *, lifted=False):
    """The plan, and whether each call truly meets its expected value. `lifted` drops the lifetime cap."""
    limits = dict(scenario.limits) | ({"tokens_total": "unlimited"} if lifted else {})
    endpoint = {"url": "http://model.invalid/v1", "timeout": TIMEOUT_S, "limits": limits}
    variants = {model: model for model in scenario.models}
    if on_lost := scenario.on_lost:
        variants["function"] = {
            "function": {"ref": function, "version": "1"},
            "timeout": TIMEOUT_S,
            "on_lost": {"ref": undo, "version": "1"} if on_lost == "undo" else on_lost,
        }
    if scenario.agent:
        variants["agent"] = {"function": {"ref": function, "version": "agent"}, "on_lost": "replay"}
    params, prefix = {"max_tokens": MAX_TOKENS}, "Think. " if edit == "prompt" else ""
    spec = {
        "name": name,
        "cases": "cases.jsonl",
        "endpoint": endpoint,
        "prompt": prefix + "{{ input }}",
        "params": params,
        "prices": dict.fromkeys((*scenario.models, "judge", "agent"), PRICE),
        "variants": variants,
        "scorers": _scorers(scenario, edit, params, len(variants)),
        "repeats": scenario.repeats,
        "stop": scenario.stop,
        "seed": int(edit == "order"),
    }
    corrected = {"expected": range(0, 6, 2), "order": range(1, 4)}.get(edit, ())
    cases = [
        Case(f"c{n}", {"input": f"c{n}"}, ("no" if n in corrected else "yes",))
        for n in range(scenario.cases + (edit == "order"))
    ]
    plan = make_plan(SweepSpec.model_validate(spec), Path(), cases)
    if scenario.agent:
        plan.variants["agent"] = Agent(plan.spec.endpoint)
    return plan, {
        (unit.call_key, json.dumps(unit.case.expected)): true_answer(
            unit.variant, prefix * (unit.variant in scenario.models) + unit.case.id
        )
        in unit.case.expected
        for unit in plan.units
    }
