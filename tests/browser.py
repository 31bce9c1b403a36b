"""A Chromium page. Import `chromium` and `page` into a test module to use them."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

_NO_NETWORK = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def chromium():
    """Playwright holds this thread's event loop while it runs, so it ends with the module."""
    with sync_playwright() as playwright:
        installed = (shutil.which(name) for name in ("chromium", "chromium-browser", "google-chrome"))
        path = next(filter(None, installed), playwright.chromium.executable_path)
        if not Path(path).exists():
            missing = pytest.fail if os.environ.get("CI") else pytest.skip
            missing("Chromium is not installed: put it on PATH, or run `playwright install chromium`")
        browser = playwright.chromium.launch(executable_path=path, args=_NO_NETWORK)
        yield browser
        browser.close()


@pytest.fixture
def page(chromium):
    """`page.problems` gathers script errors, policy violations and requests for anything but a file.

    The test fails if any are left in it. Set `page.server` to an address that may be asked too.
    """
    page = chromium.new_page(viewport={"width": 1200, "height": 900})
    page.problems = problems = []
    page.server = "file:"
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on(
        "request",
        lambda request: request.url.startswith(("file:", page.server)) or problems.append(request.url),
    )
    yield page
    page.close()
    assert problems == []
