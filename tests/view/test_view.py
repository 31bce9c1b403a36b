"""`twoclocks view` as a real process, and the case browser that it shares with the one-file report, in Chromium."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import urlencode

import httpx
import pytest
from playwright.sync_api import expect

import browser
import engine
from commands import Commands
from fleet import until
from holding import HoldingWitness
from inprocess import twoclocks
from ledgers import Sweep
from twoclocks.ledger.store import open_store
from twoclocks.replay import serving
from twoclocks.view.app import with_view
from witness import arithmetic, arithmetic_cases

pytestmark = pytest.mark.servers
chromium, page = browser.chromium, browser.page
expect.set_options(timeout=60_000)

ODD_ID = "a/b ?&#=+%41 é <img src=x>"
LONG = "organisation/a-model-whose-name-goes-on-and-on-for-a-long-time-instruct-"
REASON = "First, <b>the sum</b>.\n\n" + "It is worked out with care. " * 46 + "\nSo it stands.\nGRADE: PASS"
APP = """
import json, os, sys, urllib.request
body = {"model": "m", "messages": [{"role": "user", "content": "x" * 5000 + json.load(sys.stdin)["input"]}]}
key = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
reply = urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), key))
print(json.load(reply)["choices"][0]["message"]["content"])
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A running `twoclocks view`, whose ledger has these sweeps: prompts, before, after, sums, stopped and tries."""
    folder = tmp_path_factory.mktemp("view")
    ledger, witness = folder / "ledger", HoldingWitness().start()
    witness.answer = lambda model, prompt: REASON if model == "judge" else arithmetic(model, prompt)
    witness.override = lambda model, prompt: (
        engine.failure(400, "Content Exists Risk") if "taboo" in prompt else None
    )
    with Commands(folder) as commands, ThreadPoolExecutor(1) as thread, pytest.MonkeyPatch.context() as patch:
        server = commands.start("view", "--port", 0, "--ledger", ledger)
        patch.chdir(folder)
        patch.setenv("TWOCLOCKS_HOME", str(folder / "home"))

        def start(cases, **settings):
            """Playwright holds this thread's event loop."""
            return thread.submit(
                lambda: engine.sweep(engine.plan_of(witness.url, cases, **settings), open_store(ledger))
            )

        cases = [{"id": ODD_ID, "input": "What is 1 + 2?", "expected": "3"}]
        variants = {
            "baseline": {"model": "small", "system": "Be terse."},
            "candidate": {"model": "large", "system": "Be careful.", "prompt": "Q: {{ input }}"},
            "app": {"command": [sys.executable, "-S", "-c", APP], "version": "1", "model": "m"},
        }
        scorers = {"right": "number", "sound": {"type": "judge", "model": "judge", "rubric": "It is sound."}}
        start(cases, name="prompts", variants=variants, scorers=scorers).result()
        cases = [*arithmetic_cases(4), {"id": "refused", "input": "A taboo?", "expected": "no"}]
        for name in ("before", "after"):
            start(cases, name=name, system=f"The prompt {name}.").result()
        write_sweeps(ledger)
        url = server.stdout.readline().split()[0]
        yield SimpleNamespace(url=url, ledger=ledger, folder=folder, witness=witness, start=start)
        witness.holds = None
        server.terminate()
        commands.finish(server, 0)
    witness.stop()


def write_sweeps(ledger):
    sums = Sweep(ledger, 60, tags=lambda case: ["odd" if case % 2 else "even"])
    sums.results("base", "10" * 29).results("cand", "1" * 58)
    sums.result(58, "base", False, output="a red apple")
    sums.result(58, "cand", False, output="a green pear")
    sums.result(59, "base", False, output="an Apple that is red")
    sums.commit()
    stopped = Sweep(ledger, 30, name="stopped", stop="when_decided")
    stopped.results("base", "0" * 8).results("cand", "1" * 8)
    for case in range(8, 30):
        stopped.defer(case, "base", "decided")
        stopped.defer(case, "cand", "decided")
    stopped.commit()
    tries = Sweep(ledger, 2, [f"{LONG}v1", f"{LONG}v2"], name="tries", repeats=3)
    for repeat in (0, 1):
        tries.result(0, f"{LONG}v1", True, repeat)
    tries.defer(0, f"{LONG}v1", "throttled", 2)
    tries.result(0, f"{LONG}v2", False)
    tries.rows = [row | {"case_id": LONG + row["case_id"]} if "case_id" in row else row for row in tries.rows]
    tries.commit()


@pytest.fixture(params=["file", "view"])
def open_report(request, site, page):
    """Opens a sweep's report, as `summary --html` writes it or as `view` serves it."""
    page.server = site.url

    def go(name, **query):
        url, file = f"{site.url}/sweeps/{name}", site.folder / f"{name}.html"
        if request.param == "file":
            url = file.as_uri()
            if not file.exists():
                twoclocks("summary", name, "--ledger", site.ledger, "--html", file, status=None)
        page.goto(f"{url}?{urlencode(query)}")
        page.locator(".case").first.wait_for()

    return go


