"""The report as a reader meets it, in Chromium."""

import json

import pytest

import browser
from ledgers import Sweep
from twoclocks.report.files import write_reports
from twoclocks.results.summary import summarize

chromium, page = browser.chromium, browser.page


def show(page, sweep, folder):
    files = sweep.commit()
    write_reports(files, summarize(files), {"html": folder / "report.html"})
    page.goto((folder / "report.html").as_uri())


@pytest.fixture
def resumed(page, tmp_path):
    """Two runs. The first was throttled once, and lost its lease with a call in flight."""
    sweep = Sweep(tmp_path, 40, tags=lambda case: ["odd" if case % 2 else "even"])
    sweep.results("base", "0" * 20 + "1" * 19 + "e").results("cand", "di")
    sweep.claim()
    sweep.defer(1, "cand", "lease_lost", attempt=1)
    sweep.results("cand", "1" * 37 + "0t.")
    sweep.add("end")
    show(page, sweep, tmp_path)
    return page


def listed(page):
    return page.locator(".case > summary > strong").all_inner_texts()


def test_the_verdict_and_its_denominator_come_first(resumed):
    assert "no result yet for 1 of 80 units" in resumed.inner_text("#status")
    assert resumed.inner_text(".verdict h2") == "cand is better than base"
    units = resumed.locator("#units .legend").last
    assert units.inner_text().split("\n") == ["37 passed", "1 wrong", "1 cut off", "1 pending"]
    assert units.bounding_box()["y"] < resumed.viewport_size["height"]
    plot, dot, bounds = (resumed.locator(f"#rates {part}").first for part in ("svg", "circle", "rect"))
    plot, dot, bounds = plot.bounding_box(), dot.bounding_box(), bounds.bounding_box()
    assert (dot["x"] + dot["width"] / 2 - plot["x"]) / plot["width"] == pytest.approx(19 / 39, abs=0.002)
    assert bounds["width"] / plot["width"] == pytest.approx(1 / 40, abs=0.002)


def test_runs_show_calls_throttles_lost_leases_and_spend(resumed):
    assert resumed.locator("#runs .chip").all_inner_texts() == ["lease lost", "ended"]
    calls = resumed.locator("#runs .legend li").all_inner_texts()
    assert calls == ["39 answered", "1 rejected", "1 throttled", "1 with no outcome", "39 answered"]
    assert resumed.locator("#spend tr").last.inner_text() == "All runs\t400 (40)\t390 (41)\t790 (81)"


def test_filters_search_and_pages(resumed):
    resumed.get_by_role("button", name="Next").click()
    assert listed(resumed) == [f"c{case}" for case in range(25, 40)]
    for name, cases in {"Losses": [37, 38], "Errors": [39], "Cut off": [38], "Re-dispatched": [0, 1]}.items():
        resumed.select_option("#show", name)
        assert listed(resumed) == [f"c{case}" for case in cases]
    resumed.select_option("#show", "Wins")
    resumed.select_option("#tag", "odd")
    assert resumed.inner_text("#found").endswith("of 10 cases")
    resumed.get_by_label("Search").fill("13 + 13")
    assert listed(resumed) == ["c13"]
    resumed.select_option("#variant", label="base")
    assert resumed.inner_text("#found") == "No case matches."


def test_a_flip_opens_side_by_side_down_to_each_attempt(resumed):
    resumed.locator(".case > summary").first.press("Enter")
    base, cand = resumed.locator(".side").first, resumed.locator(".side").last
    assert (base.locator("pre").inner_text(), cand.locator("pre").inner_text()) == ("1", "0")
    assert base.bounding_box()["y"] == cand.bounding_box()["y"]
    cand.get_by_text("2 attempts").click()
    assert [line.partition("UTC · ")[2] for line in cand.locator("li").all_inner_texts()] == [
        "run 1 · attempt 1 sent",
        "run 1 · deferred · throttled · slow down",
        "run 2 · attempt 2 sent",
        "run 2 · result · 10 tokens · 0.20 s",
    ]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_markup_stays_text_and_fits_a_narrow_screen(page, tmp_path, scheme):
    text = "<!--<script></script><img src=x.png>{{7*7}}" + "w" * 150
    sweep = Sweep(tmp_path, 2, [text, "b"], tags=lambda case: [text], question=lambda case: text)
    sweep.claim(label=text, command=text)
    sweep.result(0, text, False, output=f"{text}\x00\ud83e", thinking=text, message=text, served_model=text)
    sweep.defer(0, "b", "quota", message=text)
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme=scheme)
    show(page, sweep, tmp_path)
    page.locator(".case > summary").first.click()
    assert page.locator(".side pre").first.inner_text() == f"{text}\\x00\\ud83e"
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 4)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    red = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red < 128) == (scheme == "dark")


