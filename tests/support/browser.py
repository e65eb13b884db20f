"""Fixtures for the tests of the pages. `--browser` chooses which one runs them."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.waiting import skip_outside_ci

MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=60_000)
# Playwright adds the style "body {}" for a screenshot. Firefox reports by its hash that the page's policy blocks it.
SCREENSHOT_STYLE = "sha256-YjaKGiklmzC6wjXA513HAMmzus8VE61XCOT+SmwNZWA="
BROWSERS = {
    "chromium": (("chromium", "chromium-browser", "google-chrome"), {"args": ["--disable-quic", "--disable-gpu"]}),
    "firefox": (("firefox", "firefox-esr"), {"channel": "moz-firefox"}),  # Mozilla's own build, through WebDriver BiDi
}


@pytest.fixture(scope="module")
def browser(request):
    name = request.config.getoption("--browser")
    commands, options = BROWSERS[name]
    path = next(filter(None, map(shutil.which, commands)), None)
    if not path:
        skip_outside_ci(f"{name} is not on the PATH")
    with sync_playwright() as playwright:
        yield getattr(playwright, name).launch(executable_path=path, **options)


@pytest.fixture
def page(browser):
    """Fails the test on a script error, or on a request for anything but the service."""
    clipboard = ["clipboard-read", "clipboard-write"] if browser.browser_type.name == "chromium" else []
    page, faults = browser.new_page(permissions=clipboard), []

    def only_the_service(route):
        if route.request.url.startswith("http://127.0.0.1:"):
            return route.continue_()
        faults.append(route.request.url)
        return route.abort()

    page.route(lambda url: not url.startswith(("http://127.0.0.1:", "blob:")), only_the_service)
    page.on("pageerror", lambda error: SCREENSHOT_STYLE in error.message or faults.append(error))
    yield page
    page.close()
    assert faults == []
