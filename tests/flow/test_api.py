import os
import subprocess
import sys

NOTEBOOK = """
import asyncio, sys
import pandas as pd
import twoclocks

async def cell():
    frame = pd.DataFrame({"Question": ["What is 1 + 1?", "What is 4 + 4?"], "answer": [2, 8]})
    settings = {"name": "s", "endpoint": sys.argv[1], "variants": {"a": "a"}}
    settings["cases"] = {"input": "Question", "expected": "answer"}
    first = twoclocks.run_sweep(settings, cases=frame)
    assert first.complete and first.exit_status == 0
    assert sorted(zip(first.units()["output"], first.units()["passed"])) == [("2", True), ("9", False)]
    second = twoclocks.run_sweep(settings | {"scorer": lambda case, output: True}, cases=frame)
    assert second.summary == twoclocks.read_summary("s") and second.summary["variants"]["a"]["passed"] == 2
    assert str(second.records()["at"].dt.tz) == "UTC"
    try:
        twoclocks.run_sweep(settings, cases=frame, lease="soon")
    except twoclocks.BadInput as error:
        print(error)

asyncio.run(cell())
"""


def test_sweeps_run_one_after_another_under_a_notebooks_event_loop(embedded_cli, witness):
    words = [sys.executable, "-c", NOTEBOOK, witness.url]
    ran = subprocess.run(words, env=os.environ | embedded_cli.env, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert "'soon' is not a duration" in ran.stdout
    assert witness.stats()["served"] == 2 + 1
