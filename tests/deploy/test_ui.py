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


def test_from_login_to_a_deferral_a_case_and_the_progress(
    plane,
    laptop,
    witness,
    start_worker,
    page,  # noqa: F811
    tmp_path,
):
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
    ended = plane.ended(run["id"])
    assert ended["state_name"] == "Completed"
    assert re.search(
        r"candidate is better than baseline.*\nVariants: baseline \(\S+\), candidate \(",
        ended["state"]["message"],
        re.S,
    )

    deferred = next(t for t in recorded_task_runs(plane.api, run["id"]) if t["state_name"] == "Throttled")
    page.goto(f"{plane.url}/v2/runs/task-run/{deferred['id']}")
    assert f"{plane.url}/view/sweeps/from-the-form?case=" in deferred["state"]["message"]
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

    witness.holds = lambda number: number > 4
    flags = ["--url", witness.url, "--model", "small", "--name", "watched", "--concurrency", 1]
    process = laptop.start("sweep", laptop.cases(8), *flags)
    (run,) = until(lambda: plane.runs("watched"))
    artifacts = f"{plane.url}/v2/runs/flow-run/{run['id']}?tab=Artifacts"
    until(
        lambda: "4 of 8" in repr(plane.api("/artifacts/filter", {"flow_runs": {"id": {"any_": [run["id"]]}}}))
    )
    page.goto(artifacts)
    expect(page.get_by_text("4 of 8 units done")).to_be_visible()
    page.screenshot(path=tmp_path / "progress.png")
    witness.holds = None
    laptop.finish(process, 0)
    page.goto(artifacts)
    expect(page.get_by_text("8 of 8 units done")).to_be_visible()
    expect(page.get_by_text("2 units wrong or in error")).to_be_visible()
    page.screenshot(path=tmp_path / "done.png")

    wrong = next(t for t in recorded_task_runs(plane.api, run["id"]) if t["state_name"] == "Wrong")
    case = wrong["name"].partition(" · ")[0]
    until(lambda: plane.api("/logs/filter", {"logs": {"task_run_id": {"any_": [wrong["id"]]}}}))
    page.goto(f"{plane.url}/v2/runs/task-run/{wrong['id']}")
    link = page.get_by_role(
        "link", name=f"{plane.url}/view/sweeps/watched?case={case}&variant=small&repeat=0"
    )
    expect(link).to_be_visible()
    page.screenshot(path=tmp_path / "wrong.png")
    with page.expect_popup() as opened:
        link.click()
    number = int(case[1:])
    expect(opened.value.get_by_text(f"What is {number} + {number}?").last).to_be_visible()
    (reply,) = laptop.records("watched").query("state == 'terminal' and case_id == @case").output
    expect(opened.value.get_by_text(reply, exact=True).last).to_be_visible()
    opened.value.screenshot(path=tmp_path / "case.png")

    assert not [url for url in page.problems if url.startswith("http") and not url.startswith(plane.url)]
    page.problems.clear()  # The rest are requests to `up`, and remarks of Prefect's own scripts.
