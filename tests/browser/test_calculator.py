"""The calculator page in real Chromium."""

import io
import os
import shutil

import numpy as np
import pyreadstat
import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

import refine_py as rp
from benchmarks.simulations import course, fit, long, ratings

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
WORDS = dict(enumerate(["Not at all", "Some days", "Most days", "<b>Always</b>"]))
ODD = "</script><img src=x onerror=alert(1)>"
ITEMS = [f"item{number:02}" for number in range(1, 21)]
EVENTS = {"low": "sum < 20", ODD: "sum <= 70%", "none": "item01 = 0", "heavy": "weight > 80"}


@pytest.fixture(scope="module")
def table():
    table = rp.simulate_study(300, 20, 5)
    number, rng = table["id"].str[1:].astype(int), np.random.default_rng(0)
    weight = np.round(60 + number % 37 + rng.normal(0, 3, len(table)), 2)
    return table.assign(weight=weight, arm=1 + number % 3, sex=table["sex"].replace("male", ODD))


@pytest.fixture(scope="module")
def model(table, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("study") / "study.sav")
    labels = dict.fromkeys(ITEMS, WORDS) | {"arm": {1: "Usual care", 2: "Drug", 3: "Talk"}}
    pyreadstat.write_sav(
        table, path, variable_value_labels=labels, column_labels={"item01": "Feeling low"}
    )
    study = rp.read_study(
        path, id="id", visit="week", items="item*,weight", covariates="age,sex,arm"
    )
    totals = {"sum": "item*", "mean": rp.Total("item0?", reverse="item02", mean=True)}
    return rp.refine_fit(
        study, learner="compact", ntree=20, seed=1, totals=totals, events=EVENTS, treatment="arm"
    )


@pytest.fixture(scope="module")
def browser():
    program = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    )
    assert program, "install Chromium, or name its program in CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser, tmp_path):
    """On a phone. Any error, dialog or request fails the test."""
    troubles, page = [], browser.new_page(viewport={"width": 360, "height": 700})

    def open_page(model):
        (path := tmp_path / "page.html").write_text(rp.report.calculator(model, title=ODD), "utf-8")
        page.goto(path.as_uri())
        page.on("request", lambda it: troubles.append(it))
        return page

    for event in ("pageerror", "dialog", "console"):
        page.on(event, lambda it: troubles.append(it))
    yield open_page
    page.close()
    assert troubles == []


def enter(page, row, within="#baseline"):
    for question in page.locator(f"{within} .question").all():
        value = row[question.get_attribute("data-name")]
        if question.locator("select").count():
            question.locator("select").select_option(
                **{"label" if isinstance(value, str) else "index": value}
            )
        elif question.locator("[type=radio]").count():
            question.locator("input").nth(value).dispatch_event("click")
        else:
            question.locator("input").fill(str(value))


def figures(page, selector):
    return page.eval_on_selector_all(
        f"{selector} [data-value]", "all => all.map(it => +it.dataset.value)"
    )


def assert_pythons_numbers(page, expected):
    for name in ("sum", "mean"):
        columns = expected[[name, f"{name}_lower", f"{name}_upper"]].to_numpy().ravel()
        np.testing.assert_allclose(
            figures(page, f"[data-output={name}]"), columns, rtol=0, atol=1e-9
        )
    np.testing.assert_allclose(
        figures(page, "#events"), np.ravel(expected[list(EVENTS)]), rtol=0, atol=1e-9
    )


def test_the_page_shows_pythons_numbers_with_later_answers_and_another_arm(opened, model, table):
    page = opened(model)
    for subject in table["id"][table["week"] == 8][:3]:
        rows = table[(table["id"] == subject) & table["week"].isin([0, 8])]
        first, later = rows.to_dict("records")
        page.get_by_text("Clear all").click()
        enter(page, first)
        assert_pythons_numbers(page, model.predict(rows, interval=0.9, bounded=True))
        page.locator("[data-visit='8']").evaluate("it => it.open = true")
        enter(page, later, "[data-visit='8']")
        page.get_by_label("arm", exact=True).select_option(label="Talk")
        assert_pythons_numbers(
            page, model.predict(rows, interval=0.9, update=True, arm="Talk", bounded=True)
        )


