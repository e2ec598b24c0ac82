"""Blank answers and dropout, where the truth is known."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsRegressor

import refine_py as rp
from benchmarks.missing import one_trial, over_real_answers
from benchmarks.simulations import (
    course,
    fit,
    leaky_trial,
    long,
    named_drivers,
    on_fresh,
    ratings,
    sparse_course,
    with_blanks,
)
from refine_py.core.missing.gaussian import Gaussian, learn_gaussian
from tests.command import run
from tests.examples import ROOT
from tests.inside import forgetful
from tests.messages import mentions, says

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
ITEMS = [f"q{it}" for it in range(6)]
LEARNERS = ["forest", "blend", "linear", "compact", KNeighborsRegressor(20)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def cohort(rng, subjects, visits=3, lasting=0.8):
    covariates = {"age": rng.uniform(20, 80, subjects), "op": rng.choice(list("abc"), subjects)}
    answers = ratings(course(rng, subjects, visits=visits, lasting=lasting))
    return long(*answers, **covariates, arm=np.resize(["x", "y"], subjects))


@pytest.fixture(scope="module")
def gappy():
    rng = np.random.default_rng(1)
    table = with_blanks(rng, cohort(rng, 240), ITEMS, 0.15)
    table = table.assign(age=table["age"].mask(table["id"] % 7 == 0))
    table = table.assign(op=table["op"].mask(table["id"] % 9 == 0))
    return table[(table["visit"] < 2) | (table["id"] % 4 > 0)]


def warned(job):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        job()
    return " ".join(str(it.message) for it in caught)


def test_blanks_get_the_textbook_conditional_distribution(rng):
    root = rng.normal(size=(4, 4))
    covariance, values = root @ root.T + np.eye(4), rng.normal(size=(1, 4))
    spread, values[0, :2] = np.sqrt(np.diag(covariance)), np.nan
    gaussian = Gaussian(np.ones(4), spread, covariance / np.outer(spread, spread))
    slopes = np.linalg.solve(covariance[2:, 2:], covariance[2:, :2])
    left = covariance[:2, :2] - covariance[:2, 2:] @ slopes
    np.testing.assert_allclose(gaussian.filled(values)[0, :2], 1 + (values[0, 2:] - 1) @ slopes)
    assert gaussian.blank_variance(values, np.ones((4, 1))).item() == pytest.approx(left.sum())


def test_the_gaussian_is_unbiased_when_one_answer_decides_whether_another_is_given(rng):
    values = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 20_000)
    values[values[:, 0] > 0.5, 1] = np.nan
    found = learn_gaussian(values)
    np.testing.assert_allclose([*found.mean, found.correlation[0, 1]], [0, 0, 0.7], atol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["forest", "compact"])
def test_with_nothing_missing_both_options_change_no_result(rng, learner):
    table, options = cohort(rng, 120), {"learner": learner, "treatment": "arm", "ntree": 20}
    plain = fit(table, "age,op,arm", incomplete="drop", dropout="ignore", **options)
    both = fit(table, "age,op,arm", incomplete="use", dropout="adjust", **options)
    forecasts = both.predict(table, interval=0.9, update=True)
    assert not forecasts.pop("missing_answers").any()
    expected = plain.predict(table, interval=0.9, update=True)
    pd.testing.assert_frame_equal(forecasts, expected, check_exact=True)
    for name in ("accuracy", "drivers", "treatment_effects", "coefficients"):
        pd.testing.assert_frame_equal(getattr(both, name)(), getattr(plain, name)())


@pytest.mark.slow
@pytest.mark.parametrize("learner", LEARNERS)
def test_everyone_with_an_answer_is_used_and_forecast(gappy, learner):
    options = {"learner": learner, "ntree": 20, "treatment": "arm", "dropout": "adjust"}
    model = fit(gappy, "age,op,arm", incomplete="use", **options)
    assert model.summary()["subjects"].tolist() == [240, 180]
    new = gappy[gappy["id"] < 30].copy()
    new.loc[new["id"] == 1, ITEMS] = np.nan
    new.loc[(new["id"] == 2) & (new["visit"] == 0), "arm"] = None
    with pytest.warns(rp.MissingForecastWarning, match=r"2 subjects \(id 1, 2\)"):
        found = model.predict(new, interval=0.9).set_index(["visit", "id"]).loc[2]
    assert found.index[found.isna().any(axis=1)].tolist() == [1, 2]
    start = new[new["visit"] == 0][[*ITEMS, "age", "op", "arm"]]
    assert found["missing_answers"].tolist() == start.isna().sum(axis=1).tolist()
    for parts in (model.explain(new), model.contributions(new)):
        sums = parts["2"].groupby("subject", sort=False).sum(min_count=1)[ITEMS].drop(2)
        np.testing.assert_allclose(sums, found[ITEMS].drop(2), atol=1e-10)
    assert model.explain(new).loc[7, "age"].eq(0).all()


def test_each_figure_counts_real_answers_only(gappy):
    real = gappy[gappy["visit"] == 2].set_index("id")[ITEMS]
    model = fit(gappy, "arm", incomplete="use", treatment="arm", events={"low": "sum < 8"})
    counts = [*real.count(), len(real.dropna())]
    assert model.accuracy().loc["2", "subjects"].tolist() == counts
    assert model.drivers().loc["2"].loc["q0", "subjects"].tolist() == counts[:-1]
    assert model.event_accuracy()["subjects"]["2", "low"] == counts[-1]
    assert model.treatment_effects()["subjects"].tolist()[-7:] == [*counts[:-1], 180]
    observed = model.held_out()["observed"].xs(2, level="visit").unstack()[ITEMS]
    np.testing.assert_array_equal(observed.loc[real.index], real)
    assert on_fresh(forgetful(model), gappy)["subjects"][[*ITEMS, "sum"]].tolist() == counts


@pytest.mark.parametrize("incomplete", ["impute", "use"])
def test_an_arms_effect_on_one_item_is_not_diluted_by_filled_answers(rng, incomplete):
    before, after = course(rng, 3000)
    after[::2, 0] += 1
    after[rng.uniform(size=3000) < 0.5, 0] = np.nan
    table = long(before, after, arm=np.resize([1, 0], 3000))
    found = fit(table, "arm", incomplete=incomplete, treatment="arm", learner="linear")
    np.testing.assert_allclose(found.treatment_effects()["effect"][:3], [1, 0, 0], atol=0.09)


@pytest.mark.slow
@pytest.mark.parametrize("worst", [False, True])
def test_using_every_answer_beats_dropping_and_imputing_and_its_r2_is_true(rng, worst):
    table = with_blanks(rng, cohort(rng, 600, visits=2), ITEMS, 0.2, worst)
    reading, folds = {"id": "id", "visit": "visit", "items": ITEMS}, table["id"].to_numpy() % 2
    drop, impute, use = (
        over_real_answers(table, reading | {"incomplete": it}, folds)
        for it in ("drop", "impute", "use")
    )
    assert use[0] > impute[0] + 0.05 > drop[0] + 0.1
    assert np.mean(use[1]) == pytest.approx(use[0], abs=0.05)


@pytest.mark.slow
def test_filling_does_not_flatter_pure_noise(rng):
    found = []
    for _ in range(4):
        table = with_blanks(rng, cohort(rng, 100, lasting=0), ITEMS, 0.3)
        table = table[(table["visit"] < 2) | (table["id"] < 50)]
        found.append(fit(table, incomplete="use", dropout="adjust").accuracy()["r2"][:, "q0"])
    assert np.mean(found) < 0


def test_filled_baselines_make_no_false_drivers(rng):
    counts = np.zeros(2)
    for _ in range(10):
        before, after, truth = sparse_course(rng, 900, items=6, effects=4)
        table = with_blanks(rng, long(before, after), ITEMS, 0.2, worst=True)
        named = named_drivers(fit(table, incomplete="use", learner="linear"))
        counts += named[truth != 0].sum(), named[truth == 0].sum()
    assert counts[0] >= 32
    assert counts[1] <= 0.1 * counts.sum()


@pytest.mark.parametrize("incomplete", ["drop", "use"])
def test_intervals_widen_with_the_blanks_and_still_cover(rng, incomplete):
    model = fit(long(*course(rng, 800, lasting=0.9)), incomplete=incomplete, learner="blend")
    fresh, widths = long(*course(rng, 2000, lasting=0.9)), []
    for count in (0, 3, 5):
        fresh.loc[fresh["visit"] == 0, ITEMS[:count]] = np.nan
        scores = on_fresh(model, fresh, incomplete="use")["coverage"]
        assert scores[["q0", "q5", "sum"]].between(0.87, 0.94).all()
        found = model.predict(fresh, interval=0.9, incomplete="use")
        widths.append((found["sum_upper"] - found["sum_lower"]).mean())
    assert widths[2] > 1.15 * widths[1] > 1.15**2 * widths[0]


def test_a_forest_does_not_take_a_blank_for_the_rare_group(rng):
    (before, after), rare = course(rng, 1000), (rng.uniform(size=1000) < 0.1) * 1.0
    model = fit(table := long(before, after + 2 * rare[:, None], rare=rare), "rare")
    unknown = model.predict(table.assign(rare=np.nan), incomplete="use")["q0"].mean()
    assert unknown == pytest.approx(model.predict(table)["q0"].mean(), abs=0.1)


def test_a_blank_that_tells_something_is_heeded_and_one_that_does_not_is_not(rng):
    before, after = course(rng, 600)
    skips = np.arange(600) % 5 == 0
    before[skips, 0] = before[np.roll(skips, 1), 1] = np.nan
    model = fit(table := long(before, after + skips[:, None]), incomplete="use", learner="blend")
    errors = model.predict(table)[ITEMS].to_numpy() - after
    means = [errors[np.arange(600) % 5 == it].mean() for it in range(3)]
    np.testing.assert_allclose(means, [1, 0, 0], atol=0.2)


def test_a_part_filled_form_updates_as_far_as_it_goes(rng):
    model, fresh = fit(cohort(rng, 500), incomplete="use"), cohort(rng, 1500)
    found = []
    for count in (0, 3, 6):
        fresh.loc[fresh["visit"] == 1, ITEMS[:count]] = np.nan
        found.append(on_fresh(model, fresh, update=True).loc["sum"])
    assert found[0]["r2"] > found[1]["r2"] > found[2]["r2"] + 0.08
    assert 0.88 < found[1]["coverage"] < 0.96


def test_one_late_answer_does_not_displace_a_whole_earlier_form(rng):
    model = fit(table := long(*course(rng, 400, visits=4, lasting=0.9)), incomplete="use")
    new = table[table["id"] < 2].copy()
    new.loc[(new["visit"] == 2) & (new["id"] == 0), ITEMS[1:]] = np.nan
    new.loc[(new["visit"] == 2) & (new["id"] == 1), "q0"] = np.nan
    assert model.predict(new, update=True)["updated_from"].tolist()[-2:] == ["1", "2"]
    assert "without incomplete='use'" in warned(
        lambda: model.predict(new, update=True, incomplete="drop")
    ).replace('"', "'")


@pytest.mark.slow
@pytest.mark.parametrize(("learner", "incomplete"), [("forest", "drop"), ("compact", "use")])
def test_a_saved_model_forecasts_alike_whoever_else_is_there(gappy, learner, incomplete, tmp_path):
    options = {"learner": learner, "ntree": 20, "treatment": "arm", "dropout": "adjust"}
    model = fit(gappy, "age,op,arm", incomplete=incomplete, events={"low": "sum<60%"}, **options)
    model.save(tmp_path / "model.refine")
    loaded, asked = rp.load_model(tmp_path / "model.refine"), {"interval": 0.9, "update": True}
    found = model.predict(gappy, incomplete="use", **asked)
    assert found["sum_lower"].notna().all()
    alone = loaded.predict(gappy[gappy["id"] == 63], incomplete="use", **asked)
    expected = found[found["id"] == 63].reset_index(drop=True)
    pd.testing.assert_frame_equal(alone, expected, check_exact=True)
    assert (str(loaded) == str(model)) == (learner != "compact")
    assert loaded.recalibrate(gappy, incomplete="use").predict(gappy)["sum"].notna().any()


def test_a_compact_model_holds_nothing_of_a_rare_group_or_of_a_few_who_skipped(rng):
    before, after = course(rng, 200)
    before[:4, 0], after[:4] = np.nan, 5
    table = long(before, after, rare=(np.arange(200) == 9) * 1)
    blanks = fit(table, "rare", incomplete="use", learner="compact", ntree=5)._model.blanks
    assert not blanks.shifts[0].any()
    assert not blanks.slopes[0][-1].any()
    assert not blanks.columns.correlation[-1, :-1].any()
    assert not np.isclose(blanks.columns.mean[1:6], before.mean(axis=0)[1:], atol=1e-6).any()


def test_an_earlier_releases_file_says_that_it_cannot():
    model = rp.load_model(ROOT / "tests/released/format-2.refine")
    with pytest.raises(rp.InputError, match=says("blanks", "again")):
        model.predict(ROOT / "tests/released/patients.csv", incomplete="use")


def test_dropping_says_how_many_answers_it_leaves_out(rng):
    table = long(*course(rng, 100))
    table.loc[:19, "q0"] = np.nan
    share = 20 * 11 / (1200 - 20)
    with pytest.warns(rp.DroppedRowsWarning, match=rf"{share:.0%} of the answers.*incomplete=.use"):
        fit(table, incomplete="drop")


def test_the_estimator_and_the_evaluation_take_blanks(gappy):
    study = rp.read_study(gappy, id="id", visit="visit", items="q*", incomplete="use")
    assert study.y.isna().any(axis=1).sum() > 100
    regressor = rp.RefineRegressor(ntree=20, incomplete="use", dropout="adjust", random_state=1)
    expected = rp.refine_predict(rp.refine_fit(study, ntree=20, dropout="adjust", seed=1), study)
    np.testing.assert_allclose(
        regressor.fit(study.Y0, study.y).predict(study.Y0), np.hstack(expected)
    )
    result = rp.evaluate(study, "refine,ridge", resamples=2, ntree=20, seed=1, n_jobs=1)
    assert result.failures.empty


@pytest.mark.slow
def test_adjusting_gives_forecasts_and_effects_for_all_who_started():
    ignored, adjusted = (
        np.mean(
            [one_trial(np.random.default_rng(k), 1500, "worst", False, it) for k in range(4)], 0
        )
        for it in ("ignore", "adjust")
    )
    assert ignored[0] < -0.2
    assert ignored[3] < 0.88
    assert abs(adjusted[0]) < 0.05
    assert 0.87 < adjusted[2] < 0.93
    assert abs(adjusted[3] - 1) < 0.08


@pytest.mark.slow
def test_the_adjusted_effects_interval_has_the_width_of_its_real_spread(rng):
    options = {"treatment": "arm", "dropout": "adjust", "learner": "linear"}
    trials = (leaky_trial(rng, 90, items=2)[0] for _ in range(40))
    found = pd.DataFrame(fit(it, "arm", **options).treatment_effects().iloc[-1] for it in trials)
    stated = (found["upper"] - found["lower"]).mean() / 4
    assert 0.8 < stated / found["effect"].std() < 1.3


@pytest.mark.slow
def test_missed_visits_need_not_be_monotone_and_probabilities_are_for_all(rng):
    answers = course(rng, 3000, visits=4, lasting=0.8)
    table, missed = long(*answers), np.zeros((4, 3000), dtype=bool)
    missed[1] = rng.uniform(size=3000) < 0.2
    for visit in (2, 3):
        state = answers[visit - 1].mean(axis=1) + 0.4 * rng.normal(size=3000)
        missed[visit] = (state > 0.2) & ~missed[visit - 1]
    model = fit(table[~missed.ravel()], dropout="adjust", events={"high": "sum > 2"})
    found = forgetful(model).validate(table, resamples=20).table.set_index("item")
    assert (found.loc["sum", "bias"].abs() < 0.05 * answers[3].sum(axis=1).std()).all()
    np.testing.assert_allclose(*found.loc["high", ["rate", "probability"]].to_numpy().T, atol=0.025)
    assert mentions(str(model), "drivers", "all who started", "accuracy", "subjects seen")


def test_random_dropout_costs_nothing_even_on_a_crooked_course(rng):
    def crooked(count):
        before = course(rng, count, 4, visits=1)[0]
        return long(before, 1.5 * np.abs(before) + 0.5 * rng.normal(size=before.shape))

    table, fresh = crooked(600)[:900], crooked(2000)
    ignored, adjusted = (on_fresh(fit(table, dropout=it), fresh) for it in ("ignore", "adjust"))
    assert adjusted["r2"]["q0"] > ignored["r2"]["q0"] - 0.02 > 0.2


@pytest.mark.slow
def test_the_fit_warns_only_when_an_earlier_follow_up_foretells_who_leaves(rng):
    def warns(table):
        return "dropout=" in warned(lambda: fit(table, learner="linear", dropout="ignore"))

    assert warns(leaky_trial(rng, 300)[0])
    assert sum(warns(leaky_trial(rng, 300, "random")[0]) for _ in range(100)) <= 3
    answers = course(rng, 2000, visits=3)
    by_baseline = np.append(np.ones(4000, dtype=bool), answers[0].mean(axis=1) < 0)
    assert not warns(long(*answers)[by_baseline])


@pytest.mark.slow
def test_the_account_of_dropout_has_the_last_answers_and_each_arms_count(rng):
    table = leaky_trial(rng, 300)[0]
    model = fit(table, "arm", treatment="arm")
    last = table[table["visit"] == 2].set_index("id")
    stayed = last.index.isin(table["id"][table["visit"] == 3])
    means = last[ITEMS].sum(axis=1).groupby(stayed).mean()
    came = last["arm"][stayed].value_counts()
    lines = [" ".join(it.split()) for it in str(model).splitlines()]
    assert f"sum {means[True]:.2f} {means[False]:.2f}" in lines
    assert next(it for it in lines if it.startswith("arm: new 150")).endswith(
        f" {came['new']} ({came['new'] / 150:.0%})"
    )
    assert mentions(rp.report.model_report(model), "Means at visit 2", "visit 3")


@pytest.mark.slow
@pytest.mark.parametrize("dropout", ["ignore", "adjust"])
@pytest.mark.parametrize("empty", ["a", "c"])
def test_an_arm_with_nobody_at_a_visit_is_named_and_the_rest_is_fitted(
    rng, empty, dropout, tmp_path
):
    table = cohort(rng, 150, visits=4)
    table = table[(table["visit"] != 2) | (table["op"] != empty)]
    with pytest.warns(rp.CautionWarning, match=f"visit 2: too few in the arm '{empty}'"):
        fit(table, "op", treatment="op", dropout=dropout).save(tmp_path / "model.refine")
    model = rp.load_model(tmp_path / "model.refine")
    with pytest.warns(rp.MissingForecastWarning, match=f"arm '{empty}'"):
        found = model.predict(table, arm="*", interval=0.9, update=True)
    assert found["sum"].isna().equals((found["visit"] == 2) & (found["op"] == empty))
    effects = model.treatment_effects()
    blank = (effects["visit"] == "2") & ((effects["arm"] == empty) | (empty == "a"))
    assert effects["effect"].isna().equals(blank)
    assert effects["lower"].isna().equals(blank)
    assert "Treatment arms" in rp.report.model_report(model)


@pytest.mark.slow
def test_the_flags(gappy, tmp_path):
    gappy.assign(arm=gappy["arm"].mask(gappy["id"] == 5)).to_csv(
        data := tmp_path / "study.csv", index=False
    )
    flags = "--id id --visit visit --items q* --covariates age,op,arm --treatment arm --ntree 20"
    flags += " --incomplete use --dropout adjust"
    assert "240" in run("check", data, *flags.split()).out
    fitted = run("fit", data, *flags.split(), "--out", tmp_path)
    assert "dropout adjust" in fitted.out
    assert mentions(fitted.err, "arm", "left out", "guessed")
    run("predict", tmp_path / "model.refine", data, "--update", "--out", tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv")
    assert found["id"][found["q0"].isna()].tolist() == [5, 5]
    assert found["missing_answers"].max() >= 3


def test_a_total_that_no_visit_has_whole_is_blank(rng):
    table = long(*course(rng, 60, items=3, visits=3))
    table.loc[table["visit"] == 1, "q1"] = table.loc[table["visit"] == 2, "q2"] = np.nan
    model = fit(table)
    assert model.summary()["sum: r2"].isna().all()
    assert "At a glance" in rp.report.model_report(model)


@pytest.mark.parametrize("share", [0.03, 0.12])
def test_the_regression_to_beat_loses_nothing_by_fitting_items_with_blanks_together(
    rng, share, monkeypatch
):
    table = with_blanks(rng, cohort(rng, 200, visits=2), ITEMS, share)

    def explained():
        return fit(table, learner="linear", incomplete="use").accuracy()["regression_r2"]

    together = explained()
    monkeypatch.setattr("refine_py.core.diagnostics.regression.MOSTLY_ANSWERED", 2)
    apart = explained()
    assert not together.equals(apart)
    np.testing.assert_allclose(together, apart, atol=0.015)
    assert together.mean() > apart.mean() - 0.003


@pytest.mark.slow
def test_five_folds_state_the_accuracy_of_a_large_study():
    study = rp.read_study(rp.simulate_study(1400, 4, 2), id="id", visit="week", items="item*")
    model = rp.refine_fit(study, ntree=200, seed=1, dropout="adjust")
    assert "5-fold" in model.describe().methods
    fresh = model.validate(rp.simulate_study(6000, 4, 2, seed=1), resamples=20).table
    fresh = fresh.set_index(["visit", "item"])["r2"]
    stated = model.accuracy()["r2"]
    assert stated.mean() == pytest.approx(fresh[stated.index].mean(), abs=0.025)
