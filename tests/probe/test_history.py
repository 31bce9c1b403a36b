"""Missed nights, and the commands that read earlier probes."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from browser import chromium, page  # noqa: F401
from twoclocks.errors import BadInput
from twoclocks.ledger.store import open_store
from twoclocks.probe.conclude import conclude
from twoclocks.probe.host import host_baseline
from twoclocks.probe.nights import missed, next_due, too_late
from twoclocks.probe.pairs import Pairs, ReplayPath, Sample
from twoclocks.probe.records import ScheduleRecord, commit, open_probes
from twoclocks.providers.config import Endpoint

NIGHTLY = "0 3 * * *"
HOSTILE = "<img src=x onerror=alert(1)>"


def at(day, hour=3, minute=0):
    return datetime(2025, 3, day, hour, minute, tzinfo=UTC).timestamp()


def row(state, due, cron=NIGHTLY):
    return {"state": state, "due": due, "cron": cron, "zone": "UTC", "box": "pool"}


def days(rows, now, most=60):
    return [datetime.fromtimestamp(due, UTC).day for due, _ in missed(rows, now, most)]


def test_missed_nights_follow_from_the_schedule():
    rows = [row("schedule", at(1, 12)), row("probe", at(2)), row("missed", at(4)), row("probe", at(5))]
    rows.append(row("probe", None, None))
    assert days(rows, at(7, 3, 30)) == [3, 4, 6]
    assert days(rows, at(7, 4, 30)) == [3, 4, 6, 7]
    assert days(rows, at(7, 4, 30), most=2) == [6, 7]
    mondays = [*rows, row("schedule", at(5, 12), "0 3 * * 1")]
    assert days(mondays, at(20)) == [3, 4, 10, 17]
    assert days(rows[-1:], at(20)) == []


def test_a_run_is_too_late_after_an_hour_or_once_the_next_is_due():
    assert not too_late(at(1), NIGHTLY, "UTC", at(1) - 5)
    assert not too_late(at(1), NIGHTLY, "UTC", at(1, 3, 59))
    assert too_late(at(1), None, "UTC", at(1, 4, 1))
    assert too_late(at(1), "*/10 * * * *", "UTC", at(1, 3, 11))


@pytest.mark.parametrize("cron", ["", "nightly", "0 25 * * *", "* * * * * *", "0 0 30 2 *"])
def test_a_cron_that_never_comes_due_is_refused(cron):
    with pytest.raises(BadInput, match="five fields"):
        next_due(cron, at(1))


@pytest.fixture
def probed():
    """Two probes of one box, one of another, and a schedule that no worker has ever kept."""

    async def fill():
        log, baseline = (
            await open_probes(open_store()),
            host_baseline() | {"cpu_ms": [9, 8], "files_ms": [3, 4]},
        )
        pairs = Pairs(Endpoint(url="http://127.0.0.1:1/v1"), HOSTILE, ReplayPath("local", ""), 1)
        for side, took_ms in (("live", 200), ("replay", 50)):
            pairs.samples.append(Sample(1, side, 200, took_ms, took_ms, 99, "application/json", None, "", {}))
        await conclude(log, "free", baseline | {"open_files": 1024}, pairs)
        await conclude(log, "free", baseline | {"open_files": 256}, pairs)
        await conclude(log, "laptop", baseline | {"open_files": 4096}, None)
        await commit(log, ScheduleRecord(box="pool", settings={}, due=at(1), cron=NIGHTLY, zone="UTC"))

    with ThreadPoolExecutor() as pool:  # Playwright holds this thread's event loop.
        pool.submit(asyncio.run, fill()).result()


def test_any_two_probes_compare(probed, bare_cli):
    assert bare_cli("probe", "--diff", "laptop", "1", "--json").json == {
        "before": 3,
        "after": 1,
        "changed": {"open_files": {"before": 4096, "after": 1024}},
    }
    assert "No probe or box is called '9'" in bare_cli("probe", "--diff", "1", "9", status=2).err


def test_the_history_as_a_table_and_a_page(probed, bare_cli, page):  # noqa: F811
    table = bare_cli("probe", "--history", "--last", "4", "--html", "nights.html").out
    assert table.count("missed") == 4 and "lowered_limit" in table and "open_files 1,024 -> 256" in table
    page.goto((bare_cli.folder / "nights.html").as_uri())
    assert page.locator("h2").all_inner_texts() == ["Box free", "Box laptop", "Box pool"]
    assert HOSTILE in page.inner_text("main") and page.locator("img").count() == 0
    transport, inference = (bar.bounding_box() for bar in page.locator("g").first.locator("rect").all())
    assert inference["height"] == pytest.approx(3 * transport["height"], rel=0.02)
    assert page.locator("#box-3 td", has_text="missed").count() == 4


def test_two_models_on_one_box_are_kept_apart_and_failures_are_in_words(bare_cli, page):  # noqa: F811
    async def fill():
        log = await open_probes(open_store())
        baseline = host_baseline() | {"cpu_ms": [9, 8], "files_ms": [3, 4]}
        for model, cause in [("dead", "Overloaded."), ("dead", "No such model."), *[("well", "")] * 3]:
            pairs = Pairs(Endpoint(url="http://127.0.0.1:1/v1"), model, ReplayPath("local", ""), 1)
            error = "server_error" if cause else None
            pairs.samples.append(Sample(1, "live", 503 if cause else 200, 90, 90, 9, "", error, cause, {}))
            pairs.samples.append(Sample(1, "replay", 200, 50, 50, 9, "", None, "", {}))
            await conclude(log, "free", baseline, pairs)

    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, fill()).result()
    dead, well = bare_cli("probe", "--history", "--last", "2", "--html", "p.html").out.split("\n\n")
    assert dead.startswith("free: dead") and dead.index("No such model.") < dead.index("Overloaded.")
    assert well.startswith("free: well") and "failed" not in well

    series = bare_cli("probe", "--history", "--html", "p.html", "--json").json["series"]
    assert [(s["model"], s["outcome"], [e["probe"] for e in s["entries"]]) for s in series] == [
        ("dead", "failed", [2, 1]),
        ("well", "completed", [5, 4, 3]),
    ]
    page.goto((bare_cli.folder / "p.html").as_uri())
    dead, well = page.locator("article").all()
    assert dead.inner_text().startswith("Live errors: dead") and "Overloaded." in dead.inner_text()
    assert well.inner_text().startswith("Healthy: well") and well.locator("rect.failed").count() == 0


@pytest.mark.parametrize("name", ["cases.jsonl", "cases.txt", "prompt.md", "index.html", ".env"])
def test_the_page_replaces_no_file_of_the_users(bare_cli, name):
    (own := bare_cli.folder / name).write_text("## Mine\n")
    assert "not an earlier report" in bare_cli("probe", "--history", "--html", name, status=2).err
    assert own.read_text() == "## Mine\n"