def test_every_items_numbers_are_pythons(opened, model, table):
    baseline = model.training.baseline
    found = opened(model).evaluate(
        "rows => rows.map(row => forecast(model, row, []))", baseline.tolist()
    )
    forecasts = model.predict(baseline, interval=0.9, bounded=True)
    for number, (_, rows) in enumerate(forecasts.groupby("week", sort=False)):
        for part, end in (("forecast", ""), ("lower", "_lower"), ("upper", "_upper")):
            expected = rows[[name + end for name in model._fit.outputs(model.fits[number])]]
            np.testing.assert_allclose(
                [it[number][part] for it in found], expected, rtol=0, atol=1e-9
            )


@pytest.mark.parametrize("typed", ["", "400", "forty", "4e1", "1,250"])
def test_a_bad_entry_is_marked_and_takes_the_forecast_away(opened, model, table, typed):
    enter(page := opened(model), table.iloc[0].to_dict())
    assert figures(page, "#results")
    page.get_by_label("age", exact=True).fill(typed)
    assert page.locator(".wrong").get_attribute("data-name") == "age"
    assert figures(page, "#results") == []
    assert "No forecast yet" in page.inner_text("#status")


def test_half_a_later_visit_gives_no_forecast(opened, model, table):
    enter(page := opened(model), table.iloc[0].to_dict())
    page.locator("[data-visit='4'] input").first.dispatch_event("click")
    assert figures(page, "#results") == []


def test_it_is_text_fits_a_phone_and_prints_on_one_page(opened, model, table):
    enter(page := opened(model), table.iloc[0].to_dict())
    assert page.inner_text("h1") == ODD
    assert page.locator("img").count() == 0
    for text in ("Feeling low", "<b>Always</b>", "research tool", "300 people", "not causes"):
        assert text in page.inner_text("body")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for paper in ("A4", "Letter"):
        assert len(PdfReader(io.BytesIO(page.pdf(format=paper))).pages) == 1


def test_by_keyboard_alone_with_reasons(opened):
    table = rp.simulate_study(2000, 2, 1)
    study = rp.read_study(table, id="id", visit="week", items="item*", covariates="age")
    model = rp.refine_fit(study, learner="compact", ntree=20, seed=1, totals={"sum": "item*"})
    page = opened(model)
    for key in ("Tab", "Space", "Tab", "ArrowRight", "ArrowRight", "Tab", "4", "0", "Enter"):
        page.keyboard.press(key)
    assert page.evaluate("document.activeElement.id") == "forecast"
    parts = model.explain([[0, 2, 40]])["4", "sum"]
    np.testing.assert_allclose(sorted(figures(page, "#why")), sorted(parts), rtol=0, atol=1e-9)


def test_the_reasons_are_pythons_with_covariates_and_arms(opened, model, table):
    enter(page := opened(model), table.iloc[0].to_dict())
    average, *parts = model.explain(table[:1])["20", "sum"]
    parts.sort(key=abs, reverse=True)
    expected = [average, *parts[:5], sum(parts[5:])]
    np.testing.assert_allclose(figures(page, "#why")[:7], expected, rtol=0, atol=1e-9)
    shown = figures(page, "[data-output=sum]")[-3]
    assert sum(figures(page, "#why")) == pytest.approx(shown, abs=1e-9)


def test_an_interaction_thirds_and_a_recalibration_are_pythons_too(opened):
    rng = np.random.default_rng(1)
    answers, arm = ratings(course(rng, 200, items=3, lasting=0.9) - 1) * 100 / 3, np.arange(200) % 2
    answers[1, arm == 1] = np.minimum(answers[1, arm == 1], 100 / 3)
    options = {"learner": "compact", "treatment": "arm", "interaction": True}
    model = fit(long(*answers, arm=arm), "arm", events={"half": "sum <= 50%"}, **options)
    model = model.recalibrate(long(*answers[:, :40] * [[[1]], [[0]]], arm=arm[:40]))
    baseline = np.column_stack([answers[0], arm])
    found = opened(model).evaluate(
        "rows => rows.map(row => forecast(model, row, [])[0])", baseline.tolist()
    )
    expected, outputs = model.predict(baseline, interval=0.9, bounded=True), [*model.items, "sum"]
    assert (expected[outputs] == 0).any(axis=None)
    assert expected["half"].isna().any()
    for part, end in (("forecast", ""), ("lower", "_lower"), ("upper", "_upper")):
        own = expected[[name + end for name in outputs]]
        np.testing.assert_allclose([it[part] for it in found], own, rtol=0, atol=1e-9)
    chances = np.array([it["chances"] for it in found], dtype=float)
    np.testing.assert_allclose(chances, expected[["half"]], rtol=0, atol=1e-9)
