"""A real browser, for the tests of pages."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.programs import program

QUIET = "gpu", "quic", "background-networking", "component-update", "sync"

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[f"--disable-{part}" for part in QUIET])


@pytest.fixture
def page(browser):
    """A page that must run without a fault, and without breaking its security policy."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda line: "net::ERR" in line.text or faults.append(line.text))
    yield page
    page.close()
    assert faults == []