def expect_listed(page, cases):
    expect(page.locator(".case > summary > strong")).to_have_text([f"c{case}" for case in cases])


def test_a_page_opened_before_its_sweep_follows_it_to_the_end(site, page):
    page.server, allowed = site.url, site.witness.cases + 2
    page.clock.install()
    assert page.goto(f"{site.url}/sweeps/live?case=c1").status == 404

    def shows(selector, text):
        """Hurries the page's timer, so that it asks again at once."""

        def is_shown():
            page.clock.fast_forward(2000)
            return page.locator(selector, has_text=text).count()

        until(is_shown)

    site.witness.holds = lambda number: number > allowed
    running = site.start(6, name="live")
    shows("#status", "no result yet for 4 of 6 units")
    assert page.locator("progress").get_attribute("value") == "2"
    assert "Run 1 has not ended" in page.inner_text("#status")
    page.evaluate("window.notReloaded = true")
    site.witness.holds = None
    running.result()
    shows("#units", "live is complete: 6 of 6 units scored")
    expect(page.locator(".case[open] .unit .chip")).to_have_text("passed")
    expect(page.locator("#show option", has_text="No result")).to_have_text("No result (0)")
    assert page.evaluate("window.notReloaded")
    page.problems[:] = [problem for problem in page.problems if "404" not in problem]


def test_a_cases_link_opens_in_a_new_window_on_what_each_variant_was_sent(open_report, page, chromium):
    open_report("prompts")
    assert "baseline is small · candidate is large" in page.inner_text("#subjects")
    setup = " ".join(page.inner_text("#setup").split())
    for said in (
        "differ in model, system, prompt",
        "prompt Q: {{ input }}",
        "max_tokens 16",
        "rubric It is sound.",
    ):
        assert said in setup
    page.locator(".case > summary").click()
    link = page.get_by_role("link", name="Link to this case").evaluate("link => link.href")
    with chromium.new_page() as window:
        window.goto(link)
        baseline, candidate, _ = (window.locator(".side").nth(at) for at in range(3))
        expect(baseline.locator("pre")).to_have_text(["Be terse.", "What is 1 + 2?", "3"])
        expect(candidate.locator("pre")).to_have_text(["Be careful.", "Q: What is 1 + 2?", "3"])
        assert "The judge's reason" in candidate.inner_text()
        assert candidate.locator(".reason").inner_text() == REASON and len(REASON) > 1300
        assert window.locator("img, #list b").count() == 0
        window.goto(f"{link}&variant=app&repeat=0")
        expect(window.locator(".linked > small").first).to_be_in_viewport()
        sent = window.locator(".linked .call pre").first.inner_text()
        assert sent.endswith("What is 1 + 2?") and ("x" * 5000 in sent) == link.startswith("http")


def test_the_address_holds_the_view(open_report, page):
    open_report("sums")
    page.select_option("#show", "Wins")
    expect_listed(page, range(1, 50, 2))
    page.get_by_role("button", name="Next").click()
    expect_listed(page, [51, 53, 55, 57])
    page.locator(".case > summary").last.click()
    page.locator(".detail").wait_for()
    page.reload()
    expect(page.locator(".case[open] > summary > strong")).to_have_text("c57")
    expect(page.locator("#show")).to_have_value("Wins")
    page.go_back()
    expect(page.locator(".case[open]")).to_have_count(0)
    page.go_back()
    expect_listed(page, range(1, 50, 2))
    page.go_back()
    expect_listed(page, range(25))
    expect(page.locator("#show")).to_have_value("All cases")
    open_report("sums", case="gone", page=99, show="Nothing", variant="nobody")
    expect(page.locator("#found")).to_have_text("The case gone is not among these. 51–60 of 60 cases")  # noqa: RUF001


def test_a_search_finds_what_was_asked(open_report, page):
    open_report("sums", q="red apple")
    expect_listed(page, [58, 59])
    for search, cases in {'"red apple"': [58], "input": [], "apple odd": [59], "pear": [58]}.items():
        page.get_by_label("Search").fill(search)
        expect_listed(page, cases)
    page.select_option("#variant", "base")
    expect_listed(page, [])
    open_report("stopped")
    expect_listed(page, range(8))
    page.get_by_label("Search").fill("c29")
    expect_listed(page, [29])
    assert page.locator(".verdict p").first.inner_text().split(" points")[0].count(" to ") == 1


def test_on_a_phone_long_names_are_whole_and_missing_results_are_not_failures(site, page):
    page.server = site.url
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{site.url}/sweeps/tries")
    expect(page.locator(".marks .chip").first).to_have_text(f"{LONG}v1: 2 of 2 passed, 1 with no result")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator(".case > summary > strong").evaluate_all(
        "ids => ids.map(id => id.scrollWidth <= id.clientWidth)"
    ) == [True, True]
    number = page.locator("#rates tbody td").first.bounding_box()
    assert number["x"] + number["width"] < 360
    plot, bounds = (page.locator(f".verdict {part}").bounding_box() for part in ("svg", "rect.bounds"))
    # The candidate has 0 to 5 of 6, and the baseline 2 to 6, on an axis from -1 to 1.
    assert bounds["width"] / plot["width"] == pytest.approx((3 / 6 + 1) / 2, abs=0.01)


