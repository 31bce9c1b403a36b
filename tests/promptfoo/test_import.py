"""`twoclocks import`. The passes and prompts that are expected here are those of promptfoo 0.126."""

import asyncio
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from engine import sweep
from twoclocks.cases.case import Case
from twoclocks.errors import BadInput
from twoclocks.promptfoo.convert import convert
from twoclocks.promptfoo.writing import cases_text, sweep_text
from twoclocks.scoring.registry import build_scorer
from twoclocks.settings.yamlfile import read_yaml
from twoclocks.sweep.plan import make_plan
from twoclocks.sweep.spec import SweepSpec
from twoclocks.transcript import Transcript
from witness import Witness

CONFIG = Path(__file__).parent / "config"


def converted(folder, **config):
    (path := folder / "promptfooconfig.json").write_text(
        json.dumps({"prompts": ["{{ q }}"], "providers": ["openai:m"]} | config)
    )
    return convert(path)


def planned(folder, result):
    (folder / "s.yaml").write_text(sweep_text(result, "config", "s.jsonl"), encoding="utf-8")
    (folder / "s.jsonl").write_text(cases_text(result), encoding="utf-8")
    return make_plan(SweepSpec.model_validate(read_yaml(folder / "s.yaml").data), folder)


def command(folder, *words):
    return subprocess.run(
        [sys.executable, "-m", "twoclocks", *words], cwd=folder, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("kind", "value", "passing", "failing"),
    [
        ("contains", "Paris", "Parisian", "paris"),
        ("contains", 37, "137", "3 7"),
        ("icontains", "as an AI", "AS AN AI", "as an **AI**"),
        ("not-contains", "x", "", "xx"),
        ("contains-all", 'a, "b, c"', "b, c a", "a b c"),
        ("not-contains-all", ["a", "b"], "a", "ab"),
        ("not-icontains-any", ["a", "b"], "c", "B"),
        ("equals", "Yes", "Yes", "Yes\n"),
        ("equals", {"a": [1]}, '{"a": [1.0]}', '{"a": [true]}'),
        ("equals", [1, 2], "[1, 2]", "1"),
        ("starts-with", "a.", "a. b", " a."),
        ("regex", r"^(\d+)$", "12", "12\n"),
        ("regex", r"[\w-.]\b", "aé", "é"),
        ("regex", r"a{,2}[^\s\]]", "a{,2}b", "aab"),
        ("is-json", None, "1", "```json\n1\n```"),
        ("not-is-json", {"required": ["a"]}, "{}", '{"a": 1}'),
        ("contains-json", None, 'See [{"a": 1}]', "[1]"),
        ("word-count", 2, "a b", "a"),
        ("javascript", "output.length <= 2", "", "a😀"),
        ("javascript", "!output.toLowerCase().includes('no') && /^y/i.test(output)", "Yes", "Yes NO"),
        ("javascript", "output.split(/\\s+/).length > 2", "a b ", "a  b"),
    ],
)
def test_a_check_passes_what_promptfoo_passes(tmp_path, kind, value, passing, failing):
    [row] = converted(
        tmp_path, tests=[{"vars": {"q": "?"}, "assert": [{"type": kind, "value": value}]}]
    ).cases
    scorer, case = build_scorer("checks"), Case("c", row)
    scorer.check(case)
    grades = [asyncio.run(scorer.grade(case, Transcript(text), None)).passed for text in (passing, failing)]
    assert grades == [True, False]


def test_each_variant_sends_what_promptfoo_sends(tmp_path):
    result = convert(CONFIG / "promptfooconfig.yaml")
    plan = planned(tmp_path, result)
    sent = {(u.case.id, u.variant): plan.variants[u.variant].request(u.case).body for u in plan.units}
    text = {unit: body["messages"][-1]["content"] for unit, body in sent.items()}
    assert (len(sent), result.findings.unconverted) == (15 * 4, {})
    assert text["test-1-4", "prompts"] == "Tell me about Cod in a very Cod way."
    assert text["test-2", "prompts-2"] == 'Case 7: "SUMS"\n  plain  \nend'
    assert text["test-2", "prompt-3"] == "Facts: 1,2; [1,2]; empty is true; 2 Sums"
    assert text["test-4", "chat"] == 'About Bees "and" wasps: yes?'
    assert (sent["test-3", "chat"]["temperature"], sent["test-3", "chat"]["max_tokens"]) == (0, 50)
    assert result.cases[5]["checks"]["threshold"] == 0.7
    assert "not-to-be-copied" not in (tmp_path / "s.yaml").read_text()


