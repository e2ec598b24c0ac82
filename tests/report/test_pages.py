"""What the pages and their tables say. `tests/browser` sees how they look."""

import html
import math
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

import refine_py as rp
from benchmarks.simulations import course, fit, long, ratings
from refine_py.report.charts import distinct
from refine_py.report.inline import _Axis
from refine_py.report.model_charts import item_accuracy_chart
from refine_py.results.calibration_tables import bands, event_bands
from tests.command import run
from tests.examples import ROOT
from tests.inside import forgetful
from tests.messages import mentions, says

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
FLAGS = "--id", "id", "--visit", "visit", "--items", "q*", "--covariates", "age,arm"


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    answers = course(rng, 200, items=3, visits=3) * [80, 0.5, 1] + [500, 3, 0]
    return long(*answers, age=rng.integers(20, 80, 200), arm=np.resize(["new", "usual"], 200))


@pytest.fixture(scope="module")
def untidy(table):
    """A repeated row, a blank row, an incomplete baseline and an incomplete follow-up."""
    found = pd.concat([table, table[250:251]], ignore_index=True)
    found.loc[205, ["q0", "q1", "q2"]] = found.loc[[7, 409], "q1"] = np.nan
    return found


def text_of(page):
    return " ".join(
        html.unescape(re.sub(r"<(style|script|svg).*?</\1>|<[^>]*>", " ", page, flags=re.S)).split()
    )


def test_the_baseline_table_is_that_of_pandas(untidy):
    study = rp.read_study(
        untidy, id="id", visit="visit", items="q*", covariates="age,arm", keep="first"
    )
    start, found = untidy[:200], study.describe(by="arm")
    expected = start.groupby("arm")["q1"].agg(["mean", "std", "median", lambda it: it.isna().sum()])
    np.testing.assert_allclose(
        found.loc["q1"].loc[["mean", "sd", "median", "missing"]].iloc[:, 1:].T, expected
    )
    assert found.loc["(subjects)", "n"].tolist() == [200, 100, 100]
    assert study.describe().loc["arm"]["(all)"].to_dict() == {
        "n: new": 100,
        "n: usual": 100,
        "missing": 0,
    }
    with pytest.raises(rp.InputError, match="height"):
        study.describe(by="height")


def test_every_page_says_whom_it_is_about_and_gives_each_warning(untidy, tmp_path):
    untidy.to_csv(data := tmp_path / "my study.csv", index=False)
    flags = *FLAGS, "--keep", "first", "--where", "arm=new", "--where", "arm=usual"
    common = data, *flags, "--incomplete", "drop", "--out"
    (other := tmp_path / "others" / data.name).parent.mkdir()
    untidy.assign(age=untidy["age"] + 1).to_csv(other, index=False)
    said = {
        "fit/report.html": run("fit", *common, tmp_path / "fit", "--ntree", 20),
        "fit/validation.html": run(
            "validate", tmp_path / "fit/model.refine", other, *common[1:], tmp_path / "fit"
        ),
        "other/report.html": run(
            "evaluate", *common, tmp_path / "other", "--methods", "ridge", "--resamples", 2
        ),
    }
    for name, finished in said.items():
        text = text_of((tmp_path / name).read_text(encoding="utf-8"))
        assert mentions(text, "my study.csv", "arm is new or usual")
        assert "q0; q1; q2" in text
        assert re.search(r"Left out: a repeated row.*? 1 19[89] 201 ", text)
        lines = finished.err.splitlines()
        assert len(lines) >= 2
        for line in lines:
            assert re.sub(r" \(id [^)]*\)", "", line.removeprefix("warning: ")) in text
        assert "(id " not in text
    assert "Model: model.refine: forest, 20 trees" in text_of(
        (tmp_path / "fit/validation.html").read_text("utf-8")
    )
    left_out = pd.read_csv(tmp_path / "fit/left_out.csv")
    assert {(50, 1, "a repeated row"), (5, 1, "no answers")} < set(left_out.itertuples(index=False))
    flow = pd.read_csv(tmp_path / "fit/report_flow.csv")
    assert (
        flow["count"][flow["step"] == "rows read"].tolist()
        == untidy.groupby("visit").size().tolist()
    )
    assert flow["count"][flow["step"].str.startswith("left")].sum() == len(left_out)
    saved = rp.load_model(tmp_path / "fit/model.refine").describe().participants
    assert saved.flow["count"].tolist() == flow["count"].tolist()


def test_someone_whose_form_was_incomplete_still_came(untidy):
    study = rp.read_study(
        untidy, id="id", visit="visit", items="q*", keep="first", incomplete="drop"
    )
    described = rp.refine_fit(study, ntree=5).describe()
    assert described.visits["2"].subjects == 198
    assert described.dropout["2"]["Who came to visit 2"]["came"].item() == 200


def test_a_compact_file_does_not_name_the_studys_file(table, tmp_path):
    table.to_csv(data := tmp_path / "SECRET.csv", index=False)
    fit(data, learner="compact", ntree=5).save(tmp_path / "model.refine")
    assert rp.load_model(tmp_path / "model.refine").describe().participants.source == ""


