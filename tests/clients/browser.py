"""Debian's chromium, for the tests of the web pages."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from harness import Cluster
from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

# If this were ever taken as markup, it would leave an element for `watched` to find.
MARKUP = '<img class=injected src=x onerror="alert(1)">&amp;'
PATIENCE_MS = 120_000
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium() -> Iterator[Browser]:
    program = shutil.which("chromium")
    assert program, "the pages are tested in chromium; install it"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@contextmanager
def watched(browser: Browser, name: str) -> Iterator[Page]:
    """A page that must throw nothing, break no policy, fetch nothing foreign and inject nothing."""
    faults: list[str] = []

    def note(is_fault: bool, text: str) -> None:
        if is_fault:
            faults.append(text)

    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: note(True, str(error)))
        page.on("console", lambda it: note("Security Policy" in it.text, it.text))
        page.on("request", lambda it: note("://127.0.0.1:" not in it.url, it.url))
        page.on("requestfailed", lambda it: print(it.url, it.failure))
        yield page
        if directory := os.environ.get("PAGES_SCREENSHOTS"):
            page.screenshot(path=Path(directory, f"{name}.png"), full_page=True)
        assert_nothing_injected(page)
        assert faults == []


def assert_nothing_injected(page: Page) -> None:
    assert page.locator(".injected").count() == 0


def visit(page: Page, cluster: Cluster, route: str) -> None:
    page.goto(f"{cluster.url}/ui/#{quote(route)}")


def sign_in(page: Page, cluster: Cluster, route: str = "/") -> None:
    """Opens `route`, and gives the token that it asks for."""
    visit(page, cluster, route)
    page.get_by_label("Token").fill(cluster.token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def card(page: Page, title: str) -> Locator:
    return page.get_by_role("region", name=title, exact=True)


def rows(page: Page, title: str) -> Locator:
    return card(page, title).locator("tbody tr")


def press(page: Page, target: Locator) -> None:
    """Reaches `target` with the Tab key alone, and presses Enter on it."""
    expect(target).to_be_visible()
    for _ in range(100):
        if target.evaluate("element => element === document.activeElement"):
            return page.keyboard.press("Enter")
        page.keyboard.press("Tab")
    raise AssertionError(f"the keyboard does not reach {target}")
