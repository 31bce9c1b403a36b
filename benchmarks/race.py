"""The calls that `stop: when_best` and `--no-worse-than` take on published results.

    python benchmarks/race.py best correct.csv [--without-leader] [--some N]
    python benchmarks/race.py no-worse correct.csv

The file has a row for each question: its id, then 1 or 0 for each model. Each seed is one `twoclocks sweep` against
an endpoint that serves those results, and the calls are as that endpoint counted them. `--offline` drives the
sweep's own stopping rule with no HTTP or ledger, and with every call in flight that the rule allows.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from twoclocks.calls.slots import DEFAULT_CONCURRENCY
from twoclocks.cases.source import cases_from_rows
from twoclocks.results.pairing import Observations, pair
from twoclocks.results.sequential import StoppingRule
from twoclocks.sweep.keys import shuffle_rank
from twoclocks.sweep.plan import make_plan
from twoclocks.sweep.rules import Phase
from twoclocks.sweep.spec import SweepSpec
from twoclocks.sweep.state import UnitStatus
from twoclocks.sweep.when_best import WhenBest
from witness import Witness

TOLERANCE, MARGIN = 0.02, 0.03
UCB_E_RUNS = 500


def rows(correct: pd.DataFrame) -> list[dict[str, str]]:
    return [
        {"id": str(question), "input": f"Question {question}", "expected": "right"}
        for question in correct.index
    ]


def shuffled(correct: pd.DataFrame, seed: int) -> pd.DataFrame:
    ranks = [shuffle_rank(seed, case) for case in cases_from_rows(rows(correct))]
    return correct.iloc[sorted(range(len(ranks)), key=ranks.__getitem__)]


def by_command(correct: pd.DataFrame, seed: int, *flags: str) -> tuple[dict, int]:
    """The sweep's summary, and the calls that its endpoint served."""
    results = {model: {f"Question {q}": right for q, right in correct[model].items()} for model in correct}
    witness = Witness(answer=lambda model, prompt: "right" if results[model].get(prompt) else "wrong").start()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "cases.jsonl").write_text("\n".join(map(json.dumps, rows(correct))))
        command = [sys.executable, "-m", "twoclocks", "sweep", "cases.jsonl", "--url", witness.url, "--json"]
        command += ["--ledger", "ledger", "--seed", str(seed), "--cases-per-task", "8", *flags]
        command += [word for model in correct for word in ("--model", model)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    witness.stop()
    if done.returncode not in (0, 1):
        sys.exit(done.stderr)
    return json.loads(done.stdout), int(witness.stats()["served"])


class OfflineRace:
    def __init__(self, correct: pd.DataFrame) -> None:
        settings = {"name": "race", "cases": "rows", "endpoint": "http://127.0.0.1:1/v1", "stop": "when_best"}
        spec = SweepSpec.model_validate(settings | {"matrix": {"model": list(correct)}})
        self.correct, self.plan = correct, make_plan(spec, Path.cwd(), cases_from_rows(rows(correct)))

    def run(self, seed: int) -> tuple[str, int]:
        """The winner and the calls. The oldest calls in flight are answered first."""
        results, models, pending = shuffled(self.correct, seed).to_numpy(), list(self.correct), UnitStatus()
        statuses, sent, answered = {}, np.zeros(len(models), int), np.zeros(len(models), int)
        rule = WhenBest(self.plan, lambda unit: statuses.get(unit.key, pending), 0)
        units = np.array(self.plan.units).reshape(-1, len(models))
        while running := [at for at, model in enumerate(models) if model not in rule.decided | rule.paused]:
            oldest = answered[running].min()
            for at in running:
                while sent[at] < len(units) and rule.may_start(units[sent[at], at], DEFAULT_CONCURRENCY):
                    sent[at] += 1
                if answered[at] == oldest:
                    passed = bool(results[oldest, at])
                    statuses[units[oldest, at].key] = UnitStatus(phase=Phase.DONE, passed=passed)
                    answered[at] += 1
            rule.advance()
        return rule.leader, int(sent.sum()) + len(models)  # Each model has a preflight call too.


def ucb_e(correct: pd.DataFrame, calls: int, exploration: float) -> np.ndarray:
    """The model that each of many runs of UCB-E picks with this many calls.

    Each call goes to the model with the highest mean + sqrt(exploration / its calls), on a question that it has not
    had. The pick is the model with the highest mean.
    """
    rng, results, runs = np.random.default_rng(0), correct.to_numpy(), np.arange(UCB_E_RUNS)
    made, earned = np.zeros((2, UCB_E_RUNS, results.shape[1]))
    for _ in range(calls):
        with np.errstate(divide="ignore", invalid="ignore"):
            bound = np.where(made == 0, np.inf, earned / made + np.sqrt(exploration / made))
        model = np.where(made < len(results), bound, -1).argmax(axis=1)
        # Drawing without replacement: the chance of a right answer is the share among the questions left.
        right_left = results.sum(axis=0)[model] - earned[runs, model]
        earned[runs, model] += rng.random(UCB_E_RUNS) * (len(results) - made[runs, model]) < right_left
        made[runs, model] += 1
    return (earned / made).argmax(axis=1)


def best(correct: pd.DataFrame, seeds: range, offline: bool) -> None:
    behind, race = correct.mean().max() - correct.mean(), OfflineRace(correct) if offline else None
    spent, wrong = [], 0
    for seed in seeds:
        if race:
            winner, calls = race.run(seed)
        else:
            summary, calls = by_command(correct, seed, "--stop", "when_best")
            assert summary["complete"] and summary["best"]["certified"]
            winner = summary["best"]["variant"]
        spent.append(calls)
        wrong += behind[winner] > TOLERANCE
        print(f"seed {seed}: {winner} after {calls:,} calls ({calls / correct.size:.2%})", flush=True)
    calls = round(median(spent))
    print(
        f"{correct.shape[1]} models: a median of {calls:,} calls ({calls / correct.size:.2%}), {wrong} wrong"
    )
    for exploration in (1, 4):
        missed = np.mean(behind.to_numpy()[ucb_e(correct, calls, exploration)] > TOLERANCE)
        print(f"UCB-E with as many, and an exploration of {exploration}: {missed:.1%} wrong")


def no_worse(correct: pd.DataFrame, seeds: range, offline: bool) -> None:
    """Each ordered pair of models within half a point. One that is never shown counts as all the pairs."""
    means, needed = correct.mean(), {}
    close = [two for two in itertools.permutations(correct, 2) if abs(means[two[0]] - means[two[1]]) <= 0.005]
    for seed in seeds:
        order = shuffled(correct, seed).astype(float)
        for two in close:
            if offline:
                both = (Observations(x, np.ones(len(x)), x, x) for x in order[list(two)].to_numpy().T)
                rule = pair(*both).played(StoppingRule(1, MARGIN))
                pairs = rule.decided_after + DEFAULT_CONCURRENCY if rule.verdict == "better" else len(correct)
            else:
                flags = ["--stop", "when_decided", "--no-worse-than", str(MARGIN)]
                summary, calls = by_command(correct[list(two)], seed, *flags)
                pairs = calls // 2 if summary["comparisons"][0]["no_worse"] else len(correct)
                print(f"seed {seed}: {two[1]} against {two[0]}: {pairs:,} pairs", flush=True)
            needed.setdefault(two, []).append(pairs)
    for (baseline, candidate), pairs in needed.items():
        gap = 100 * (means[candidate] - means[baseline])
        print(f"{candidate} against {baseline} ({gap:+.2f} points): a median of {median(pairs):,.0f} pairs")
    print(f"All: a median of {median(itertools.chain(*needed.values())):,.0f} of {len(correct):,} pairs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("question", choices=("best", "no-worse"))
    parser.add_argument("results", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--without-leader", action="store_true")
    parser.add_argument("--some", type=int, metavar="N", help="a seeded sample of the models")
    parser.add_argument("--offline", action="store_true")
    args = parser.parse_args()
    correct = pd.read_csv(args.results, index_col=0)
    if args.without_leader:
        correct = correct.drop(columns=correct.mean().idxmax())
    if args.some:
        correct = correct.sample(args.some, axis=1, random_state=args.some)
    (best if args.question == "best" else no_worse)(correct, range(args.seeds), args.offline)


if __name__ == "__main__":
    main()
