"""GSM8K's published model answers, served over HTTP and scored: `python benchmarks/gsm8k.py FOLDER`.

FOLDER holds test.jsonl and example_model_solutions.jsonl from openai/grade-school-math.
"""

import json
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

import yaml

import twoclocks
from witness import Witness

MODELS = ["6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"]


def main(folder: Path) -> None:
    rows = map(json.loads, (folder / "example_model_solutions.jsonl").read_text().splitlines())
    published = {row["question"]: row for row in rows}

    def answer(model: str, prompt: str) -> str:
        row = next((row for question, row in published.items() if question in prompt), None)
        return row[model]["solution"] if row else "ready"

    witness = Witness(answer=answer).start()
    example = yaml.safe_load(files("twoclocks.data").joinpath("examples/gsm8k.yaml").read_text())
    example |= {"endpoint": witness.url, "cases": example["cases"] | {"file": str(folder / "test.jsonl")}}
    with tempfile.TemporaryDirectory() as ledger:
        for name, models, stop in (
            ("all", MODELS, "at_end"),
            ("pair", MODELS[2:], "at_end"),
            ("early", MODELS[2:], "when_decided"),
        ):
            witness.reset()
            sweep = example | {"name": name, "variants": {model: model for model in models}, "stop": stop}
            print(twoclocks.run_sweep(sweep, ledger=ledger, cases_per_task=10))
            print(f"The endpoint served {witness.stats()['served']:,} calls.\n")
    print(
        "The authors mark right:",
        {m: sum(row[m]["is_correct"] for row in published.values()) for m in MODELS},
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
