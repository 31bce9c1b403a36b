"""`twoclocks drill` as a real process, with real kills."""

import itertools
import json
import shutil
from collections import Counter

import pandas as pd
import psutil
import yaml

from commands import has_ended
from engine import case_calls, reply
from fleet import until
from witness import Witness

OWN_CODE = """
import json, os, pathlib
from urllib.request import Request, urlopen

HERE = pathlib.Path(__file__).parent

def act(case):
    with (HERE / "acts").open("a") as file:
        file.write(case["id"] + "\\n")
    if case["id"] == "c1":
        raise ValueError("no")
    return {"done": case["id"]}

def talk(case):
    said = act(case | {"id": "talked"})
    for _ in range(3):
        body = json.dumps({"messages": [{"role": "user", "content": str(said)}]}).encode()
        headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
        said = json.load(urlopen(Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)))
    return said

def look(case):
    return act({"id": "looked"})

def from_this_folder(case, output):
    return pathlib.Path("own.py").exists()

def only_at_first(case, output):
    act({"id": "scored"})
    return (HERE / "acts").read_text().count("scored") <= 2
"""


class EveryApi(Witness):
    """No two replies are the same, and the judge passes one in three."""

    async def _route(self, path, body):
        request = json.loads(body)
        self.served[request["model"], path] += 1
        number = self.served.total()
        if path.endswith("/rerank"):
            return reply(
                200, {"results": [{"index": n, "relevance_score": (n + number) % 2} for n in (0, 1)]}
            )
        text = f"GRADE: {'FAIL' if number % 3 else 'PASS'}" if request["model"] == "judge" else str(number)
        if path.endswith("/messages"):
            return reply(200, {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"})
        return reply(200, {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]})


def write_sweep(cli, cases, **settings):
    (cli.folder / "own.py").write_text(OWN_CODE)
    (cli.folder / "s.yaml").write_text(yaml.safe_dump({"cases": cases, **settings}))
    return "s.yaml"


def acts(cli):
    return Counter((cli.folder / "acts").read_text().split())


def test_any_sweep_is_called_once_and_then_killed_over_its_recording(cli, start_witness):
    world = start_witness(EveryApi())
    rows = [{"id": f"c{n}", "input": f"q{n}", "expected": "a", "documents": ["a", "b"]} for n in range(3)]
    (cli.folder / "cases.json").write_text(json.dumps(rows))
    endpoint = {"url": world.url, "api_key_env": "MY_KEY", "limits": {"requests_per_day": 90}}
    variants = {
        "chat": {"model": "m", "system": "Be brief."},
        "other": {"model": "m", "endpoint": {"url": world.url, "id": "other", "api": "anthropic"}},
        "ranks": {"model": "r", "rerank": True},
        "acts": {"function": "own.py:act"},
        "talks": {"function": "own.py:talk", "model": "m"},
    }
    scorer = {"type": "judge", "model": "judge"}
    file = write_sweep(cli, "cases.json", endpoint=endpoint, variants=variants, scorer=scorer, repeats=2)
    result = cli("drill", file, "--runs", 3, "--json", env={"MY_KEY": "a-key-of-mine"}).json

    assert (result["ok"], result["kills"], [run["drift_points"] for run in result["runs"]]) == (
        True,
        3,
        [0] * 3,
    )
    lease, _, cap = (run["deferrals"] for run in result["runs"])
    assert lease["lease_ending"] and cap["budget"]
    assert acts(cli) == {"c0": 2, "c1": 2, "c2": 2, "talked": 6}
    # Four preflights, 18 answers, the agent's 18 calls, and a grade for each answer: the apps give four and six.
    assert world.served.total() == cli("spend", "--json").json["requests"] == 4 + 18 + 18 + 28
    assert not (cli.ledger / "sweeps").exists()


def test_live_runs_are_metered_and_their_drift_is_no_breach(cli, witness):
    replies = itertools.chain(["0"] * 2, itertools.repeat("1"))
    witness.answer = lambda model, prompt: next(replies)
    again = {"function": "own.py:look", "on_lost": "replay"}
    variants = {"a": "a", "acts": {"function": "own.py:act"}, "looks": again}
    file = write_sweep(cli, cli.cases(1), endpoint=witness.url, variants=variants)
    result = cli("drill", file, "--runs", 1, "--kill-seed", 4, "--live", "--json").json
    assert (result["ok"], result["kills"], result["runs"][0]["drift_points"]) == (True, 1, -100)
    assert acts(cli)["c0"] == 1 < min(acts(cli)["looked"], case_calls(witness))
    assert cli("spend", "--json").json["requests"] >= witness.stats()["served"]


def test_a_scorer_that_reads_a_relative_path_shows_no_drift(cli, witness):
    scorer = {"type": "python", "function": "own.py:from_this_folder"}
    file = write_sweep(cli, cli.cases(2), endpoint=witness.url, variants={"a": "a"}, scorer=scorer)
    result = cli("drill", file, "--runs", 1, "--kill-seed", 2, "--json").json
    assert (result["ok"], result["clean"]["a"]["pass_rate"], result["runs"][0]["drift_points"]) == (
        True,
        1,
        0,
    )


def test_a_breach_gives_its_seed_and_keeps_its_ledger(cli, witness):
    """The scorer passes an answer only in the clean run."""
    scorer = {"type": "python", "function": "own.py:only_at_first"}
    file = write_sweep(
        cli, cli.cases(2), name="breach", endpoint=witness.url, variants={"a": "a"}, scorer=scorer
    )
    out = cli("drill", file, "--runs", 1, "--kill-seed", 2, status=1).out
    assert "FAIL denominator_stability" in out and "c0 · a went from passed to wrong" in out
    assert "Repeat it: twoclocks drill " in out and "--runs 1 --kill-seed 2\n" in out
    assert out.count("--kill-seed") == 1
    kept = out.split("kept at ")[1].split(":\n")[0]
    (sweep,) = (cli.folder / kept / "sweeps").iterdir()
    assert len(pd.read_parquet(sweep).query("state == 'terminal'")) == 2
    shutil.rmtree(sweep.parents[2])
    assert cli.flow_runs("drill of breach")[0]["state_name"] == "Breach"


def test_the_users_cap_stops_the_clean_run_and_no_process_outlives_a_killed_drill(cli, witness):
    words = ["drill", cli.cases(9), "--url", witness.url, "--model", "a", "--requests-per-day"]
    stopped = cli(*words, 4, status=75)
    assert "requests_per_day 4" in stopped.out and witness.stats()["served"] <= 4

    calls, witness.latency_s = witness.stats()["served"], 600
    process = cli.start(*words, 100, env={"TMPDIR": str(cli.folder)})
    until(lambda: witness.stats()["served"] > calls)
    server, fork = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    until(lambda: has_ended(server) and has_ended(fork))
