"""The calculator page in real Chromium."""

import io
import re
import unicodedata

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pypdf import PdfReader

import refine_py as rp
from benchmarks.simulations import course, fit, long, ratings, with_blanks
from tests.browser.checks import accessibility_faults, broken_words, in_firefox, printed_sizes
from tests.messages import mentions

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
WORDS = dict(enumerate(["Not at all", "Some days", "Most days", "<b>Always</b>"]))
ODD = "</script><img src=x onerror=alert(1)>"
ITEMS = [f"item{number:02}" for number in range(1, 21)]
WIDE = {"walk": "walk_v0", "lung": "lung_v0"}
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
    columns = {"items": "item*,weight", "covariates": "age,sex,arm"}
    study = rp.read_study(path, id="id", visit="week", **columns, incomplete="drop")
    totals = {"sum": "item*", "mean": rp.Total("item0?", reverse="item02", mean=True)}
    return rp.refine_fit(
        study, learner="compact", ntree=20, seed=1, totals=totals, events=EVENTS, treatment="arm"
    )


@pytest.fixture
def opened(shown):
    return lambda model: shown(rp.report.calculator(model, title=ODD))


def enter(page, row, within="#baseline"):
    for question in page.locator(f"{within} .question").all():
        value = row[question.get_attribute("data-name")]
        if pd.isna(value):
            continue
        if question.locator("select").count():
            question.locator("select").select_option(
                **{"label": value} if isinstance(value, str) else {"index": int(value)}
            )
        elif question.locator("[type=radio]").count():
            question.locator("input").nth(int(value)).dispatch_event("click")
        else:
            question.locator("input").fill(f"{value:g}")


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
        figures(page, "#events"), np.ravel(expected[list(EVENTS)].T), rtol=0, atol=1e-9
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


def test_an_item_that_is_ruled_out_counts_as_in_python(opened):
    rng = np.random.default_rng(0)
    table = long(*ratings(course(rng, 300, 4, visits=3)), sex=rng.choice(["f", "m"], 300))
    table.loc[table["q0"] == 0, "q1"] = table.loc[table["sex"] == "f", "q3"] = np.nan
    layout = {"id": "id", "visit": "visit", "items": "q*", "covariates": "sex"}
    study = rp.read_study(table, **layout, skipped="q1=0,q3=0")
    model = rp.refine_fit(study, learner="compact", ntree=20, seed=1, totals={"sum": "q*"})
    patient = pd.DataFrame({"id": 1, "visit": [0, 1], "q0": 0, "q2": [3, 2], "sex": "f"})
    patient = patient.assign(q1=np.nan, q3=np.nan)
    page, (first, later) = opened(model), patient.to_dict("records")
    enter(page, first)
    page.locator("[data-visit='1']").evaluate("it => it.open = true")
    enter(page, later, "[data-visit='1']")
    expected = model.predict(patient.fillna(0), interval=0.9, update=True).filter(like="sum")
    np.testing.assert_allclose(figures(page, "[data-output=sum]"), np.ravel(expected), atol=1e-9)
    assert mentions(page.inner_text("#baseline [data-name=q1]"), "not asked", "counts as 0")
    assert "Left blank" not in page.inner_text("#results")


def test_every_items_numbers_are_pythons(opened, model, table):
    baseline = model._diagnostics.training.cohort.baseline
    found = opened(model).evaluate(
        "rows => rows.map(row => forecast(model, row, []))", baseline.tolist()
    )
    forecasts = model.predict(baseline, interval=0.9, bounded=True)
    for number, (_, rows) in enumerate(forecasts.groupby("week", sort=False)):
        for part, end in (("forecast", ""), ("lower", "_lower"), ("upper", "_upper")):
            expected = rows[
                [name + end for name in model._model.outputs(model._model.visits[number])]
            ]
            np.testing.assert_allclose(
                [it[number][part] for it in found], expected, rtol=0, atol=1e-9
            )


@pytest.mark.parametrize("typed", ["", "40.5", "forty", "4e1", "1,250"])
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
    assert "at visit 4" in page.inner_text("#status")


