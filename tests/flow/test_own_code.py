"""The user's own app and scorer, through the command and the Python API."""

import json
import sys
from pathlib import Path

from engine import reply
from twoclocks import read_units
from witness import Witness

BASELINE = Path(__file__).parents[2] / "data/examples/rerank/baseline.py"
APP = """
import helper
def answer(case):
    with open("calls.txt", "a") as log:
        log.write(".")
    return helper.shape(case["input"]) + open("prompt.txt").read()
"""
SWEEP = "cases: cases.csv\nscorer: checks.py:right\nvariants:\n  app: {function: app.py:answer}\n"


def test_an_edit_runs_the_app_again_and_a_report_or_a_scorer_does_not(cli):
    def after(files, *words):
        for name, text in files.items():
            (cli.folder / name).write_text(text)
        passed = cli("sweep", "sweep.yaml", "--json", *words).json["variants"]["app"]["passed"]
        return passed, len((cli.folder / "calls.txt").read_text())

    files = {"app.py": APP, "helper.py": "shape = str.upper", "prompt.txt": "", "sweep.yaml": SWEEP}
    files |= {"cases.csv": "input,expected\na,A\nb,B\n", "rule.py": "WANTED = True"}
    files["checks.py"] = (
        "import rule\ndef right(case, output): return (output in case.expected) == rule.WANTED"
    )
    assert after(files, "--html", "report.html") == (2, 2)
    assert after({"rule.py": "WANTED = False", "out.txt": "A report"}) == (0, 2)
    assert after({"helper.py": "shape = str.lower"}) == (2, 4)
    assert after({"prompt.txt": "!"}, "--name", "second", "--reuse", "sweep") == (2, 6)


NOTEBOOK = """
import sys, httpx, twoclocks
client, calls, settings = httpx.AsyncClient(trust_env=False), [], {"model": "a"}

async def ask(case):
    body = settings | {"messages": [{"role": "user", "content": "What is 1 + 1?"}]}
    calls.append(await client.post(sys.argv[1] + "/chat/completions", json=body))
    return str(calls[-1].status_code)

for model in "aab":
    settings["model"] = model
    result = twoclocks.run_sweep({"name": "s", "variants": {"f": ask}}, cases=[{"input": "q", "expected": "200"}])
    print(result.summary["variants"]["f"]["passed"], len(calls))
"""


def test_an_async_client_serves_several_sweeps_of_one_process(cli, witness):
    done = cli.finish(cli.spawn([sys.executable, "-c", NOTEBOOK, witness.url]), 0)
    assert done.out.splitlines() == ["1 1", "1 1", "1 2"]


class EqualScores(Witness):
    async def _route(self, path, body):
        indices = range(len(json.loads(body)["documents"]))
        return reply(200, {"results": [{"index": index, "relevance_score": 0.5} for index in indices]})


def test_the_order_of_the_file_gives_a_reranker_no_advantage(cli, start_witness):
    documents = ["relevant", "b", "c", "d"]
    orders = {"first": documents, "last": documents[::-1]}
    rows = [
        {"input": f"query {n}", "documents": order, "expected": "relevant", "tags": place}
        for n in range(20)
        for place, order in orders.items()
    ]
    (cli.folder / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    variants = {"equal": {"model": "m", "rerank": True}, "overlap": {"function": f"{BASELINE}:rank"}}
    sweep = {"cases": "cases.jsonl", "endpoint": start_witness(EqualScores()).url, "scorer": "ranking"}
    (cli.folder / "ties.yaml").write_text(json.dumps(sweep | {"variants": variants}))
    cli("sweep", "ties.yaml")
    units = read_units("ties", cli.ledger)
    passed = units.groupby(["variant", units.tags.str[0]]).passed.sum()
    for variant in variants:
        assert 0 < passed[variant, "first"] == passed[variant, "last"] < 10
