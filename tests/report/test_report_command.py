"""The summary's text, gates and exported files, as `twoclocks summary` gives them."""

import argparse
import csv
import json
import subprocess
import sys
import tracemalloc
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from ledgers import Sweep
from twoclocks.cli.summary import check_report_arguments, report_arguments
from twoclocks.errors import BadInput
from twoclocks.ledger.sweeps import existing_sweep
from twoclocks.report import html, markdown, text, units
from twoclocks.report.files import write_reports
from twoclocks.results.gates import gated
from twoclocks.results.summary import gated_status, summarize
from twoclocks.tables import aligned

AWKWARD = "<b>x</b> | *y* [z](u) `w` ]]> &amp; \x00\x1b[2J\u2028\uffff\ud83e"


def exported(sweep, folder, kind):
    files = sweep.commit()
    write_reports(files, summarize(files), {kind: folder / kind})
    return folder / kind


def csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_an_unfinished_sweep_says_so_first(tmp_path):
    sweep = Sweep(tmp_path, 10).results("base", "0000011110").results("cand", "1111111di.")
    assert text.render(summarize(sweep.commit())).splitlines() == [
        "UNFINISHED: sums has no result yet for 3 of 20 units.",
        "Resume with: twoclocks sweep sums.yaml",
        "",
        "Undecided: cand against base.",
        "  -3.5 to +96.3 points (95% interval; +71.4 seen) over 7 pairs: 5 won, 0 lost.",
        "  p = 0.0625 (exact McNemar).",
        "  Unscored or cut-off units could change the answer: the difference could end at +30.0 to +60.0 points.",
        "",
        "variant   passed    rate     95% interval           bounds     p50     p95  calls  dollars",
        "base     4 of 10   40.0%   16.8% to 68.7%   40.0% to 40.0%  200 ms  200 ms     10  unknown",
        "cand      7 of 7  100.0%  64.6% to 100.0%  70.0% to 100.0%  200 ms  200 ms      7  unknown",
        "",
        "variant  scheduled  scored  deferred  uncommitted  pending",
        "base            10      10         0            0        0",
        "cand            10       7         1            1        1",
        "",
        "Input and output tokens are unknown for base, cand: some calls have no count.",
        "Calls, tokens and dollars are totals over unequal numbers of answers: 10 of base, 7 of cand.",
        "1 deferred (throttled): slow down",
        "1 uncommitted: started, and either still running or lost with a lease.",
        "1 run, 19 calls (17 answered, 1 throttled, 1 with no outcome).",
    ]


def test_names_and_messages_stay_text_in_markdown_and_a_terminal(tmp_path):
    sweep = Sweep(tmp_path, 1, ["a|b", "_<i>c</i>_"], tags=lambda case: [AWKWARD])
    sweep.defer(0, "a|b", "quota", message=AWKWARD)
    summary = summarize(sweep.commit())
    assert "\x1b" not in text.render(summary)
    page = MarkdownIt().enable("table").render(markdown.render(summary))
    assert ">a|b</td>" in page and ">_&lt;i&gt;c&lt;/i&gt;_</td>" in page
    assert "&lt;b&gt;x&lt;/b&gt; | *y* [z](u) `w` ]]&gt; &amp;amp;" in page


@pytest.mark.parametrize(
    ("base", "cand", "gate", "status", "exit_status"),
    [
        ("0" * 10, "1111111000", 0.7, "passed", 0),
        ("0" * 10, "1111110000", 0.7, "failed", 1),
        ("0" * 10, "111111dddd", 0.7, "open", 75),
        ("0" * 10, "0000......", 0.7, "failed", 1),
        ("0" * 10, "111111eeee", 0.7, "failed", 1),
        ("0" * 10, "1111111eee", 0.7, "passed", 3),
        ("0" * 10, "1111111...", 0.7, "passed", 75),
        ("1" * 10, "1111111100", "worse", "passed", 0),
        ("1" * 10, "0000000...", "worse", "failed", 1),
        ("1" * 10, "11dddddddd", "worse", "open", 75),
        ("1" * 10, "11eeeeeeee", "worse", "failed", 1),
        ("1111100000", "0" * 10, "worse", "failed", 1),
        ("0" * 10, "0" * 10, "worse", "failed", 1),
        ("11111.....", "1" * 10, "worse", "open", 75),
        ("1111110000", "1111100000", "worse", "passed", 0),
        ("0" * 10, "1" * 10, "worse", "passed", 0),
        ("0" * 10, "1111111ttt", 0.9, "failed", 1),
    ],
)
def test_gates_are_judged_on_the_bounds(tmp_path, base, cand, gate, status, exit_status):
    summary = summarize(Sweep(tmp_path, 10).results("base", base).results("cand", cand).commit())
    summary = gated(summary, min_pass_rate=None if gate == "worse" else gate, fail_if_worse=gate == "worse")
    assert (summary["gate"]["status"], gated_status(summary)) == (status, exit_status)