def test_scores_details_and_a_judges_calls_are_shown_as_what_they_are(page, tmp_path):
    sweep = Sweep(tmp_path, 2, scorer={"type": "python"})
    for case, variant, score in [(0, "base", 0.9), (0, "cand", 0.2), (1, "base", 0.4)]:
        sweep.result(
            case,
            variant,
            False,
            score=score,
            message=f"the function returned {score}",
            detail='{"tone": "<b>dry</b>"}',
        )
    sweep.result(1, "cand", None, reason="function_error", output=None)
    for call, reason in (("j1", "throttled"), ("j2", None)):
        sweep.add("call", attempt_id=call, purpose="judge", **sweep.unit(0, "base"))
        sweep.add("reply", attempt_id=call, purpose="judge", reason=reason, tokens=7, **sweep.unit(0, "base"))
    show(page, sweep, tmp_path)
    calls = page.locator("#runs .legend li").all_inner_texts()
    assert calls == ["3 answered", "1 raised", "1 answered (judge)", "1 throttled (judge)"]
    assert page.locator("#spend tr").last.inner_text() == "All runs\t20 (2)\t20 (2)\t14 (2)\t54 (6)"
    page.select_option("#show", "Losses")
    assert page.locator(".marks .chip").all_inner_texts() == ["base: 0.9", "cand: 0.2"]
    page.locator(".case > summary").click()
    assert page.locator(".side code").first.inner_text() == '{"tone": "<b>dry</b>"}'


def test_the_policy_lets_no_other_script_run(resumed):
    with resumed.expect_console_message():
        resumed.evaluate(
            "document.body.append(Object.assign(document.createElement('script'), {text: 'ran = 1'}))"
        )
    assert resumed.evaluate("window.ran") is None
    assert "Content Security Policy" in resumed.problems.pop()


def test_ten_thousand_units_draw_one_page_at_a_time(page, tmp_path):
    show(page, Sweep(tmp_path, 5000).results("base", "10" * 2500).results("cand", "1" * 5000), tmp_path)
    assert page.locator("*").count() < 1000
    page.get_by_label("Search").fill("c4999")
    assert listed(page) == ["c4999"]


def test_after_an_early_stop_the_browser_opens_on_the_scored_cases(page, tmp_path):
    sweep = Sweep(tmp_path, 30, stop="when_decided").results("base", "0" * 8).results("cand", "1" * 8)
    for case in range(8, 30):
        sweep.defer(case, "base", "decided")
        sweep.defer(case, "cand", "decided")
    show(page, sweep, tmp_path)
    assert "16 of 60 units scored, 44 not needed" in page.inner_text("#units")
    assert listed(page) == [f"c{case}" for case in range(8)]


def test_a_case_whose_units_are_read_in_several_parts_is_listed_once_and_whole(page, tmp_path, monkeypatch):
    monkeypatch.setattr("twoclocks.report.units._PART_CHARACTERS", 1)
    show(page, Sweep(tmp_path, 3).results("base", "011").results("cand", "110"), tmp_path)
    cases = json.loads(page.text_content("#data"))["cases"]
    outcomes = [[unit["outcome"] for (unit,) in case["variants"]] for case in cases]
    assert outcomes == [["wrong", "passed"], ["passed", "passed"], ["passed", "wrong"]]
