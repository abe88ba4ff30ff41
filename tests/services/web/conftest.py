"""A real Chromium. Each test runs at desktop width and, under `make test-long`, at phone width."""

import pytest
from playwright.sync_api import sync_playwright

import debian
from browserkit import WIDTHS, Visit, watched_page
from kit import add_work


@pytest.fixture(scope="module")
def playwright():
    """It has an event loop, which must be gone before another file's tests run theirs."""
    with sync_playwright() as driver:
        yield driver


@pytest.fixture(scope="module")
def browser(playwright, tmp_path_factory):
    program, env = debian.chromium(tmp_path_factory)
    loopback_only = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"]
    return playwright.chromium.launch(executable_path=program, env=env, args=loopback_only)


@pytest.fixture(params=["desktop", pytest.param("phone", marks=pytest.mark.long)])
def width(request):
    return request.param


@pytest.fixture
def new_page(browser, width):
    """Opens a tab. The test fails if a script fails, the policy stops anything, or anything comes from elsewhere."""
    troubles = []
    options = {"color_scheme": "light", "viewport": WIDTHS[width], "ignore_https_errors": True}
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options) as context:
        yield lambda: watched_page(context, troubles)
    assert troubles == []


@pytest.fixture
def visit(project, new_page):
    """A `Visit` of a project that has the skill demo/work."""
    project.write("skillpin.yaml", "durability: normal\n")
    add_work(project)
    with Visit(project, new_page) as visit:
        yield visit
