"""Verdicts, gates and counts on inputs that could mislead them, through the command."""

import csv
import json
from xml.etree import ElementTree

import pytest

from engine import answer, case_calls, failure, on_cases
from forks import Forks
from holding import HoldingWitness
from twoclocks import BadInput, read_units, run_sweep
from witness import SUM, arithmetic_cases

CODE = """
def number(case, output):
    return float(output)

def distance(case, output):
    return {"passed": float(output) < 0.5, "value": float(output)}

def only_value(case, output):
    return {"value": float(output)}

def detailed(case, output):
    return {"passed": True, "details": {"tone": "très sec"}}

def app(case):
    n = int(case["input"].split()[2])
    return 1 / 0 if n == 30 else {}[f"key{n}"] if n < 30 else "0"
"""


@pytest.fixture(scope="module")
def forks(tmp_path_factory, prefect_server):
    with Forks(tmp_path_factory.mktemp("forks"), prefect_server) as forks:
        yield forks


@pytest.fixture
def twoclocks(forks, tmp_path):
    def run(*words, status=0):
        return forks(["twoclocks", *words, "--ledger", str(tmp_path / "ledger")], status, cwd=tmp_path)

    return run


@pytest.fixture
def sweep(twoclocks, tmp_path, witness):
    def run(cases, *flags, status=0, **settings):
        rows = arithmetic_cases(cases) if isinstance(cases, int) else cases
        (tmp_path / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        defaults = {"cases": "cases.jsonl", "endpoint": witness.url, "variants": {"a": "a", "b": "b"}}
        (tmp_path / "s.yaml").write_text(json.dumps(defaults | settings))
        grouped = [] if "stop" in settings else ["--cases-per-task", "50"]
        return json.loads(twoclocks("sweep", "s.yaml", "--json", *grouped, *flags, status=status).out)

    (tmp_path / "mine.py").write_text(CODE)
    return run


def terms(prompt):
    return tuple(map(int, SUM.findall(prompt)[-1]))


def test_numbers_decide_unless_there_is_a_threshold(sweep, twoclocks, witness):
    witness.answer = lambda model, prompt: {"a": "0.94", "b": "0.14", "c": "7"}[model]
    scorer = {"type": "python", "function": "mine.py:number"}
    summary = sweep(100, "--fail-if-worse", "--min-pass-rate", "0.14", scorer=scorer, status=1)
    (found,) = summary["comparisons"]
    assert (found["verdict"], found["difference"]) == ("worse", pytest.approx(-0.8))
    assert summary["variants"]["a"]["bounds"] == pytest.approx([0.94, 0.94])
    assert [check["status"] for check in summary["gate"]["checks"]] == ["passed", "failed"]
    shown = twoclocks("summary", "s").out
    assert "0.940" in shown and "0 of 100" not in shown

    summary = sweep(100, scorer=scorer | {"threshold": 0.1})
    assert (summary["score_range"], summary["comparisons"][0]["verdict"]) == (None, "no_difference_found")
    assert case_calls(witness) == 200

    summary = sweep(10, "--name", "wide", scorer=scorer, variants={"a": "a", "c": "c"}, status=3)
    assert "outside 0 to 1" in summary["errors"]["scorer_error"]["message"]
    summary = sweep(10, "--name", "wide", scorer=scorer | {"range": [0, 8]}, variants={"a": "a", "c": "c"})
    assert (summary["variants"]["c"]["mean"], summary["comparisons"][0]["verdict"]) == (0.875, "better")

    summary = sweep(100, "--name", "early", scorer=scorer, stop="when_decided")
    assert summary["comparisons"][0]["verdict"] == "worse" and summary["calls"] < 150


def test_a_functions_own_passed_decides_unless_it_declares_a_range(sweep, witness):
    witness.answer = lambda model, prompt: {"a": "0.25", "b": "1", "c": "7"}[model]
    scorer = {"type": "python", "function": "mine.py:distance"}

    def found(summary):
        return [(v["passed"], v["bounds"][0]) for v in summary["variants"].values()]

    variants = {name: name for name in "abc"}
    summary = sweep(16, "--min-pass-rate", "90%", scorer=scorer, variants=variants, status=1)
    assert (found(summary), summary["warnings"]) == ([(16, 1), (0, 0), (0, 0)], [])
    assert [c["verdict"] for c in summary["comparisons"]] == ["worse", "worse"]
    assert summary["variants"]["c"]["mean_score"] == 7
    assert found(sweep(16, scorer=scorer | {"range": [0, 2]})) == [(16, 0.125), (0, 0.5)]
    assert found(sweep(16, scorer=scorer | {"threshold": 0.3})) == [(0, 0), (0, 0)]
    bare = scorer | {"function": "mine.py:only_value"}
    assert found(sweep(16, scorer=bare)) == [(0, 0.25), (16, 1)]
    assert found(sweep(16, scorer=bare | {"threshold": 0.2})) == [(16, 1), (16, 1)]

    summary = sweep(100, "--name", "early", scorer=scorer, stop="when_decided")
    assert summary["comparisons"][0]["verdict"] == "worse" and summary["calls"] < 150


def test_a_ranking_metric_decides(sweep, witness):
    witness.answer = lambda model, prompt: "[0, 1, 2]" if model == "a" else "[1, 2, 0]"
    cases = [{"input": f"q{n}", "documents": ["x", "y", "z"], "expected": "x"} for n in range(20)]
    (found,) = sweep(cases, scorer={"type": "ranking", "metric": "ndcg", "k": 3})["comparisons"]
    assert (found["verdict"], found["difference"]) == ("worse", -0.5)


@pytest.mark.parametrize("settings", [{}, {"stop": "when_decided"}])
def test_copies_of_a_question_are_one_observation(sweep, witness, settings):
    witness.answer = lambda model, prompt: "yes" if (model == "a") == (prompt == "q0") else "no"
    cases = [{"id": f"c{n}", "input": f"q{n % 4}", "expected": "yes"} for n in range(80)]
    summary = sweep(cases, **settings)
    (found,) = summary["comparisons"]
    assert (found["wins"], found["losses"], found["verdict"]) == (3, 1, "no_difference_found")
    assert summary["variants"]["b"]["interval"][0] < 0.4 and summary["calls"] == 160


def test_replies_cut_off_are_in_doubt_and_the_advice_buys_one_variant_again(sweep, witness):
    def thinks(model, prompt):
        a, b = terms(prompt)
        unfinished = [None, "Let me see. First", f"We might try {a + b} and then"][a % 3]
        return answer(unfinished, "length") if model == "b" and a < 30 else answer(str(a + b))

    witness.override = on_cases(thinks)
    settings = {"scorer": "number", "params": {"max_tokens": 256}}
    summary = sweep(100, "--min-pass-rate", "90%", status=1, **settings)
    assert (summary["variants"]["b"]["bounds"], summary["comparisons"][0]["verdict"]) == (
        [0.7, 1],
        "undecided",
    )
    assert "is not sure to meet" in summary["gate"]["checks"][0]["message"]
    assert "`params: {max_tokens: 4096}`" in summary["warnings"][0]
    assert "`--max-tokens b=4096`" in summary["warnings"][0]
    early = sweep(30, "--name", "early", stop="when_decided", **settings)
    assert (early["calls"], early["comparisons"][0]["verdict"]) == (60, "undecided")
    witness.override = None
    summary = sweep(100, variants={"a": "a", "b": {"model": "b", "params": {"max_tokens": 4096}}}, **settings)
    assert (summary["calls"], summary["variants"]["b"]["cut_before_answer"]) == (300, 0)


@pytest.mark.parametrize(
    ("scorer", "cap", "expected", "replies"),
    [
        (
            "number",
            256,
            "42",
            {
                "The answer is 42.\n\nTo check, add": [1, 1],
                "Answer: 41\n\nQuestion: What is 40 +": [0, 0],
                "42\n\nThat is because the": [1, 1],
                "Die Antwort ist 42. Zur Probe": [1, 1],
                "So \\boxed{42} is what": [1, 1],
                "So far we have 42": [0, 1],
                "42 apples were there, and": [0, 1],
                "The answer is 4": [0, 1],
                "The answer is 42": [0, 1],
            },
        ),
        ("number", 5, "42", {"42, since": [1, 1], "41": [0, 0], "First take 42": [0, 1]}),
        ("exact", 1, "positive", {"positive": [1, 1], "negative": [0, 0], "pos": [0, 1], "": [0, 1]}),
        ("choice", 5, "B", {"B. Paris is the": [1, 1], "C) Rome is": [0, 0], "Let me think about": [0, 1]}),
        ("exact", 256, "42", {"Let me think about": [0, 1]}),
    ],
)
def test_a_cut_off_reply_counts_only_if_it_had_answered(sweep, witness, scorer, cap, expected, replies):
    texts = {f"v{number}": text for number, text in enumerate(replies)}
    witness.override = on_cases(lambda model, _: answer(texts[model], "length"))
    cases = [{"input": "What is it?", "expected": expected}]
    summary = sweep(cases, scorer=scorer, params={"max_tokens": cap}, variants={name: name for name in texts})
    assert {texts[name]: variant["bounds"] for name, variant in summary["variants"].items()} == replies


@pytest.mark.parametrize("limit", ["the candidate's quota", "the baseline's cap", "the judge's quota"])
def test_an_early_stop_sweep_stops_when_no_pair_can_form(sweep, witness, start_witness, limit):
    other = start_witness(HoldingWitness(quota_calls=10 if "quota" in limit else 0))
    endpoint = {"url": other.url, "limits": {} if "quota" in limit else {"requests_per_day": 10}}
    settings = {"stop": "when_decided", "variants": {"a": "a", "b": "b"}}
    if "judge" in limit:
        other.answer = lambda model, prompt: "GRADE: PASS"
        settings["scorer"] = {"type": "judge", "model": "j", "endpoint": endpoint}
    else:
        settings["variants"]["a" if "baseline" in limit else "b"] = {"model": "m", "endpoint": endpoint}
    summary = sweep(60, "--concurrency", "2", status=75, **settings)
    assert case_calls(witness) < 30 and "No pair can form" in summary["deferrals"]["unpaired"]["message"]
    other.quota_calls, endpoint["limits"] = 0, {"requests_per_day": "unlimited"}
    assert sweep(60, **settings)["complete"]


def test_calls_and_errors_are_counted_as_what_they_are(sweep, twoclocks, witness, tmp_path):
    too_long = failure(400, "This model's maximum context length is 10 tokens.")
    witness.answer = lambda model, prompt: "GRADE: PASS" if model == "j" else "1"
    witness.override = lambda model, prompt: too_long if model == "a" and "is 0 " in prompt else None
    variants = {"a": "a", "app": {"function": "mine.py:app"}}
    summary = sweep(32, "--csv", "u.csv", status=3, variants=variants, scorer={"type": "judge", "model": "j"})
    assert summary["call_outcomes"] == {"answered": 32, "raised": 31, "rejected": 1}
    shown = twoclocks("summary", "s", status=3).out
    assert "30 in error (function_error), such as: KeyError" in shown
    assert "1 in error (function_error): ZeroDivisionError" in shown
    assert "32 judge calls, 2 preflight calls." in shown
    with (tmp_path / "u.csv").open() as file:
        assert sum(int(row["judge_calls"]) for row in csv.DictReader(file)) == 32
    assert "judge calls" in twoclocks("show", "s").out
    assert "judge's call answered" in twoclocks("show", "s", "c1").out


def test_a_format_that_hides_right_answers_is_named(sweep, witness):
    witness.override = on_cases(lambda model, prompt: answer(f"It is {sum(terms(prompt)) + (model == 'b')}"))
    summary = sweep(6)
    assert [variant["no_answer"] for variant in summary["variants"].values()] == [6, 0]
    assert [warning[:13] for warning in summary["warnings"]] == ["a: the format"]


def test_a_run_with_no_call_says_so_and_details_are_shown(sweep, twoclocks, tmp_path):
    first = sweep(2)
    assert not first["made_no_call"] and "made no call" not in twoclocks("summary", "s").out
    reports = ["--html", "r.html", "--markdown", "r.md", "--junit", "r.xml", "--csv", "r.csv"]
    rescored = sweep(2, *reports, scorer="mine.py:detailed")
    for later in (rescored, sweep(2, scorer="mine.py:detailed"), sweep(2, "--name", "t", "--reuse", "s")):
        assert later["made_no_call"] and later["answered_at"] == first["answered_at"]
    written = {name: (tmp_path / name).read_text() for name in reports[1::2]}
    case = twoclocks("show", "s", "c1").out
    for text in (twoclocks("summary", "s").out, case, written["r.html"], written["r.md"]):
        assert "made no call: these answers are" in text and "--fresh calls again" in text
    assert "made no call" in ElementTree.fromstring(written["r.xml"]).findtext(".//system-out")
    assert all("très sec" in text for text in (case, written["r.html"], written["r.csv"]))
    assert list(read_units("s", tmp_path / "ledger")["detail"]) == [{"tone": "très sec"}] * 4
    assert not sweep(2, "--fresh")["made_no_call"]


def test_a_margin_needs_a_lease(sweep, twoclocks, witness, tmp_path):
    assert "time kept free" in sweep(2, "--fail-if-worse", "--margin", "2", status=2)["error"]
    assert "time kept free" in twoclocks("plan", "s.yaml", "--margin", "2", status=2).err
    with pytest.raises(BadInput, match="time kept free"):
        run_sweep(tmp_path / "s.yaml", margin=2)
    assert not witness.served
