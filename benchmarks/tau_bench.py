"""tau-bench's recorded episodes, served to a `command` agent that is killed 20 times.

    python benchmarks/tau_bench.py PATH/historical_trajectories/gpt-4o-airline.json

The episodes are Sierra's, from sierra-research/tau-bench. It publishes pass^1 to pass^4 as 0.420, 0.273, 0.220, 0.200.
"""

import asyncio
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from harnesses import HERE, TWOCLOCKS, measure
from witness import Witness

KILLS, AT_ONCE = 20, 8


@dataclass
class Episodes(Witness):
    """Gives the recorded turn that follows the conversation so far."""

    episodes: dict[str, dict] = field(default_factory=dict)

    async def _chat(self, request):
        name, turns = request["user"], request["messages"]
        self.served[name, str(len(turns))] += 1
        message = self.episodes[name]["traj"][len(turns)]
        usage = {"prompt_tokens": len(json.dumps(turns)) // 4, "completion_tokens": len(str(message)) // 4}
        await asyncio.sleep(0.02)
        choice = {"message": message, "finish_reason": "tool_calls" if message.get("tool_calls") else "stop"}
        return 200, {}, json.dumps({"choices": [choice], "usage": usage}).encode()


def main() -> None:
    os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false")
    episodes = {f"{e['task_id']}-{e['trial']}": e for e in json.loads(Path(sys.argv[1]).read_text())}
    calls = sum(turn["role"] == "assistant" for episode in episodes.values() for turn in episode["traj"])
    model = Episodes(episodes=episodes).start()
    with tempfile.TemporaryDirectory() as temporary:
        work, tasks = Path(temporary), sorted({episode["task_id"] for episode in episodes.values()})
        for folder in ("app", "episodes"):
            (work / folder).mkdir()
        for name, episode in episodes.items():
            (work / "episodes" / name).write_text(json.dumps(episode))
        shutil.copy(HERE / "agents" / "tau_agent.py", work / "app")
        (work / "app" / "tasks.csv").write_text(
            "id,input,expected\n" + "".join(f"{t},Task {t},1\n" for t in tasks)
        )
        agent = {"command": [sys.executable, "tau_agent.py", str(work / "episodes")], "on_lost": "replay"}
        sweep = {"cases": "tasks.csv", "endpoint": model.url, "variants": {"agent": agent}, "repeats": 4}
        (work / "app" / "tau.yaml").write_text(json.dumps(sweep))
        ledger = ["--ledger", work / "ledger"]
        words = [*TWOCLOCKS, "sweep", work / "app" / "tau.yaml", "--concurrency", AT_ONCE, *ledger]
        most_paid_again = 0
        for at in [*sorted(random.Random(1).sample(range(1, calls - 50), KILLS)), 2 * calls]:
            before, least = model.served.total() - len(model.served), len(model.served) + 1
            run = measure(words, work / "log", lambda: len(model.served) >= max(at, least))  # noqa: B023
            most_paid_again = max(most_paid_again, model.served.total() - len(model.served) - before)
            assert run.status == (0 if at > calls else None), (work / "log").read_text()
        printed = subprocess.check_output([*TWOCLOCKS, "summary", "tau", "--json", *ledger])
        subprocess.run([*TWOCLOCKS, "audit", "tau", *ledger], check=True, stdout=subprocess.DEVNULL)
        rates = [f"{k['rate']:.3f}" for k in json.loads(printed)["variants"]["agent"]["pass_hat_k"].values()]
        size = sum(path.stat().st_size for path in (work / "ledger").rglob("*") if path.is_file())
    print(f"pass^k: {', '.join(rates)}. Ledger: {size / 1e6:.1f} MB.")
    again = model.served.total() - len(model.served)
    print(
        f"{len(model.served):,} of {calls:,} calls; {again} paid again, at most {most_paid_again} in a run."
    )


if __name__ == "__main__":
    main()