@pytest.mark.parametrize(
    ("stop", "candidates", "needed"), [("at_end", 1, 6), ("at_end", 2, 7), ("when_decided", 1, 8)]
)
def test_a_gate_that_could_not_fail_says_how_many_cases_it_needs(tmp_path, stop, candidates, needed):
    names = ["base", "cand", "third"][: candidates + 1]
    messages = []
    for cases in (needed - 1, needed):
        sweep = Sweep(tmp_path / str(cases), cases, names, stop=stop).results("base", "1" * cases)
        for name in names[1:]:
            sweep.results(name, "0" * cases)
        summary = gated(summarize(sweep.commit()), min_pass_rate=None, fail_if_worse=True)
        assert gated_status(summary) == 1
        messages.append(summary["gate"]["checks"][0]["message"])
    assert f"at least {needed} distinct cases" in messages[0] and "is worse than" in messages[1]


@pytest.mark.parametrize(
    ("marks", "why"),
    [
        (["0" * 27 + "1" * 93, "1" * 106 + "0" * 14], None),
        (["0" * 20, "1" * 6 + "0" * 14, "0" * 20], "corrected for the number of candidates."),
        (["0" * 8 + "1" * 8, "1" * 8 + "d" * 8], "allows for the units in doubt."),
    ],
)
def test_an_interval_that_disagrees_with_its_verdict_says_why(tmp_path, marks, why):
    sweep = Sweep(tmp_path, len(marks[0]), "abc"[: len(marks)])
    for name, own in zip("abc", marks, strict=False):
        sweep.results(name, own)
    summary = summarize(sweep.commit())
    first = summary["comparisons"][0]
    reasons = [line for line in text.render(summary).splitlines() if "The interval" in line]
    assert first["verdict"] != "better" and (first["interval"][0] > 0) == bool(why)
    assert [line.endswith(why) for line in reasons] == [True] * bool(why)


@pytest.mark.parametrize(("needed", "exit_status"), [(0.5, 0), (0.95, 1)])
def test_after_an_early_stop_the_gate_uses_the_anytime_interval(tmp_path, needed, exit_status):
    sweep = Sweep(tmp_path, 200, stop="when_decided").results("base", "0" * 12).results("cand", "1" * 12)
    for case in range(12, 200):
        sweep.defer(case, "base", "decided")
        sweep.defer(case, "cand", "decided")
    summary = gated(summarize(sweep.commit()), min_pass_rate=needed, fail_if_worse=True)
    assert gated_status(summary) == exit_status


@pytest.mark.servers
def test_the_command_writes_every_file_and_prints_one_object(tmp_path):
    Sweep(tmp_path / "ledger", 4, ["only"]).results("only", "1110").commit()
    flags = (
        "--ledger ledger --json --min-pass-rate 80% --html r.html --junit r.xml --markdown r.md --csv r.csv"
    )
    command = [sys.executable, "-m", "twoclocks", "summary", "sums", *flags.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, json.loads(done.stdout)["gate"]["status"], done.stderr) == (1, "failed", "")
    for name in ("r.html", "r.xml", "r.md"):
        assert "only is below the minimum pass rate of 80%" in (tmp_path / name).read_text()
    check_report_arguments(parsed("--csv", str(tmp_path / "r.csv")))


