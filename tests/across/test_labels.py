"""`twoclocks label` and `summary --labels`."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import twoclocks as api
from engine import plan_of, sweep
from inprocess import twoclocks
from ledgers import Sweep
from twoclocks.ledger.store import open_store
from twoclocks.results.correction import corrected_mean


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def judged(**plan):
    """Of 200 cases, the person passes those below 160 and 180. The judge fails every fourth of cand's too."""
    log = Sweep(open_store().address, 200, **plan)
    for case in range(200):
        for repeat in range(plan.get("repeats", 1)):
            log.result(case, "base", case < 160, repeat)
            log.result(case, "cand", case < 180 and case % 4 > 0, repeat)
    log.commit()
    return log


def rows_of(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def marked(path="sheet.csv"):
    limit = {"base": 160, "cand": 180}
    return [(r["case_id"], r["variant"], int(r["case_id"][1:]) < limit[r["variant"]]) for r in rows_of(path)]


def checked(marks, *flags, name="sums", status=0):
    """As Excel saves it in much of Europe: sorted, with three columns left."""
    lines = [f"{case};{variant};{str(passed).upper()}" for case, variant, passed in sorted(marks, key=str)]
    Path("marked.csv").write_text("\r\n".join(["case_id;variant;passed", *lines, ";;"]), "utf-8-sig")
    return twoclocks("summary", name, "--labels", "marked.csv", "--json", *flags, status=status).json


def test_a_marked_sample_corrects_the_rates_and_the_difference_in_every_report():
    judged(repeats=2)
    assert twoclocks("label", "sums", "--sample", 120, "--csv", "sheet.csv", "--json").json["rows"] == 240
    assert {row["passed"] for row in rows_of("sheet.csv")} == {""}
    assert not {"score", "outcome", "extracted"} & rows_of("sheet.csv")[0].keys()
    reports = ["--html", "r.html", "--markdown", "r.md", "--junit", "r.xml", "--csv", "r.csv"]
    summary = checked(marks := marked(), *reports)
    base, cand = (variant["corrected"] for variant in summary["variants"].values())
    assert (base["pass_rate"], base["labels"]) == (pytest.approx(0.8), 120)
    assert summary["variants"]["cand"]["interval"][1] < cand["interval"][0] < 0.9 < cand["interval"][1]
    (comparison,) = summary["comparisons"]
    assert comparison["difference"] < 0 < comparison["corrected"]["interval"][0] < 0.1
    missed = {
        case for case, variant, passed in marks if variant == "cand" and passed and int(case[1:]) % 4 == 0
    }
    check = summary["labels"]
    assert {one["case_id"] for one in check["disagreements"]} == missed
    assert (check["agreed"], check["only_label_passed"]) == (240 - len(missed), len(missed))
    said, passes = sum(m[2] for m in marks) / 240, (sum(m[2] for m in marks) - len(missed)) / 240
    chance = said * passes + (1 - said) * (1 - passes)
    assert check["kappa"] == pytest.approx((check["agreement"] - chance) / (1 - chance))
    shown = [Path(name).read_text() for name in ("r.html", "r.md")]
    for text in (*shown, twoclocks("summary", "sums", "--labels", "marked.csv").out):
        assert f"{cand['pass_rate']:.1%}" in text and "Corrected by the labels" in text
    assert 'name="corrected_pass_rate" value="0.8"' in Path("r.xml").read_text()
    assert pd.read_csv("r.csv")["label"].count() == 240
    assert api.read_summary("sums", labels="marked.csv")["variants"]["cand"]["corrected"] == cand


def test_other_labels_give_the_agreement_alone():
    log = judged()

    def alone(marks):
        summary = checked(marks)
        assert not any("corrected" in one for one in (*summary["variants"].values(), *summary["comparisons"]))
        return summary["labels"]["labels"], " ".join(summary["labels"]["notes"])

    api.write_label_sheet("sums", "sheet.csv", sample=50)
    marks = marked()
    assert "not a sample" in alone([(f"c{case}", "base", True) for case in range(50)])[1]
    assert "have no label" in alone([mark for mark in marks if mark[2]])[1]
    assert "have no label" in alone(marks[:-1])[1]
    others = [(f"c{n}", "cand", False) for n in range(200) if f"c{n}" not in {mark[0] for mark in marks}]
    assert (
        checked(marks + others[:9])["variants"]["cand"]["corrected"]
        == (checked(marks)["variants"]["cand"]["corrected"])
    )
    for variant in ("base", "cand"):
        log.result(int(marks[0][0][1:]), variant, True, output="Another answer")
    log.commit()
    api.write_label_sheet("sums", "anew.csv", sample=50)
    labels, notes = alone(marks)
    assert (labels, "2 labels of answers or cases that have changed" in notes) == (98, True)
    assert checked(marked("anew.csv"))["labels"]["random_sample"]


def test_a_sheet_is_known_by_its_top_and_by_the_order_of_its_rows():
    log = judged()

    def is_sample(sheet):
        sheet.to_csv("marked.csv", index=False)
        return api.read_summary("sums", labels="marked.csv")["labels"]["random_sample"]

    api.write_label_sheet("sums", "sheet.csv", sample=200)
    old = pd.read_csv("sheet.csv").assign(passed=1)
    top = old.assign(passed=old["passed"][:60])
    assert not is_sample(top)
    api.write_label_sheet("sums", "smaller.csv", sample=30)
    assert is_sample(top)
    for variant in ("base", "cand"):
        log.result(0, variant, True, output="Another answer")
    log.commit()
    api.write_label_sheet("sums", "anew.csv", sample=200)
    new, three = pd.read_csv("anew.csv").assign(passed=1), ["case_id", "variant", "passed"]
    assert is_sample(new[three]) and not is_sample(old[three])


def test_text_stays_text_and_ids_are_known_again_after_a_spreadsheet(witness):
    ids = ["007", "1e5", "3-4", "mar-1", "TRUE", "=1+1", "'x", "123456789012345678", "12", "é"]
    witness.answer = lambda model, prompt: "=HYPERLINK(1)"
    cases = [{"id": name, "input": f"What is {name}?", "expected": "1/2"} for name in ids]
    sweep(plan_of(witness.url, cases, variants={"3.10": "a"}))
    twoclocks("label", "s", "--csv", "sheet.csv")
    rows = rows_of("sheet.csv")
    assert {row["case_id"] for row in rows} == {f"'{name}" for name in ids[:-2]} | {"12", "é"}
    assert {(r["variant"], r["expected"], r["output"]) for r in rows} == {("'3.10", "'1/2", "'=HYPERLINK(1)")}
    as_written = [(row["case_id"], row["variant"], "no") for row in rows]
    as_numbers = [(name, "3.1", 0) for name in ["7", "100000", *map(str.upper, ids[2:6]), *ids[6:]]]
    for marks in (as_written, as_numbers):
        assert checked(marks, name="s")["variants"]["3.10"]["corrected"]["labels"] == len(ids)


def test_bad_input_is_refused_and_no_label_is_lost():
    judged()
    Sweep(open_store().address, 4, name="open").results("base", "11..").commit()
    for _ in range(2):
        twoclocks("label", "sums", "--sample", 5, "--csv", "sheet.csv")
    twoclocks("label", "sums", "--sample", 5, "--csv", "other.csv", "--seed", 1)
    assert marked() != marked("other.csv")
    assert "No row" in twoclocks("summary", "sums", "--labels", "sheet.csv", status=2).err
    Path("sheet.csv").write_bytes(work := Path("sheet.csv").read_bytes().replace(b',""\r\n', b',"1"\r\n'))
    for words, said in (
        (["label", "sums", "--sample", 5, "--csv", "sheet.csv"], "may hold labels"),
        (["summary", "sums", "--labels", "sheet.csv", "--csv", "sheet.csv"], "not an earlier report"),
        (["summary", "sums", "--labels", "sheet.csv", "--labels-for", "x"], "no scorer 'x'"),
        (["label", "open", "--csv", "new.csv"], "unfinished"),
        (["label", "sums", "--sample", 0, "--csv", "new.csv"], "at least 1"),
    ):
        assert said in twoclocks(*words, status=2).err
    assert Path("sheet.csv").read_bytes() == work
    for marks, said in (
        ([("c1", "base", "maybe")], "line 2: `passed` is 'MAYBE'"),
        ([("c1", "base", 1), ("c1", "base", 0)], "the other way"),
        ([("x", "base", 1)], "No label is of an answer"),
    ):
        assert said in checked(marks, status=2)["error"]


@pytest.mark.parametrize(("labels", "cluster_size"), [(15, 1), (100, 20)])
def test_the_interval_covers_with_few_disagreements_and_with_clusters(labels, cluster_size):
    random, covered = np.random.default_rng(0), 0
    cluster = np.arange(400) // cluster_size
    for _ in range(60):
        truth = random.random(400) < 0.7
        grade = (truth & (random.random(400) > 0.08))[cluster].astype(float)
        label = np.where(random.permutation(400) < labels, truth[cluster], np.nan)
        cases = pd.DataFrame({"cluster": cluster, "grade": grade, "labelled_grade": grade, "label": label})
        low, high = corrected_mean(cases, 0).interval
        covered += low <= 0.7 <= high
    assert covered >= 57
