import os
import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="session")
def browser():
    program = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    )
    assert program, "install Chromium, or name its program in CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def shown(browser, tmp_path):
    """Opens a page's text on a phone. Any error, dialog or request fails the test."""
    troubles, page = [], browser.new_page(viewport={"width": 390, "height": 700})
    path = tmp_path / "page.html"

    def open_page(html):
        path.write_text(html, "utf-8")
        page.goto(path.as_uri())
        return page

    for event in ("pageerror", "dialog", "console"):
        page.on(event, lambda it: troubles.append(it))
    page.on("request", lambda it: it.url == path.as_uri() or troubles.append(it))
    yield open_page
    page.close()
    assert troubles == []
