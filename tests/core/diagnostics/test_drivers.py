"""Drivers and explanations, where the truth is known."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.stats import false_discovery_control
from sklearn.neighbors import KNeighborsRegressor

import refine_py as rp
from benchmarks.drivers import signs_kept
from benchmarks.public_studies import load_study
from benchmarks.simulations import (
    clinic_trial,
    course,
    fit,
    long,
    named_drivers,
    ratings,
    sparse_course,
)
from parity_tests.shared import SHARED, needs_shared
from tests.command import run
from tests.digits import read_texts, true_to_digits
from tests.examples import ROOT
from tests.messages import says

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
LEARNERS = ["forest", "blend", "linear", "compact", KNeighborsRegressor(40)]


@pytest.fixture(scope="module")
def one_way():
    """A point of q0 adds 0.25 to later q1, and q1 does nothing to q0."""
    rng = np.random.default_rng(1)
    before = course(rng, 2000, items=3, visits=1)[0]
    after = 0.45 * before + 0.75 * rng.normal(size=before.shape)
    after[:, 1] += 0.25 * before[:, 0]
    return before, long(before, after)


@pytest.fixture(scope="module")
def clinical():
    rng = np.random.default_rng(2)
    answers, kind = (
        ratings(course(rng, 300, items=4, visits=3)),
        rng.choice(["hip", "knee", "spine"], 300),
    )
    answers[1:, :, 0] += 2 * (kind == "spine")
    return long(
        *answers, operation=kind, age=rng.uniform(20, 80, 300), arm=np.resize(list("ABC"), 300)
    )


def test_drivers_have_the_direction_that_beta_has_not(one_way):
    model = fit(one_way[1])
    found = model.drivers().loc["1"]
    assert model.summary()["verdict"].item() == "reliable"
    assert model.beta_list[0][1, 0] < -0.5
    assert found.lower["q0", "q1"] < 0.25 < found.upper["q0", "q1"]
    assert np.argwhere(named_drivers(model)).tolist() == [[0, 1]]


def test_the_estimates_are_those_of_statsmodels(clinical):
    model = fit(clinical, "operation,age", learner="linear")
    found, study = model.drivers(), model._diagnostics.training.cohort
    for visit, item in itertools.product(study.visits, range(4)):
        regression = sm.OLS(visit.values[:, item], sm.add_constant(study.baseline))
        robust, usual = regression.fit(cov_type="HC2"), regression.fit()
        own = found.loc[visit.label, :, f"q{item}"]
        np.testing.assert_allclose(own["effect"], usual.params[1:], atol=1e-10)
        sizes = usual.params[1:] * study.baseline.std(axis=0) / visit.values[:, item].std()
        np.testing.assert_allclose(own["standardized"], sizes, atol=1e-10)
        # Satterthwaite's degrees of freedom are a little under the residuals'.
        reach = (own["upper"] - own["effect"]) / np.maximum(robust.bse, usual.bse)[1:]
        assert reach.between(1.96, 2.0).all()
    others = found[[source != target for _, source, target in found.index]]
    assert others["supported"].any()
    assert others["supported"].tolist() == list(false_discovery_control(others["p"]) <= 0.04)


def test_sparse_effects_are_found_and_few_are_false():
    rng, counts = np.random.default_rng(0), np.zeros(2)
    for _ in range(30):
        before, after, truth = sparse_course(rng, 450)
        named = named_drivers(fit(long(before, after), learner="linear"))
        counts += named[truth != 0].sum(), named[truth == 0].sum()
    assert counts[0] >= 0.9 * 300
    assert counts[1] <= 0.1 * counts.sum()


@pytest.mark.slow
@pytest.mark.parametrize("answered", [lambda it: it, lambda it: ratings(it - 2.3)])
def test_noise_names_nothing_at_any_visit(answered):
    rng = np.random.default_rng(0)
    tables = (long(*answered(course(rng, 150, 6, 3, lasting=0))) for _ in range(150))
    assert (
        np.mean([fit(it, learner="linear").drivers()["supported"].any() for it in tables]) <= 0.05
    )


@pytest.mark.slow
def test_the_detectable_effect_is_found_four_times_in_five():
    rng, found = np.random.default_rng(0), []
    before, after, _ = sparse_course(rng, 300, items=5, effects=0)
    size = fit(long(before, after), learner="linear").drivers()["detectable"].median()
    for _ in range(100):
        before, after, truth = sparse_course(rng, 300, items=5, effects=1, size=size * after.std())
        found.append(named_drivers(fit(long(before, after), learner="linear"))[truth != 0])
    assert 0.68 < np.mean(found) < 0.92


@pytest.mark.slow
def test_a_clinics_level_is_not_a_driver_once_the_site_is_named():
    rng, alarms = np.random.default_rng(0), []
    for _ in range(100):
        table = clinic_trial(rng, [20] * 12)
        models = (fit(table, "arm", it, learner="linear") for it in (None, "clinic"))
        alarms.append([it.drivers().p["1", "arm=usual", "q0"] < 0.05 for it in models])
    plain, clustered = np.mean(alarms, axis=0)
    assert plain > 0.2
    assert clustered <= 0.08


def test_totals_stand_in_for_items_and_one_that_sums_the_others_is_only_a_target():
    rng = np.random.default_rng(0)
    before, after = course(rng, 200, items=6)
    after[:, 3:] += 0.15 * before[:, :3].sum(axis=1, keepdims=True)
    totals = {"all": "q*", "sleep": "q0,q1,q2", "mood": "q3,q4,q5"}
    with pytest.warns(rp.CautionWarning, match="'all' are blank"):
        found = fit(long(before, after), totals=totals).drivers("totals").loc["1"]
    assert found.lower["sleep", "mood"] < 0.45 < found.upper["sleep", "mood"]
    assert found.supported["sleep", "mood"]
    assert not found.supported["mood", "sleep"]
    assert found.effect["sleep", "all"] == pytest.approx(found.effect["sleep"].iloc[1:].sum())
    with pytest.raises(rp.InputError, match="no totals"):
        fit(long(before, after), totals=None).drivers("totals")


@pytest.mark.parametrize(
    ("subjects", "items", "said"),
    [(40, 8, r"too small .* under 0\.\d\d SD at visit 1"), (20, 30, says("too few", "30"))],
)
def test_a_study_that_can_say_nothing_says_so(subjects, items, said):
    model = fit(
        long(*course(np.random.default_rng(0), subjects, items)),
        learner="linear",
        accept="few-subjects",
    )
    with pytest.warns(rp.CautionWarning, match=said):
        model.drivers()
    assert not named_drivers(model).any()
    assert "need fewer subjects" in str(model)
    assert "need fewer subjects" in rp.report.model_report(model)


def test_too_few_sites_are_named_as_the_cause():
    table = clinic_trial(np.random.default_rng(0), [200] * 2)
    with pytest.warns(rp.CautionWarning, match="too few sites .* any effect at visit 1$"):
        fit(table, None, "clinic", learner="linear").drivers()


def test_columns_that_cannot_be_told_apart_are_blank_and_spoil_no_other(one_way):
    table = one_way[1].assign(twice=lambda it: 2 * it["q2"], same=1.0)
    with pytest.warns(rp.CautionWarning, match=says("'q2', 'twice', 'same'", "blank")):
        found = fit(table, "twice,same", learner="linear").drivers()["effect"]
    expected = fit(table, learner="linear").drivers()["effect"]
    pd.testing.assert_series_equal(found.dropna(), expected.drop("q2", level="source"))


def test_a_compact_models_file_withholds_the_effect_of_a_few_people(clinical, tmp_path):
    table = clinical.assign(rare=clinical["id"] < 3).astype({"rare": int})
    compact, linear = (
        fit(table, "rare", accept="rare-levels", learner=it, ntree=5)
        for it in ("compact", "linear")
    )
    pd.testing.assert_frame_equal(compact.drivers(), exact := linear.drivers())
    compact.save(tmp_path / "model")
    saved = rp.load_model(tmp_path / "model").drivers()
    assert saved["effect"].xs("rare", level="source").isna().all()
    gaps = (saved["effect"] - exact["effect"]).abs() / (exact["upper"] - exact["lower"])
    assert 0 < gaps.max() < 0.3


@pytest.mark.slow
@needs_shared
def test_effects_found_in_half_of_a_real_study_keep_their_sign_in_the_other():
    kept = signs_kept(load_study(SHARED / "data", "sai"), splits=15)
    assert len(kept) >= 10
    assert kept.mean() >= 0.9


@pytest.mark.parametrize("learner", LEARNERS[:4])
def test_an_answer_is_credited_at_its_true_slope(one_way, learner):
    before, table = one_way
    parts = fit(table, learner=learner, ntree=200).explain(table)["1"]
    slopes = [
        np.polyfit(before[:, a], parts[f"q{b}"].xs(f"q{a}", level="term"), 1)[0]
        for a, b in ((0, 1), (1, 0))
    ]
    np.testing.assert_allclose(slopes, [0.25, 0], atol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("learner", LEARNERS)
def test_the_parts_add_up_and_a_covariate_gets_its_own(clinical, learner):
    totals = {"sum": rp.Total("q*", reverse="q1")}
    options = {"treatment": "arm", "interaction": True, "totals": totals, "ntree": 130}
    model = fit(clinical, "operation,age,arm", learner=learner, **options)
    new = clinical[clinical["id"] < 40].copy()
    new.loc[0, "age"] = np.nan
    for asked in ({}, {"update": True, "bounded": True, "arm": "*"}):
        parts, forecasts = model.explain(new, **asked), model.predict(new, **asked)
        for label, rows in forecasts.groupby("visit"):
            sums = parts[str(label)].groupby("subject", sort=False).sum(min_count=1)
            np.testing.assert_allclose(sums, rows[sums.columns], rtol=0, atol=1e-10)
    parts = model.explain(new)["1", "q0"].unstack(sort=False)
    assert list(parts) == [
        "(average)",
        "q0",
        "q1",
        "q2",
        "q3",
        "operation",
        "age",
        "arm",
        "(blanks)",
    ]
    by_kind = parts["operation"].groupby(new["operation"][:40].to_numpy()).mean()
    assert by_kind["spine"] - by_kind["hip"] > (1.5 if isinstance(learner, str) else 0)
    among_others = model.explain(new).loc[[7]].drop("(blanks)", level="term")
    pd.testing.assert_frame_equal(model.explain(new[new["id"] == 7]), among_others)


def test_the_parts_are_close_to_exact_shapley_values():
    rng = np.random.default_rng(0)
    before, after = course(rng, 600, items=3)
    after[:, 0] += before[:, 1] * before[:, 2]
    model = fit(long(before, after), ntree=1000, totals=None)
    rows, patient = model._model.extras.background.rows, np.array([0.5, 1.2, 1.0])

    def worth(known):
        return rp.refine_predict(model, np.where(np.isin(range(3), known), patient, rows))[0].mean(
            axis=0
        )

    exact = np.zeros((3, 3))
    for order in itertools.permutations(range(3)):
        for step, column in enumerate(order):
            exact[column] += (worth(order[: step + 1]) - worth(order[:step])) / math.factorial(3)
    assert exact[1:, 0].min() > 0.2
    np.testing.assert_allclose(model.explain([patient]).iloc[1:], exact, atol=0.04)


@pytest.mark.parametrize("learner", ["forest", "compact"])
def test_a_saved_model_has_the_same_drivers_and_explanations(clinical, learner, tmp_path):
    model = fit(clinical, "operation,age", learner=learner)
    model.save(tmp_path / "model.refine")
    loaded = rp.load_model(tmp_path / "model.refine")
    shared = model.describe().shareable_drivers
    for between in ("items", "totals"):
        expected = shared[between].table if learner == "compact" else model.drivers(between)
        pd.testing.assert_frame_equal(loaded.drivers(between), expected, check_exact=True)
    explained = (it.explain(clinical[:9]) for it in (loaded, model))
    pd.testing.assert_frame_equal(*explained, check_exact=True)
    ages = loaded._model.extras.background.rows[:, -1]
    assert np.isin(ages, clinical["age"]).all() == (learner == "forest")
    assert np.isin(ages, clinical["age"]).any() == (learner == "forest")


def test_an_earlier_releases_file_says_that_it_has_neither():
    model = rp.load_model(ROOT / "tests/released/format-2.refine")
    for ask in (model.drivers, lambda: model.explain(ROOT / "tests/released/patients.csv")):
        with pytest.raises(rp.InputError, match="fit it again"):
            ask()


def test_the_plot_writes_the_supported_effects_and_no_other(one_way):
    model = fit(one_way[1])
    written = {
        it.get_position(): float(it.get_text()) for it in rp.report.plot_drivers(model, 1).texts
    }
    assert written.keys() == {(0, 0), (1, 1), (2, 2), (1, 0)}
    assert written[1, 0] == round(model.drivers().standardized["1", "q0", "q1"], 2)
    page = rp.report.model_report(model)
    assert page.index("<h2>Drivers") < page.index("Beta")


def test_fit_writes_the_drivers_and_predict_the_explanation(clinical, tmp_path):
    clinical.to_csv(data := tmp_path / "study.csv", index=False)
    flags = "--id id --visit visit --items q* --covariates operation --total sum=q* --ntree 20"
    assert "operation=spine" in run("fit", data, *flags.split(), "--out", tmp_path).out
    model = rp.load_model(saved := tmp_path / "model.refine")
    for between, rows in read_texts(tmp_path / "drivers.csv").groupby("between"):
        assert true_to_digits(rows["effect"], model.drivers(between)["effect"]) > len(rows) / 2
        assert (rows["effect"] != "")[rows["supported"] == "True"].all()
    files = tmp_path / "forecasts.csv", tmp_path / "parts.csv"
    run("predict", saved, data, "--update", "--out", files[0], "--explain", files[1])
    forecasts, parts = (pd.read_csv(it, index_col=["visit", "id"]) for it in files)
    sums = parts.drop(columns="term").groupby(["visit", "id"]).sum()
    pd.testing.assert_frame_equal(sums, forecasts[sums.columns])
    assert (
        "a file each"
        in run("predict", saved, data, "--out", files[0], "--explain", files[0], status=1).err
    )
