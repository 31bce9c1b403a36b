"""Write data/demo/cases.jsonl: 80 distinct cases under each of four tags, the same on every run."""

import json
from collections.abc import Callable
from pathlib import Path
from random import Random

CASES = Path(__file__).resolve().parents[1] / "data" / "demo" / "cases.jsonl"
SEED = 1
PER_TAG = 80
# Without this the smaller model rambles until the output cap.
INSTRUCTION = "Answer in one short sentence."
NAMES = ["Amara", "Ben", "Chen", "Dara", "Elif", "Femi", "Ivan", "Mia", "Noor", "Ravi"]
THINGS = ["apples", "beads", "books", "cards", "coins", "marbles", "pencils", "shells", "stamps"]


def addition(rng: Random) -> tuple[str, int]:
    top = rng.choice([99, 999])
    a, b = rng.randint(11, top), rng.randint(11, top)
    return f"What is {a} + {b}?", a + b


def subtraction(rng: Random) -> tuple[str, int]:
    b, a = sorted(rng.sample(range(2, rng.choice([100, 1000])), 2))
    return f"What is {a} - {b}?", a - b


def multiplication(rng: Random) -> tuple[str, int]:
    a, b = rng.randint(3, 30), rng.randint(2, 12)
    return f"What is {a} times {b}?", a * b


def word_problem(rng: Random) -> tuple[str, int]:
    name, things = rng.choice(NAMES), rng.choice(THINGS)
    few, many = sorted(rng.sample(range(2, 60), 2))
    groups, each = rng.randint(2, 9), rng.randint(2, 12)
    total = groups * each
    return rng.choice(
        [
            (f"{name} has {many} {things} and finds {few} more. How many are there now?", many + few),
            (f"{name} has {many} {things} and gives away {few}. How many are left?", many - few),
            (f"{name} has {groups} bags with {each} {things} in each. How many {things} is that?", total),
            (f"{name} shares {total} {things} equally among {groups} friends. How many does each get?", each),
        ]
    )


MAKERS: dict[str, Callable[[Random], tuple[str, int]]] = {
    "addition": addition,
    "subtraction": subtraction,
    "multiplication": multiplication,
    "word-problem": word_problem,
}


def main() -> None:
    rng = Random(SEED)
    with CASES.open("w", encoding="utf-8", newline="\n") as file:
        for tag, make in MAKERS.items():
            answers: dict[str, int] = {}
            while len(answers) < PER_TAG:
                question, answer = make(rng)
                answers[question] = answer
            for number, (question, answer) in enumerate(answers.items(), 1):
                case = {
                    "id": f"{tag}-{number:02}",
                    "input": f"{question} {INSTRUCTION}",
                    "expected": str(answer),
                    "tags": [tag],
                }
                print(json.dumps(case), file=file)


if __name__ == "__main__":
    main()