def parsed(*flags):
    parser = argparse.ArgumentParser()
    report_arguments(parser)
    return parser.parse_args(flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--min-pass-rate 80", "like 0.8 or 80%"),
        ("--min-pass-rate 0%", "could never fail"),
        ("--min-pass-rate nan", "from 0 to 1"),
        ("--html .", "it is a folder"),
        ("--junit nowhere/r.xml", "no folder nowhere"),
        ("--html r --csv ./r", "its own file"),
        ("--csv cases.csv", "may hold cases"),
        (f"--html {'n' * 300}", "too long"),
        ("--fail-if-worse", "needs a baseline and a candidate"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_flags_are_refused(tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cases.csv").write_text("input,expected\n1+1,2\n")
    with pytest.raises(BadInput, match=message):
        check_report_arguments(parsed(*flags.split()), variants=1)


def test_exports_hold_every_unit_of_the_latest_revision(tmp_path):
    sweep = Sweep(tmp_path, 12, ["old"]).results("old", "1" * 12)
    sweep.plan(11, ["base"])
    sweep.results("base", "10edi.11111")
    rows = csv_rows(exported(sweep, tmp_path, "csv"))
    assert [row["case_id"] for row in rows] == [f"c{case}" for case in range(11)]
    assert [row["outcome"] for row in rows[:6]] == [
        "passed",
        "wrong",
        "error",
        "deferred",
        "uncommitted",
        "pending",
    ]
    assert [rows[1][name] for name in ("input", "expected", "output", "calls")] == ["1 + 1?", "2", "3", "1"]
    root = ElementTree.parse(exported(sweep, tmp_path, "junit")).getroot()
    for suite in (root, *root):
        kinds = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        assert all(int(suite.get(total)) == len(suite.findall(f".//{tag}")) for total, tag in kinds.items())
    assert root[0].find("testcase/error").get("message").startswith("UNFINISHED")
    assert [root[1].get(total) for total in kinds] == ["11", "1", "1", "3"]


def test_a_reply_cut_off_before_its_answer_is_not_called_wrong(tmp_path):
    sweep = Sweep(tmp_path, 3, ["base"]).results("base", "0t")
    sweep.result(2, "base", False, truncated=True, found=True)
    assert [row["outcome"] for row in csv_rows(exported(sweep, tmp_path, "csv"))] == [
        "wrong",
        "cut_off",
        "wrong",
    ]
    (suite,) = ElementTree.parse(exported(sweep, tmp_path, "junit")).getroot()
    assert [test[0].tag for test in suite.iter("testcase")] == ["failure", "error", "failure"]
    assert (suite.get("failures"), suite.get("errors")) == ("2", "1")


def test_a_terminal_table_is_never_wrapped_cut_or_read_as_markup(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    long = "word " * 200 + "end"
    assert aligned([["[bold]a[/] :smile:", "1"], ["日本", "1,000"], [long, ""]]) == [
        "[bold]a[/] :smile:".ljust(len(long)) + "      1",
        "日本".ljust(len(long) - 2) + "  1,000",
        long,
    ]


def test_replies_stay_text_in_csv_and_xml(tmp_path):
    formulas, plain = ["=1+1", " @SUM(A1)", "-1+2", "+A1", "\t=1"], ["-9", 'two\r\n"lines"']
    sweep = Sweep(tmp_path, 8, ["base"])
    for case, output in enumerate([*formulas, *plain, AWKWARD]):
        sweep.result(case, "base", False, output=output, message=output)
    *outputs, awkward = (row["output"] for row in csv_rows(exported(sweep, tmp_path, "csv")))
    assert outputs == [f"'{formula}" for formula in formulas] + plain
    assert awkward.endswith("\\x00\x1b[2J\u2028\uffff\\ud83e")
    failure = ElementTree.parse(exported(sweep, tmp_path, "junit")).findall(".//failure")[-1]
    assert failure.text.endswith(r"<b>x</b> | *y* [z](u) `w` ]]> &amp; \x00\x1b[2J\u2028\uffff\ud83e")


def test_texts_that_differ_only_after_a_nul_or_a_lone_surrogate_stay_apart(tmp_path):
    texts = ["a\0b", "a\0c", "\ud83ed", "\ud83ee"]
    sweep = Sweep(tmp_path, 4, ["base"], tags=lambda case: [texts[case]], question=texts.__getitem__)
    for case, message in enumerate(texts):
        sweep.result(case, "base", None, reason="scorer_error", message=message, served_model=message)
    rows = csv_rows(exported(sweep, tmp_path, "csv"))
    for column in ("input", "tags", "message", "served_model"):
        assert [row[column] for row in rows] == [r"a\x00b", r"a\x00c", r"\ud83ed", r"\ud83ee"]
    assert len(summarize(sweep.files)["variants"]["base"]["served_models"]) == 4
    for kind in ("html", "junit"):
        assert r"a\x00c" in exported(sweep, tmp_path, kind).read_text()


def test_files_show_the_moment_of_the_summary(tmp_path):
    sweep = Sweep(tmp_path, 2, ["base"]).results("base", "1.")
    summary = summarize(sweep.commit())
    write_reports(sweep.results("base", ".1").commit(), summary, {"csv": tmp_path / "r.csv"})
    assert [row["outcome"] for row in csv_rows(tmp_path / "r.csv")] == ["passed", "pending"]


def test_long_replies_are_never_all_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(html, "PAGE_TEXT_CHARACTERS", 1_000_000)
    monkeypatch.setattr(units, "_HELD_CHARACTERS", 2_000_000)
    sweep = Sweep(tmp_path, 1000, ["base"])
    for case in range(1000):
        sweep.result(case, "base", False, output=f"start {'x' * 20_000} end")
    files = sweep.commit(rows_each=128)
    summary, paths = summarize(files), {kind: tmp_path / kind for kind in ("html", "junit", "csv")}
    tracemalloc.start()
    write_reports(files, summary, paths)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6 and paths["csv"].stat().st_size > 20e6
    page = paths["html"].read_text()
    assert (
        len(page) < 1.6e6 and page.count("more characters are in the ledger") == page.count("x end") == 1000
    )


def test_a_lone_surrogate_in_a_part_s_message_is_spelt_out(tmp_path):
    sweep = Sweep(tmp_path, 1, variants=["base"])
    parts = {"parts": {"kind": {"passed": True}}, "part_texts": {"kind": {"message": "half \ud800"}}}
    sweep.result(0, "base", True, **{name: json.dumps(value) for name, value in parts.items()})
    files = sweep.commit()
    write_reports(files, summarize(files), {"csv": tmp_path / "r.csv"})
    assert '"half \\ud800"' in (tmp_path / "r.csv").read_text()


@pytest.mark.parametrize(("typed", "suggested"), [("My Sums", True), ("my_sums", True), ("My Maths", False)])
def test_a_name_that_differs_only_in_case_or_punctuation_is_suggested(tmp_path, typed, suggested):
    store = Sweep(tmp_path, 1, name="My-Sums").commit().store
    with pytest.raises(BadInput) as refused:
        existing_sweep(store, typed)
    assert str(refused.value).endswith(" Did you mean My-Sums?") is suggested
