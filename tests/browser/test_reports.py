"""The reports in real browsers: on paper, on a phone, and for a screen reader."""

import io
import re
import unicodedata
from xml.etree import ElementTree

import pytest
from pypdf import PdfReader

import refine_py as rp
from tests.browser.checks import accessibility_faults, broken_words, in_firefox
from tests.inside import forgetful

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
LONG = "How often in the last two weeks were you bothered by {} on most of the days"
LAST_COLUMNS = """[...document.querySelectorAll("table")].flatMap((table) =>
  [...table.querySelectorAll("tr:not(.group)")].map((row) => [...row.cells].slice(-2).map((it) => it.textContent).join("")))"""  # noqa: E501
# In millimetres.
MARGIN = 14


@pytest.fixture(scope="module")
def pages():
    table = rp.simulate_study(240, 4, 3)
    number = table["id"].str[1:].astype(int)
    table = table.assign(item04=table["item04"] * 12345.6, clinic=number % 7, arm=number % 9)
    table["item02"] = table["item02"].mask(table.index % 31 == 0)
    table = table.rename(columns={"item01": LONG.format("sleep"), "item03": LONG.format("worry")})
    reading = {"id": "id", "visit": "week", "items": "How*,item*", "covariates": "age,sex,arm"}
    study = rp.read_study(table, site="clinic", **reading)
    totals = {f"total {it}": "How*,item02" for it in range(4)}
    model = rp.refine_fit(
        study, ntree=20, seed=1, treatment="arm", totals=totals, events={"low": "total 0 < 4"}
    )
    evaluation = rp.evaluate(
        study, "refine,ridge", resamples=3, ntree=10, seed=1, n_jobs=1, totals=totals
    )
    return {
        "fit": rp.report.model_report(model),
        "validation": rp.report.external_report(
            forgetful(model).validate(table, by="sex", resamples=20)
        ),
        "evaluation": rp.report.evaluation_report(evaluation),
    }


@pytest.fixture(params=["fit", "validation", "evaluation"])
def html(pages, request):
    return pages[request.param]


def squeezed(text):
    return "".join(unicodedata.normalize("NFKC", text).split())


def assert_printed_whole(pdf, ends_of_rows):
    text = squeezed("".join(it.extract_text() for it in PdfReader(io.BytesIO(pdf)).pages))
    assert len(ends_of_rows) > 10
    assert [it for it in ends_of_rows if squeezed(it) not in text] == []


@pytest.mark.parametrize(("paper", "width"), [("A4", 210), ("Letter", 215.9)])
def test_every_tables_last_column_is_printed_and_folded_sections_print_open(
    shown, html, paper, width
):
    page = shown(html)
    folded = page.locator("details:not([open])").count()
    assert_printed_whole(page.pdf(format=paper), page.evaluate(LAST_COLUMNS))
    assert page.locator("details:not([open])").count() == folded > 0
    # Chromium would shrink a page that is too wide, which others do not.
    page.emulate_media(media="print")
    page.set_viewport_size(
        {"width": (room := int((width - 2 * MARGIN) * 96 / 25.4)), "height": 700}
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= room


def test_firefox_prints_them_whole_too(html, tmp_path):
    ends, pdf = in_firefox(html, f"{LAST_COLUMNS}.join('\\0')", tmp_path)
    assert_printed_whole(pdf, ends.split("\0"))


def test_on_a_phone_results_are_in_view_labels_stay_put_and_charts_are_readable(shown, html):
    page = shown(html)
    page.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    edges = page.eval_on_selector_all(
        "td:first-of-type", "all => all.map(it => it.getBoundingClientRect().right)"
    )
    assert max(edges) <= 390
    page.evaluate("document.querySelectorAll('.scroll').forEach(it => it.scrollLeft = 999)")
    assert (
        page.evaluate(
            "Math.max(...[...document.querySelectorAll('.scroll')].map(it => it.scrollLeft))"
        )
        > 0
    )
    edges = page.eval_on_selector_all(
        "th[scope=row]", "all => all.map(it => it.getBoundingClientRect().left)"
    )
    assert min(edges) >= 0
    assert broken_words(page) == []
    sizes = "all => all.map(it => parseFloat(getComputedStyle(it).fontSize) * Math.hypot(it.getScreenCTM().a, it.getScreenCTM().b))"  # noqa: E501
    assert min(page.eval_on_selector_all("svg text", sizes)) >= 10


def test_nothing_bars_a_screen_reader(shown, html):
    page = shown(html)
    page.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
    assert accessibility_faults(page) == []


def test_a_chart_has_its_error_bars_and_is_saved_whole_as_svg_or_pdf(shown, html):
    assert not re.search(r'\dh0["M]', html)
    page = shown(html)
    figure = page.locator("figure").first
    with page.expect_download() as saved:
        figure.get_by_text("Save as SVG").click()
    root = ElementTree.parse(saved.value.path()).getroot()
    assert root.tag == "{http://www.w3.org/2000/svg}svg"
    assert "L" in root.find(".//*[@class='bars']").get("d")
    page.evaluate("() => { window.print = () => {} }")
    figure.get_by_text("save as PDF").click()
    (sheet,) = PdfReader(io.BytesIO(page.pdf(prefer_css_page_size=True))).pages
    assert float(sheet.mediabox.width) == pytest.approx(0.75 * float(root.get("width")), abs=3)
    assert squeezed(sheet.extract_text()) == squeezed("".join(root.itertext()))
    assert page.locator("#alone").count() == 0