@pytest.mark.parametrize(
    "text", [" a\n\n", "a\r\nb\t\n", "1.10", "# no: 'x' \\", "a\x85\u2028\x07\nb", "null"]
)
def test_a_prompt_survives_the_sweep_file(tmp_path, text):
    result = converted(tmp_path, prompts=[{"raw": json.dumps([{"role": "user", "content": text}])}])
    plan = planned(tmp_path, result)
    assert plan.variants["m"].request(plan.cases[0]).body["messages"] == [{"role": "user", "content": text}]


def test_what_is_not_converted_is_listed_is_not_run_and_is_no_pass(tmp_path, start_witness):
    witness = start_witness(Witness(answer=lambda model, prompt: "yes"))
    (tmp_path / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    yes = {"type": "contains", "value": "yes"}
    tests = [
        {"assert": [yes]},
        {"assert": [yes, {"type": "python", "value": "file://code.py"}]},
        {"assert": [yes, {"type": "assert-set", "assert": [{"type": "similar", "value": "yes"}]}]},
        {"assert": [yes], "options": {"transform": "output.trim()"}},
        {"assert": [yes], "vars": {"q": "file://code.py"}},
        {"assert": [{"type": "is-json", "value": {"format": "email"}}]},
        {"assert": [{"type": "regex", "value": "(?i)yes"}]},
        "file://code.py",
    ]
    result = converted(
        tmp_path,
        prompts=["Q: {{ q }}", "file://code.py", "{{ env.HOME }}", "{{ range.constructor('x')() }}"],
        providers=[
            {"id": "openai:m", "config": {"apiBaseUrl": witness.url, "apiKey": "k"}},
            "file://code.py",
        ],
        tests=tests,
    )
    places = {place for places in result.findings.unconverted.values() for place in places}
    assert places == {*(f"test-{n}" for n in range(2, 9)), "prompt 2", "prompt-3", "prompt-4", "provider 2"}
    assert (result.findings.converted_checks, result.findings.checks) == (3, 9)
    plan = planned(tmp_path, result)
    [variant] = sweep(plan)["variants"].values()
    assert (variant["passed"], variant["errors"], variant["scorers"]["partly_converted"]["passed"]) == (
        1,
        7,
        2,
    )
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("sep=;\nq;__expected\na;b\n", "Delete the sep= line"),
        ("Title,\nq,__expected\na,b\n", "looks like the column names"),
        ("q,__expected\na,b,c\n", "line 2: this row has 3 cells"),
        ("q,__Expected\na,b\n", "lower case"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(tmp_path, table, message):
    (tmp_path / "t.csv").write_text(table)
    with pytest.raises(BadInput, match=message):
        converted(tmp_path, tests="file://t.csv")


def test_a_table_with_semicolons_gives_the_same_cases(tmp_path):
    def cases(separator):
        (tmp_path / "t.csv").write_text("\ufeffq,__expected\r\na,b\r\n".replace(",", separator), "utf-8")
        return converted(tmp_path, tests="file://t.csv").cases

    assert cases(";") == cases(",")
    assert cases(";")[0]["checks"][0]["value"] == "b"


@pytest.mark.servers
def test_sweep_points_to_import_which_overwrites_nothing_unasked(tmp_path):
    folder = shutil.copytree(CONFIG, tmp_path / "config")
    assert "twoclocks import promptfooconfig.yaml" in command(folder, "sweep", "promptfooconfig.yaml").stderr
    (folder / "sweep.yaml").write_text("mine")
    assert command(folder, "import", "promptfooconfig.yaml").returncode == 2
    assert ((folder / "sweep.yaml").read_text(), list(folder.glob("*.jsonl"))) == ("mine", [])
    (folder / "topic.txt").unlink()
    done = command(folder, "import", "promptfooconfig.yaml", "--force", "--json")
    assert done.returncode == 3
    assert json.loads(done.stdout)["unconverted"] == [
        {"what": "there is no file topic.txt", "where": ["test-4"]}
    ]
