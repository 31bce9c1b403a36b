import contextlib
import re

from playwright.sync_api import TimeoutError as Timeout
from playwright.sync_api import expect

from browser import chromium, page  # noqa: F401
from commands import recorded_task_runs
from fleet import until


def submit_form(tab):
    """Prefect's form ignores a click while it is still checking its fields."""
    with contextlib.suppress(Timeout), tab.expect_request("**/create_flow_run", timeout=10_000):
        tab.get_by_role("button", name="Submit").click()
    return any(url.endswith("/create_flow_run") for url in tab.problems)  # Even after a slow click.


def test_from_login_to_a_deferral_and_the_summary(plane, start_worker, page, tmp_path):  # noqa: F811
    """The demo needs no key, and its recording throttles the same few calls each time."""
    start_worker(plane)
    page.set_default_timeout(120_000)
    expect.set_options(timeout=120_000)
    page.goto(plane.url)
    page.locator("input[type=password]").fill(plane.secret)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Deployments").first.wait_for()

    page.goto(f"{plane.url}/v2/deployments/deployment/{plane.deployment('sweep')['id']}/run")
    expect(page.get_by_role("textbox", name="name", exact=True)).to_have_value("demo")
    expect(page.get_by_text("Run a copy under this name")).to_be_visible()
    page.get_by_role("textbox", name="new_name").fill("from-the-form")
    page.get_by_role("spinbutton", name="limit").fill("20")
    page.screenshot(path=tmp_path / "form.png")
    until(lambda: submit_form(page))
    (run,) = until(lambda: plane.runs("from-the-form"))
    assert plane.ended(run["id"])["state_name"] == "Completed"

    deferred = next(t for t in recorded_task_runs(plane.api, run["id"]) if t["state_name"] == "Deferred")
    page.goto(f"{plane.url}/v2/runs/task-run/{deferred['id']}")
    case = re.escape(deferred["name"])
    expect(
        page.get_by_text(re.compile(rf"{case}: throttled: .* Not before 20\d\d-.* UTC")).first
    ).to_be_visible()
    page.screenshot(path=tmp_path / "deferred.png", clip={"x": 0, "y": 0, "width": 1200, "height": 460})

    page.goto(f"{plane.url}/v2/artifacts")
    page.get_by_text("summary-from-the-form").first.click()
    page.locator("a[href*='/artifacts/artifact/']").first.click()
    expect(page.get_by_role("cell", name="candidate").first).to_be_visible()
    page.screenshot(path=tmp_path / "summary.png")

    assert not [url for url in page.problems if url.startswith("http") and not url.startswith(plane.url)]
    page.problems.clear()  # The rest are requests to `up`, and remarks of Prefect's own scripts.