def test_validation_shows_each_item_and_never_averages_errors_across_units(table):
    shifted = table.assign(q0=table["q0"] + 82 * (table["visit"] > 0))
    found = forgetful(fit(table, totals=None)).validate(shifted, resamples=20)
    means = found.table[found.table["item"] == "(mean of items)"]
    assert means.filter(regex="mae|bias").isna().all(axis=None)
    assert means["r2"].notna().all()
    for text in (" ".join(str(found).split()), text_of(rp.report.external_report(found))):
        assert re.search(r"q0 .{,40}-8\d", text)
    alike = long(*ratings(course(np.random.default_rng(0), 100)))
    assert forgetful(fit(alike)).validate(alike, resamples=20).table["mae"].notna().all()


def test_groups_that_are_tiny_blank_or_called_all(table):
    groups = np.select(
        [table["id"] < 2, table["id"] < 30, table["id"] < 90], ["two", "", "(all)"], "rest"
    )
    with pytest.warns(rp.CautionWarning, match=says("('two')", "fewer")):
        found = forgetful(fit(table)).validate(table.assign(site=groups), by="site", resamples=20)
    rows = found.table[(found.table["visit"] == "1") & (found.table["item"] == "sum")].set_index(
        "group"
    )
    assert rows["subjects"].to_dict() == {
        "(all)": 200,
        "(all) in the data": 60,
        "rest": 110,
        "two": 2,
        "(blank)": 28,
    }
    assert rows["coverage_lower"].isna().tolist() == [False, False, False, True, False]
    bands_of = (
        found.calibration.query("visit == '1' and item == 'sum'").groupby("group")["subjects"].sum()
    )
    assert bands_of.to_dict() == rows["subjects"].to_dict()
    page = rp.report.external_report(found)
    assert "<h3>(blank) and small groups</h3>" in page
    assert not re.search(r"(>|&#39;)two\b", page)


def test_spellings_of_a_group_count_as_one_as_they_do_for_the_model(table):
    table = table.assign(arm=table["arm"].mask(table["id"] == 8, "NEW"))
    model = fit(table, "arm")
    assert forgetful(model).validate(table, by="arm", resamples=20).table["group"].nunique() == 3
    assert model.describe().participants.baseline["(all)"]["arm", "n: new"] == 100


def test_the_calibration_bars_hold_the_truth_and_are_wilsons_for_events():
    rng, held = np.random.default_rng(0), []
    for _ in range(100):
        forecasts = rng.normal(size=(100, 1)) + 0.2 * rng.normal(size=(100, 4))
        found = bands(forecasts + rng.normal(size=(100, 1)) + rng.normal(size=(100, 4)), forecasts)
        held += list(found["forecast"].between(found["lower"], found["upper"]))
    assert 0.92 < np.mean(held) < 0.98
    found = event_bands(np.array([[0.1, 0.6], [0, 0.7]]), 40)[["lower", "upper"]]
    np.testing.assert_allclose(found.T, proportion_confint([0, 14], 20, method="wilson"), atol=1e-6)


def test_nothing_unassessed_looks_assessed(table):
    unsampled = fit(table)
    unsampled.uncertainty(0)
    for model in (unsampled, fit(table, decoder="refit")):
        assert (rp.report.plot_beta(model, 1).images[0].get_array()[..., 3] < 1).all()
        assert "not assessed" in rp.report.model_report(model)


def test_an_r2_below_the_axis_has_a_mark_of_its_own(table):
    model = fit(table.assign(q1=table["q1"] + 5 * (table["visit"] > 0)))
    series = {it.label: it for it in item_accuracy_chart(model.describe(), "1").series}
    assert series["carry-forward, below -1"].y.tolist() == [1]
    assert np.isnan(series["carry-forward"].x[1])


def test_long_names_stay_distinct():
    names = [
        f"How often were you bothered by {it} on most days" for it in ("sleep", "slowness", "worry")
    ]
    assert [it.split()[0] for it in distinct(names)] == ["…sleep", "…slowness", "…worry"]
    rng = np.random.default_rng(0)
    for _ in range(200):
        texts = list(
            {
                "x" * 30 + "".join(rng.choice(list("a _"), 30, p=[0.9, 0.05, 0.05])) + "y" * 30
                for _ in range(6)
            }
        )
        assert len(set(short := distinct(texts))) == len(texts)
        assert max(map(len, short)) <= 22


