"""A result belongs to the plan that the command was given, and to answers of the age that it says."""

import json

import pytest

from engine import case_calls
from fleet import until
from forks import Forks
from witness import arithmetic_cases


@pytest.fixture(scope="module")
def twoclocks(tmp_path_factory, prefect_server):
    with Forks(tmp_path_factory.mktemp("forks"), prefect_server) as forks:
        yield forks


def write(folder, cases):
    folder.mkdir(exist_ok=True)
    (folder / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))


def others(count):
    """Other questions under the same ids."""
    return [case | {"input": f"What is {100 + n} + 0?"} for n, case in enumerate(arithmetic_cases(count))]


@pytest.fixture
def sweep(twoclocks, tmp_path, witness):
    def run(*flags, status=0, command="sweep"):
        words = ["twoclocks", command, "cases.jsonl", "--url", witness.url, "--model", "a", "--json"]
        words += ["--ledger", str(tmp_path / "ledger"), *flags]
        return json.loads(twoclocks(words, status, cwd=tmp_path).out)

    write(tmp_path, arithmetic_cases(8))
    return run


def test_fresh_calls_again_and_resumes_its_own_pass(sweep, witness):
    assert sweep()["variants"]["a"]["passed"] == 6
    witness.answer = lambda model, prompt: "0"
    assert (sweep()["variants"]["a"]["passed"], case_calls(witness)) == (6, 8)
    assert sweep("--fresh", command="plan")["units"] == 8

    witness.quota_calls = witness.stats()["served"] + 4
    assert sweep("--fresh", "--concurrency", "1", status=75)["variants"]["a"]["scored"] == 3
    witness.quota_calls = 0
    assert (sweep("--fresh")["variants"]["a"]["passed"], case_calls(witness)) == (1, 16)
    assert (sweep("--scorer", "number")["variants"]["a"]["passed"], case_calls(witness)) == (1, 16)
    assert sweep("--name", "copy", "--reuse", "cases")["variants"]["a"]["passed"] == 1
    assert (sweep("--fresh")["complete"], case_calls(witness)) == (True, 24)


def test_fresh_leaves_an_unfinished_pass_that_it_did_not_start(sweep, witness):
    witness.quota_calls = 4
    sweep("--concurrency", "1", status=75)
    witness.quota_calls = 0
    assert (sweep("--fresh")["complete"], case_calls(witness)) == (True, 3 + 8)


def test_other_cases_do_not_take_a_name(sweep, witness, tmp_path):
    sweep("--limit", "1", "--seed", "1")
    assert sweep("--limit", "1", "--seed", "2", "--prompt", "Now: {{ input }}")["dropped"] == 1
    write(tmp_path, others(8))
    calls = witness.stats()["served"]
    for command in ("sweep", "plan"):
        assert "--replace" in sweep(status=2, command=command)["error"]
    assert witness.stats()["served"] == calls
    assert sweep("--replace")["scheduled"] == 8


@pytest.mark.parametrize("same_plan", [True, False])
def test_a_run_that_is_taken_over_never_passes(cli, sweep, witness, tmp_path, same_plan):
    write(tmp_path, arithmetic_cases(8))
    witness.holds = lambda number: number == 1
    flags = ["--ledger", tmp_path / "ledger", "--min-pass-rate", "0.1", "--markdown", "a.md", "--json"]
    first = cli.start("sweep", "cases.jsonl", "--url", witness.url, "--model", "a", *flags)
    until(lambda: case_calls(witness) == 8)
    if not same_plan:
        write(tmp_path, others(5))
    assert sweep("--replace")["complete"]
    witness.holds = None
    older = cli.finish(first, 75)
    assert ("variants" in older.json, (tmp_path / "a.md").exists()) == (same_plan, same_plan)