def test_it_is_text_fits_a_phone_and_prints_at_eight_points(opened, model, table):
    enter(page := opened(model), table.iloc[0].to_dict())
    assert page.inner_text("h1") == ODD
    assert page.locator("img").count() == 0
    for text in ("Feeling low", "<b>Always</b>", "research tool", "300 people", "not causes"):
        assert text in page.inner_text("body")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for paper in ("A4", "Letter"):
        points = printed_sizes(page.pdf(format=paper))
        assert len(points) <= 2
        assert min(map(min, points)) >= 7.95


def test_by_keyboard_alone_with_reasons(opened):
    table = rp.simulate_study(2000, 2, 1)
    study = rp.read_study(table, id="id", visit="week", items="item*", covariates="age")
    model = rp.refine_fit(study, learner="compact", ntree=20, seed=1, totals={"sum": "item*"})
    page = opened(model)
    # Each answered question is followed by the button that clears it.
    for key in [
        "Tab",
        "Space",
        "Tab",
        "Tab",
        "ArrowRight",
        "ArrowRight",
        "Tab",
        "Tab",
        "4",
        "0",
        "Enter",
    ]:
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
    probabilities = np.array([it["probabilities"] for it in found], dtype=float)
    np.testing.assert_allclose(probabilities, expected[["half"]], rtol=0, atol=1e-9)


def assert_every_number_is_pythons(page, model, table):
    """Each patient's forecasts and bounds, updated by whatever they answered."""
    patients = model._patients(table, {}, True, None)
    found = page.evaluate(
        "([rows, later]) => rows.map((row, k) => forecast(model, row, later.map(it => it[k])))",
        [patients.baseline.tolist(), [it.tolist() for it in patients.answers]],
    )
    forecasts = model.predict(table, interval=0.9, bounded=True, update=True)
    for number, (_, rows) in enumerate(forecasts.groupby("visit", sort=False)):
        for part, end in (("forecast", ""), ("lower", "_lower"), ("upper", "_upper")):
            expected = rows[[name + end for name in [*model.items, "sum"]]]
            np.testing.assert_allclose([it[number][part] for it in found], expected, atol=1e-9)
        probabilities = np.array([it[number]["probabilities"] for it in found], dtype=float)
        np.testing.assert_allclose(probabilities, rows[["half"]], atol=1e-9)


@pytest.fixture(scope="module")
def gappy():
    rng = np.random.default_rng(0)
    answers = ratings(course(rng, 300, items=5, visits=4, lasting=0.85))
    skips = np.arange(300) % 4 == 0
    answers[0, skips, 0], answers[1:, skips] = np.nan, np.minimum(answers[1:, skips] + 1, 4)
    columns = {"op": rng.choice(["hip", "knee", None], 300), "arm": np.resize(list("ABC"), 300)}
    table = with_blanks(rng, long(*answers, **columns), [f"q{it}" for it in range(5)], 0.2)
    return table[(table["visit"] != 2) | (table["arm"] != "C")]


def compact(table, covariates=None, **options):
    return fit(table, covariates, learner="compact", ntree=20, **options)


@pytest.fixture(scope="module")
def forgiving(gappy):
    options = {"treatment": "arm", "dropout": "adjust", "events": {"half": "sum <= 50%"}}
    return compact(gappy, "op,arm", incomplete="use", **options)


def test_blanks_and_an_arm_that_missed_a_visit_give_pythons_numbers(opened, forgiving, gappy):
    assert forgiving._model.blanks.shifts[0].any()
    assert_every_number_is_pythons(opened(forgiving), forgiving, gappy)


def test_a_model_that_imputes_does_so_on_the_page(opened, gappy):
    model = compact(gappy, incomplete="impute", events={"half": "sum <= 50%"})
    row = {"q0": np.nan, "q1": 1, "q2": 2, "q3": 4, "q4": 0}
    enter(page := opened(model), row)
    expected = model.predict(pd.DataFrame([row]), interval=0.9, bounded=True).filter(like="sum")
    np.testing.assert_allclose(figures(page, "[data-output=sum]"), np.ravel(expected), atol=1e-9)
    page.locator("#baseline [data-name=q1] .blank").click()
    assert figures(page, "#results") == []


