import shlex
import sys

import numpy as np
import pandas as pd
import pytest

from twoclocks.api import _rows
from twoclocks.cli.options import same_command
from twoclocks.errors import BadInput

NOISY = """
import os
print("loading")
def answer(case):
    os.system("echo working")
    return "0"
"""


@pytest.mark.parametrize("ledger", ["--ledger {}evals", "--ledger={}evals"])
def test_the_resume_command_makes_only_paths_absolute(monkeypatch, tmp_path, ledger):
    monkeypatch.chdir(tmp_path)
    command = f"twoclocks sweep {{}}s.yaml --name evals {ledger}"
    monkeypatch.setattr(sys, "argv", [*command.format("", "").split(), "--json"])
    resumed = shlex.split(same_command("s.yaml", None, "evals"))
    assert resumed == [word.format(f"{tmp_path}/") for word in command.split()]


def test_what_a_function_prints_stays_out_of_the_json(cli, tmp_path):
    cli.cases(1)
    (tmp_path / "app.py").write_text(NOISY)
    (tmp_path / "noisy.yaml").write_text("cases: cases.jsonl\nvariants: {f: {function: 'app.py:answer'}}")
    assert cli("plan", "noisy.yaml", "--json").json["units"] == 1
    assert cli("sweep", "noisy.yaml", "--json").json["complete"]


def test_a_url_that_no_variant_would_use_is_refused(bare_cli, tmp_path, witness):
    bare_cli.cases(1)
    (tmp_path / "s.yaml").write_text(
        f"cases: cases.jsonl\nvariants: {{a: {{model: a, endpoint: '{witness.url}'}}}}"
    )
    refused = bare_cli("plan", "s.yaml", "--url", f"{witness.url}/other", "--json", status=2)
    assert "nothing would use" in refused.json["error"]
    assert witness.stats()["served"] == 0


def test_a_flag_says_which_variants_it_does_not_reach(bare_cli, tmp_path, witness):
    bare_cli.cases(1)
    own = "{model: a, system: Be brief., prompt: '{{ input }}!'}"
    for name, variants in {
        "own": f"a: {own}",
        "some": f"a: {own}, b: b",
        "app": "f: {column: input}",
    }.items():
        (tmp_path / f"{name}.yaml").write_text(
            f"cases: cases.jsonl\nendpoint: {witness.url}\nvariants: {{{variants}}}"
        )
    for flag in ("--prompt", "--system"):
        assert "nothing would use" in bare_cli("plan", "own.yaml", flag, "{{ input }}?", status=2).err
    for flag in ("--max-tokens", "--timeout", "--tokens-total"):
        assert "nothing would use" in bare_cli("plan", "app.yaml", flag, "5", status=2).err
    assert "--system does not apply to a:" in bare_cli("plan", "some.yaml", "--system", "Hi.").err


def test_one_variants_cap_is_raised_without_calling_the_other(cli, witness):
    cli.cases(3)
    words = [
        "sweep",
        "cases.jsonl",
        "--url",
        witness.url,
        "--model",
        "a",
        "--model",
        "b",
        "--max-tokens",
        "64",
    ]
    cli(*words)
    summary = cli(*words, "--max-tokens", "b=4096", "--json").json
    assert (summary["calls"], [one["max_tokens"] for one in summary["variants"].values()]) == (9, [64, 4096])
    for wrong, message in {"c=9": "Choose from", "b=0": "above 0", "65": "twice"}.items():
        assert message in cli(*words, "--max-tokens", wrong, status=2).err


def test_a_plan_counts_each_days_preflights_and_says_when_it_makes_none(bare_cli, witness):
    bare_cli.cases(79)
    words = [
        "plan",
        "cases.jsonl",
        "--url",
        witness.url,
        "--model",
        "a",
        "--requests-per-day",
        "40",
        "--json",
    ]
    plans = [bare_cli(*words).json for _ in range(3)]
    assert (plans[0]["days"], plans[0]["warnings"]) == (3, [])
    assert "No preflight call was made" in plans[2]["warnings"][0]


def test_a_dataframe_keeps_its_named_index_and_the_spelling_of_its_floats():
    frame = pd.DataFrame({"id": ["a", "b"], "expected": np.array([0.1, np.nan], "float32")}).set_index("id")
    rows = _rows(frame)
    assert rows[0] == {"id": "a", "expected": 0.1} and pd.isna(rows[1]["expected"])
    assert frame["expected"].dtype == "float32"
    with pytest.raises(BadInput, match="'expected' twice"):
        _rows(pd.concat([frame, frame], axis=1))
