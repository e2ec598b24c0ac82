"""Makes the manual's pictures: `python -m docs.pictures FOLDER`, with the worked example's data.

It runs the example as the page has it, and needs Playwright and Chromium.
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import matplotlib
from playwright.sync_api import sync_playwright

from tests.examples import run_page

DOCS = Path(__file__).resolve().parent


def photograph() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 820})
        page.goto(Path("calculator.html").resolve().as_uri())
        for number, question in enumerate(page.locator("#baseline fieldset").all()):
            question.locator("input").nth(2 - number % 2).dispatch_event("click")
        page.locator("#baseline [type=text]").fill("45")
        for choice in page.locator("#baseline select").all():
            choice.select_option(index=2)
        page.evaluate("scrollTo(0, 0)")
        page.screenshot(path=DOCS / "calculator.png")
        page = browser.new_page(device_scale_factor=1.5)
        page.goto(Path("trial/report.html").resolve().as_uri())
        page.add_style_tag(content="figure button { display: none }")
        page.locator("svg[aria-label^=low]").screenshot(path=DOCS / "calibration.png")


if __name__ == "__main__":
    data = Path(sys.argv[1]).resolve()
    matplotlib.rcParams["figure.figsize"] = 7, 3.2
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in ("ahi-cesd.csv", "participant-info.csv"):
            shutil.copy(data / name, name)
        run_page("docs/example.md")
        shutil.copy("forecast.png", DOCS)
        photograph()