def test_a_part_filled_form_says_what_was_blank_and_shows_what_was_observed(opened, forgiving):
    row = {"q0": np.nan, "q1": 1, "q2": 2, "q3": 4, "q4": 0, "op": None, "arm": "C"}
    enter(page := opened(forgiving), row)
    assert "(2 of 7): q0; op" in page.inner_text("#results .caution")
    assert mentions(page.inner_text("[data-output=sum]"), "too few", "arm")
    parts = forgiving.explain(pd.DataFrame([row]))["3", "sum"]
    assert figures(page, "#why")[-1] == pytest.approx(parts["1", "(blanks)"], abs=1e-9)
    enter(page, row | {"q0": 3}, "[data-visit='1']")
    cells = page.locator("[data-output=sum] tr").nth(1).locator("td").all_inner_texts()
    assert cells[2:] == ["10", "baseline"]


def test_every_step_has_a_button_in_one_place_and_an_unseen_one_gets_a_caution(opened):
    answers = ratings(course(np.random.default_rng(0), 150, items=3))
    answers[:, :, 1] = answers[:, :, 1].clip(2)
    declared = {"sum": rp.Total("q*", reverse="q2", scale=(0, 5))}
    for totals, counts in ((None, [5, 3, 5]), (declared, [6, 6, 6])):
        page = opened(compact(long(*answers), totals=totals))
        boxes = [it.locator("label").all() for it in page.locator("#baseline .question").all()]
        assert list(map(len, boxes)) == counts
        assert (
            len({(it.inner_text(), it.bounding_box()["x"]) for own in boxes for it in own})
            == counts[0]
        )
    assert mentions(page.inner_text("form"), "answer", "as it was given")
    enter(page, {"q0": 1, "q1": 0, "q2": 1})
    assert mentions(page.inner_text("#results"), "never saw", "baseline: q1")
    assert figures(page, "[data-output=sum]")


def test_any_items_course_is_shown_in_digits_that_suit_it(opened):
    answers = course(np.random.default_rng(0), 200, items=3, visits=3) * [0.6, 0.0005, 80]
    model = compact(long(*(answers + np.array([2.7, 0.003, 500]))), totals=None)
    page, row = opened(model), {"q1": 0.003, "q2": 2000}
    row["q0"] = float(page.locator("#baseline input").first.get_attribute("placeholder").split()[0])
    enter(page, row)
    assert not re.search(r"\d{8}", page.inner_html("form") + page.inner_text("footer"))
    assert mentions(page.inner_text("#results"), "never saw", "baseline: q2")
    for name, expected in model.predict(pd.DataFrame([row]), bounded=True)[model.items].items():
        page.select_option("#item", name)
        written = page.locator(f"[data-output={name}] td:first-of-type").all_inner_texts()
        np.testing.assert_allclose(list(map(float, written)), expected, rtol=0.005)


def test_long_visit_names_stay_distinct(opened):
    table = long(*ratings(course(np.random.default_rng(0), 150, items=2, visits=4)))
    names = ["baseline", *(f"Follow-up at month {it} in the clinic" for it in (3, 6, 12))]
    enter(
        page := opened(compact(table.assign(visit=table["visit"].map(names.__getitem__)))),
        {"q0": 1, "q1": 1},
    )
    labels = page.locator("[data-output=sum] svg text").all_text_contents()[-3:]
    assert [re.search(r"\d+", it)[0] for it in labels] == ["3", "6", "12"]


def test_the_printout_has_each_entry_in_words_and_clearing_starts_again(opened, model, table):
    enter(page := opened(model), table.iloc[0].to_dict() | {"item01": 2, "arm": 2})
    sheets = PdfReader(io.BytesIO(page.pdf())).pages
    text = " ".join(" ".join(sheet.extract_text() for sheet in sheets).split())
    for expected in ("Feeling low (item01): Most days (2)", "This assumes arm: Drug"):
        assert expected in unicodedata.normalize("NFKC", text)
    page.locator("[data-visit='8']").evaluate("it => it.open = true")
    page.select_option("#item", "item07")
    page.get_by_text("Clear all").click()
    page.wait_for_selector("#baseline .question:first-child :focus", state="attached")
    assert 0 < page.locator("#baseline .question").first.bounding_box()["y"] < 700
    assert page.locator("details[open], :checked:not([value=''])").count() == 0
    enter(page, table.iloc[0].to_dict())
    assert page.input_value("#item") == "item01"


def test_on_a_phone_the_result_is_in_view_and_nothing_bars_a_screen_reader(opened, model, table):
    enter(page := opened(model), table.iloc[0].to_dict())
    page.evaluate("scrollTo(0, 900)")
    box = page.locator("#glance").bounding_box()
    assert 0 < box["y"] < box["y"] + box["height"] <= 701
    assert "sum at visit 20" in page.inner_text("#glance")
    assert accessibility_faults(page) == []


