"""Unchanged agents on each SDK, under a cap, killed and resumed: `python benchmarks/sdks.py`.

It needs npm, and openai, anthropic, langchain-openai and pydantic-ai-slim beside twoclocks. It prints a Markdown table.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from dialects import AgentWitness
from harnesses import HERE, TWOCLOCKS, case_file, measure

CASES, CALLS_BEFORE_KILL, CAP = 16, 30, 4000
AGENTS = {
    "OpenAI SDK": {"function": "on_openai.py:plain"},
    "OpenAI SDK, async": {"function": "on_openai.py:awaiting"},
    "OpenAI SDK, streaming": {"function": "on_openai.py:streaming"},
    "OpenAI SDK, Responses and embeddings": {"function": "on_openai.py:responding"},
    "Anthropic SDK, streaming": {"function": "on_anthropic.py:answer"},
    "LangChain": {"function": "on_langchain.py:answer"},
    "pydantic-ai": {"function": "on_pydantic_ai.py:answer"},
    "Node": {"command": ["node", "on_node.mjs"]},
}


def read(*words: object) -> dict:
    return json.loads(subprocess.run([*TWOCLOCKS, *map(str, words), "--json"], stdout=subprocess.PIPE).stdout)


def row(agent: dict, folder: Path, work: Path) -> list[object]:
    model, file = AgentWitness(latency_s=0.05).start(), folder / "s.yaml"
    sweep = {"cases": str(case_file(work, CASES)), "variants": {"app": agent | {"on_lost": "replay"}}}
    file.write_text(json.dumps(sweep | {"scorer": "number", "endpoint": model.url}))
    ledger = ["--ledger", tempfile.mkdtemp(dir=work)]
    words = [*TWOCLOCKS, "sweep", file, *ledger]

    capped = measure([*words, "--tokens-total", CAP], work / "log")
    under_cap, calls = model.tokens, model.paid.total()
    counted = read("spend", *ledger)["tokens"]
    words += ["--tokens-total", "unlimited"]
    killed = measure(words, work / "log", lambda: model.paid.total() >= calls + CALLS_BEFORE_KILL)
    resumed = measure(words, work / "log")
    assert (capped.status, killed.status, resumed.status) == (75, None, 0), (work / "log").read_text()
    variant = read("summary", "s", *ledger)["variants"]["app"]
    assert read("audit", "s", *ledger)["ok"]
    model.stop()
    return [
        f"{under_cap:,}",
        f"{counted:,}",
        model.stats()["repeats"],
        variant["diverged"],
        variant["passed"],
    ]


def main() -> None:
    os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false")
    print(
        f"| Agent | Tokens served under a cap of {CAP:,} | Metered | Paid again | Diverged | Passed, of 12 right |"
    )
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as work:
        folder = Path(shutil.copytree(HERE / "agents", Path(work, "agents")))
        subprocess.run(["npm", "install", "--silent", "--prefix", folder, "openai"], check=True)
        for name, agent in AGENTS.items():
            if all(word in name for word in sys.argv[1:]):
                print(f"| {' | '.join(map(str, [name, *row(agent, folder, Path(work))]))} |", flush=True)


if __name__ == "__main__":
    main()