def test_the_list_leads_to_a_comparison_a_trend_spend_and_probes(site, page):
    page.server = site.url
    (site.ledger / "sweeps/broken").mkdir()
    (site.ledger / "sweeps/broken/0000000001.parquet").write_text("not Parquet")
    before = sorted(site.ledger.rglob("*"))
    page.goto(site.url)
    assert "a 3/4" in page.locator(".sweep", has_text="before").inner_text()
    assert "is damaged" in page.locator(".sweep", has_text="unreadable").inner_text()
    page.get_by_label("Baseline").select_option("before")
    page.get_by_label("Candidate").select_option("after")
    page.get_by_role("button", name="Compare").click()
    page.locator(".case > summary", has_text="refused").click()
    page.get_by_role("link", name="Link to this case").click()
    expect(page.locator(".call pre")).to_have_text(
        ["The prompt before.", "A taboo?", "The prompt after.", "A taboo?"]
    )
    for path, said in {
        "/trend?pattern=before+after": "after: The variant a differs in system",
        "/spend": site.witness.url,
        "/probes": "No probe has run yet",
    }.items():
        page.goto(site.url + path)
        assert said in page.inner_text("main")
    assert sorted(site.ledger.rglob("*")) == before


def test_show_gives_the_messages_of_a_unit_with_an_answer_and_of_one_without(site):
    shown = twoclocks("show", "prompts", ODD_ID, "--ledger", site.ledger).out
    assert (
        "system: Be terse.\n      user: What is" in shown
        and "system: Be careful.\n      user: Q: What is" in shown
    )
    assert "system: The prompt after." in twoclocks("show", "after", "refused", "--ledger", site.ledger).out


def test_alone_it_answers_only_reads_from_its_own_pages(site):
    with httpx.Client(base_url=site.url, trust_env=False, timeout=60) as client:
        for status, path, headers in [
            (200, "/", {"host": "localhost:9000"}),
            (200, "/", {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}),
            (403, "/", {"host": "localhost.example.com"}),
            (403, "/sweeps/sums/cases", {"origin": "http://127.0.0.1:1"}),
            (403, "/sweeps/sums/cases", {"sec-fetch-site": "same-site", "sec-fetch-dest": "script"}),
            (404, "/sweeps/..%2Fspend/x", {}),
            (400, "/sweeps/%3Cb%3E", {}),
            (400, "/compare?baseline=sums", {}),
            (400, "/sweeps/sums/case?case=%3Cb%3E", {}),
            (200, "/sweeps/sums/cases?page=-1&word=(&tag=%00", {}),
        ]:
            reply = client.get(path, headers=headers)
            assert (reply.status_code, "<b>" in reply.text) == (status, False), path
        assert {
            client.request(method, "/sweeps/sums").status_code for method in ("POST", "PUT", "DELETE")
        } == {405}


def test_a_sweep_made_again_under_its_name_is_read_again(site):
    def reply():
        found = httpx.get(f"{site.url}/sweeps/again/case?case=c0", trust_env=False, timeout=60).json()
        return found["item"]["variants"][0][0]["outcome"]

    for passed, outcome in ((True, "passed"), (False, "wrong")):
        sweep = Sweep(site.ledger, 1, ["base"], name="again")
        sweep.result(0, "base", passed, output="same")
        sweep.commit()
        until(lambda: reply() == outcome, 30)  # noqa: B023
        shutil.rmtree(site.ledger / "sweeps/again")


def test_under_up_a_link_leads_through_the_login_to_its_case(site, page):
    app = with_view(None, open_store(site.ledger), "twoclocks:right")
    with serving(SimpleNamespace(app=lambda: app)) as url:
        page.server = url = url.removesuffix("/v1")
        for path in ("", "/", "/sweeps/sums", "/sweeps/sums/cases", "/sweeps/sums/case?case=c1", "/spend"):
            reply = httpx.get(f"{url}/view{path}", auth=("twoclocks", "wrong"), trust_env=False)
            assert (reply.status_code, "sums" in reply.text) == (401, False)
        page.goto(f"{url}/view/sweeps/sums?case=c58")
        for password, shown in (("twoclocks:wrong", "#refused"), ("twoclocks:right", ".detail")):
            page.get_by_label("Password").fill(password)
            page.get_by_role("button", name="Log in").click()
            page.locator(shown).wait_for()
        assert "a green pear" in page.inner_text(".detail")
        page.get_by_role("link", name="Sweeps").click()
        page.get_by_role("link", name="stopped").click()
        expect_listed(page, range(8))
        page.goto("about:blank")
    page.problems[:] = [
        problem for problem in page.problems if "401" not in problem and problem != "about:blank"
    ]