def test_firefox_gives_the_same_forecast(forgiving, tmp_path):
    script = """
    for (const it of document.querySelectorAll("#baseline fieldset:not(:first-child)")) it.querySelectorAll("input")[2].click();
    const arm = document.querySelector("[data-name=arm] select");
    arm.selectedIndex = 2;
    arm.dispatchEvent(new Event("input", { bubbles: true }));
    [...document.querySelectorAll("[data-output=sum] [data-value]")].map((it) => it.dataset.value).join()
    """  # noqa: E501
    found, pdf = in_firefox(rp.report.calculator(forgiving), script, tmp_path)
    row = {"q0": np.nan, "q1": 2, "q2": 2, "q3": 2, "q4": 2, "op": None, "arm": "B"}
    expected = forgiving.predict(pd.DataFrame([row]), interval=0.9, bounded=True).filter(like="sum")
    np.testing.assert_allclose(list(map(float, found.split(","))), np.ravel(expected), atol=1e-9)
    assert min(map(min, printed_sizes(pdf))) >= 7.95


@pytest.fixture(scope="module")
def walking():
    """From a wide file, with a declared scale that most reach the top of."""
    answers = course(np.random.default_rng(3), 200, items=2, visits=3) * [70, 1] + [520, 3]
    answers[2, :, 0] = answers[0, :, 0] + 270 + (answers[2, :, 0] - 520) / 9
    answers[..., 0] = (answers[..., 0].clip(0, 750) * 2).round() / 2
    wide = pd.DataFrame({"id": range(200), "age": np.float32(20 + np.arange(200) / 3.3)})
    for visit in range(3):
        wide[[f"walk_v{visit}", f"lung_v{visit}"]] = answers[visit]
    codebook = pd.DataFrame(
        {"name": ["walk", "age"], "lowest": [0, 0], "highest": [750, 120], "step": [0.5, 0]}
    )
    columns = {"items": "walk,lung", "covariates": "age", "codebook": codebook}
    study = rp.read_study(wide, id="id", pattern="{item}_v{visit}", **columns, incomplete="impute")
    events = {"further": "walk >= baseline + 30"}
    return rp.refine_fit(study, learner="compact", ntree=20, seed=1, events=events)


def test_a_later_typing_error_is_named_and_a_folded_visit_shows_what_is_in_use(opened, walking):
    enter(page := opened(walking), row := {"walk": 640, "lung": 3, "age": 40})
    assert "_v0" not in page.inner_text("body")
    assert re.search("nearly always 750", page.inner_text("[data-output=walk]"))
    chances = walking.predict(pd.DataFrame([row]).assign(id=1).rename(columns=WIDE))["further"]
    np.testing.assert_allclose(figures(page, "#events"), chances, atol=1e-9)
    page.click("#later summary")
    enter(page, row | {"walk": 52}, "[data-visit='1']")
    page.click("#later summary")
    assert mentions(page.inner_text("#results"), "never saw", "visit 1: walk")
    assert "walk: 52; lung: 3" in page.inner_text("#later summary")
    assert broken_words(page) == []
    enter(page, row | {"walk": 640.2})
    assert "steps of 0.5" in page.inner_text("#baseline")


def test_the_footer_has_the_range_seen_and_no_advice_for_the_analyst(opened, walking):
    text = opened(walking).inner_text("footer")
    low, high = map(float, re.search(r"age \(all between (\S+) and (\S+)\)", text).groups())
    assert 10 <= low <= 20 < 80 <= high <= 90
    assert not re.search(r"\d{6}|\w=|--\w", text)


def test_each_part_has_its_answer_and_any_total_can_be_explained(opened, model, table):
    enter(page := opened(model), row := table.iloc[0].to_dict())
    page.select_option("#explained", "mean")
    parts = model.explain(table[:1])[model.visits[-1], "mean"].droplevel(0)
    cells = page.eval_on_selector_all(
        "#why tr:has(td)", "all => all.map(it => [...it.children].map(own => own.innerText))"
    )
    for title, answer, part in cells[:3]:
        name = "item01" if title == "Feeling low" else title
        assert float(part) == pytest.approx(parts[name], rel=0.1)
        assert f"{row[name]}" in answer