def test_the_evaluation_draws_no_empty_panel_and_every_axis_has_ticks(table):
    study = rp.read_study(table, id="id", visit="visit", items="q*")
    result = rp.evaluate(study, "refine,ridge", resamples=2, ntree=5, seed=1, n_jobs=1)
    axes = rp.report.plot_evaluation(result)
    assert "".join(k for k, it in axes.items() if it.get_visible()) == "abcde"
    low, high = axes["e"].get_xlim()
    assert sum(low <= it <= high for it in axes["e"].get_xticks()) >= 2
    assert rp.report.evaluation_report(result).count('<svg role="img"') == 5


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"treatment": "arm", "interaction": True}])
def test_a_reader_can_work_out_the_forecast_from_the_equation(table, options, tmp_path):
    table.to_csv(data := tmp_path / "study.csv", index=False)
    flags = ["--treatment", "arm", "--interaction"] * bool(options)
    flags += ["--total", "sum=q*", "--reverse", "q2", "--learner", "compact", "--ntree", 10]
    run("fit", data, *FLAGS, *flags, "--out", tmp_path)
    equation = pd.read_csv(tmp_path / "report_equation.csv").query("visit == 2").set_index("term")
    expected = rp.load_model(tmp_path / "model.refine").predict(table).query("visit == 2")
    for row in range(4):
        patient = table.iloc[row].to_dict() | {"arm=usual": row % 2}
        values = {"tanh": math.tanh, "patient": patient}
        for term, formula in equation["formula"].items():
            values[term] = eval(re.sub("`(.*?)`", r"patient['\1']", formula), values)
        found = np.array([values[it] for it in equation.index], dtype=float) @ equation.iloc[:, 2:]
        np.testing.assert_allclose(found, expected[found.index].iloc[row], rtol=1e-10)
    with pytest.raises(rp.InputError, match=says("compact model", 'learner="compact"')):
        fit(table).equation()


def test_the_methods_paragraph_has_the_options_that_were_used_and_no_other(table):
    gappy = table.drop(index=range(400, 440))
    plain = fit(gappy, ntree=33, dropout="ignore").describe().methods
    options = {"learner": "blend", "treatment": "arm", "dropout": "adjust", "incomplete": "use"}
    model = fit(gappy.assign(q1=gappy["q1"].mask(gappy.index == 3)), "arm", **options)
    for text in (
        "33 trees",
        f"refine-py {rp.__version__}",
        "seed 1",
        "160 at visit 2",
        "Breiman L",
    ):
        assert text in plain
    for text in (
        "weighted mean of ridge",
        "covariance",
        "missing at random",
        "Little RJA",
        "Dempster AP",
    ):
        assert text in model.describe().methods
        assert text not in plain
    assert "40 bootstrap resamples" in forgetful(model).validate(table, resamples=40).methods


def test_a_warning_carries_its_visit_in_old_files_too(table, tmp_path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = fit(table[(table["visit"] < 2) | (table["id"] < 8)], accept="small-visits")
    assert [it.message.visit for it in caught if it.category is rp.NoSplitWarning] == ["2"]
    model.save(tmp_path / "model.refine")
    notices = rp.load_model(tmp_path / "model.refine").notices
    assert [it.visit for it in notices if it.category == "NoSplitWarning"] == ["2"]
    files = (ROOT / "tests/released").rglob("*.refine")
    old = [
        it
        for path in files
        for it in rp.load_model(path).notices
        if re.match(r"visit \S+: ", it.message)
    ]
    assert old
    assert all(it.message.startswith(f"visit {it.visit}: ") for it in old)


@given(st.floats(-1e4, 1e4), st.floats(1e-3, 1e4), st.integers(100, 700))
@example(0, 0.455, 200)
def test_any_axis_has_a_few_labels(low, width, length):
    assert 1 <= len(_Axis([], [np.array([low, low + width])], length, flip=False).ticks) <= 8


def test_questions_that_start_alike_are_told_apart_in_the_charts(table):
    endings = "felt that I could not get going", "felt that I could not sleep well", "felt lonely"
    wording = [f"During the past week, I {own}" for own in endings]
    codebook = pd.DataFrame({"name": ["q0", "q1", "q2"], "wording": wording})
    study = rp.read_study(table, id="id", visit="visit", items="q*", codebook=codebook)
    page = rp.report.model_report(rp.refine_fit(study, ntree=10, seed=1))
    drawn = " ".join(
        re.sub("<[^>]*>", " ", "".join(re.findall("<svg.*?</svg>", page, re.S))).split()
    )
    for words in ("not get going", "not sleep well", "lonely"):
        assert words in drawn


def test_a_validations_methods_have_its_own_sizes(table):
    model = fit(table[table["id"] < 130])
    text = model.validate(table[table["id"] >= 130], resamples=20).methods
    assert "70 at visit 1" in text
    assert "further subjects" not in text


def test_a_later_answer_that_the_study_never_saw_is_named_though_on_the_scale(table):
    codebook = pd.DataFrame({"name": ["q0"], "lowest": [0], "highest": [1000]})
    study = rp.read_study(table, id="id", visit="visit", items="q*", codebook=codebook)
    model, patient = rp.refine_fit(study, ntree=10, seed=1), table[table["id"] == 0].copy()
    patient.loc[patient["visit"] == 1, "q0"] = 52
    with pytest.warns(rp.RefineWarning, match="q0 at 1.*52"):
        model.predict(patient, update=True)
