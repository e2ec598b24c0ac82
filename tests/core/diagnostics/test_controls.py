"""Each printed figure: shuffled data give chance, and the stated value holds for fresh subjects."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_predict

import refine_py as rp
from benchmarks.simulations import course, fit, long, on_fresh, ratings
from refine_py.core.diagnostics import regression
from refine_py.core.diagnostics.held_out import held_out_forecasts
from refine_py.core.linear.ridge import PENALTIES
from tests.command import run
from tests.messages import mentions, says
from tests.released import stored

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
MEAN, LOW = "(mean of items)", {"low": "sum < 8"}


def predictors_of(answers, taught):
    """For the total's regression, in the standard scores of those `taught`."""
    scores, own = (answers - taught.mean(axis=0)) / taught.std(axis=0), answers.sum(axis=1)[:, None]
    others = [np.zeros((len(own), 0)), scores.mean(axis=1, keepdims=True)]
    return regression.Predictors(scores, own / taught.sum(axis=1).std(), others, np.array([True]))


@pytest.fixture
def rng():
    return np.random.default_rng(24)


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["forest", "linear", "blend"])
def test_shuffled_data_give_chance(rng, learner):
    found = []
    for _ in range(25):
        model = fit(long(*ratings(course(rng, 45, lasting=0))), events=LOW, learner=learner)
        own, event = model.accuracy().loc["1"], model.event_accuracy().iloc[0]
        found.append([event.auc - 0.5, own.r2.mean(), own.regression_r2.mean(), own.slope.mean()])
    assert (np.mean(found, axis=0) < [0.01, 0, 0, 0.1]).all()
    assert np.mean(found, axis=0)[0] > -0.1


def test_items_with_different_means_do_not_pass_for_calibration(rng):
    model = fit(long(*ratings(course(rng, 600, lasting=0)) + np.arange(6)))
    lines = rp.report.plot_observed(model, 1).get_lines()
    tenths = next(it for it in lines if it.get_label() == "mean answer")
    assert abs(np.polyfit(*tenths.get_data(), 1)[0]) < 0.25
    pyplot.close("all")


def with_gaps(rng, answers):
    return np.where(rng.random(answers.shape) < 0.08, np.nan, answers)


# Each has a stage that the folds share, at a size where that would show.
SHORTCUTS = {
    "B, with many items": ({"items": 20}, {}),
    "B, under a linear learner": ({"items": 8}, {"learner": "linear"}),
    "the blend's weight": ({"items": 2}, {"learner": "blend"}),
    "the imputer": ({}, {"incomplete": "impute"}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SHORTCUTS)
def test_stated_figures_hold_for_fresh_subjects(rng, name):
    (shape, options), gaps = SHORTCUTS[name], []
    events = {"low": f"sum < {1.3 * shape.get('items', 6)}"}
    for _ in range(25):
        answers = ratings(course(rng, 80, lasting=0.7, **shape))
        answers = with_gaps(rng, answers) if "incomplete" in options else answers
        model = fit(long(*answers), events=events, **options)
        fresh = on_fresh(model, long(*ratings(course(rng, 600, lasting=0.7, **shape))))
        own, event = model.accuracy().loc["1"], model.event_accuracy().iloc[0]
        gaps.append(
            [
                model.summary().r2.item() - fresh.r2[MEAN],
                own.coverage["sum"] - fresh.coverage["sum"],
                event.auc - fresh.auc["low"],
                fresh.brier["low"] - event.brier,
            ]
        )
    assert (np.mean(gaps, axis=0) < 0.02).all()
    assert (np.mean(gaps, axis=0) > -0.08).all()


@pytest.mark.slow
@pytest.mark.parametrize("lasting", [0, 0.7])
def test_a_large_cohorts_refits_may_share_their_tuning(rng, lasting):
    model = fit(long(*ratings(course(rng, 560, lasting=lasting))), learner="compact", ntree=200)
    cohort, options = model._diagnostics.training.cohort, model._model.options
    shared, own = (
        held_out_forecasts(cohort, options, model._model, roughly=it)[0] for it in (True, False)
    )
    answers = cohort.visits[0].values
    assert 0 < abs(r2_score(answers, shared) - r2_score(answers, own)) < 0.003


@pytest.mark.slow
def test_idle_arms_do_not_flatter(rng):
    def trial(count):
        return long(*rng.integers(0, 5, (2, count, 8)), arm=np.resize(list("ABCDEFGH"), count))

    models = [fit(trial(56), "arm", treatment="arm") for _ in range(15)]
    gaps = [it.summary().r2.item() - on_fresh(it, trial(400)).r2[MEAN] for it in models]
    assert abs(np.mean(gaps)) < 0.05
    assert not any(it._diagnostics.cautions for it in models)


@pytest.mark.slow
@pytest.mark.parametrize("lasting", [0, 0.4, 0.7])
def test_the_intervals_for_r2_and_for_the_difference_cover(rng, lasting):
    covered = []
    for _ in range(60):
        taught, (before, after) = (ratings(course(rng, it, lasting=lasting)) for it in (60, 4000))
        model = fit(long(*taught))
        old, new = (predictors_of(answers, taught[0]) for answers in (taught[0], before))
        line = regression.fitted(old, taught[1].sum(axis=1, keepdims=True), new)
        guesses = rp.refine_predict(model, before)[0], line
        ours, theirs = (r2_score(after.sum(axis=1), it.sum(axis=1)) for it in guesses)
        own = model.accuracy().loc["1"].loc["sum"]
        covered.append(
            [
                own.r2_lower <= ours <= own.r2_upper,
                own.difference_lower <= ours - theirs <= own.difference_upper,
            ]
        )
        assert own.r2_upper - own.r2_lower < 1.2
    assert np.mean(covered, axis=0).min() >= 0.88


def test_the_simple_regressions_are_scikit_learns(rng):
    (before, after), terms = course(rng, 40, items=2), rng.normal(size=(40, 2))
    after -= after.mean(axis=0)
    found = regression._simple(terms, before, terms[:3] + 1, before[:3] + 1, after)
    for item, answers in enumerate(after.T):
        features = np.column_stack([terms, before[:, item]])
        left_out = cross_val_predict(LinearRegression(), features, answers, cv=40)
        np.testing.assert_allclose(answers - found.errors[:, item], left_out, atol=1e-3)
        new = LinearRegression().fit(features, answers).predict(features[:3] + 1)
        np.testing.assert_allclose(found.forecasts[:, item], new, atol=1e-3)


def test_the_ridge_is_scikit_learns(rng):
    before, after = course(rng, 40)
    before = (before - before.mean(axis=0)) / before.std(axis=0)
    centred = after - after.mean(axis=0)
    found = after - regression._ridge(before, before)(centred).errors

    def without(row, penalty):
        rest = np.arange(40) != row
        return Ridge(40 * penalty).fit(before[rest], after[rest]).predict(before[[row]])[0]

    penalty = min(PENALTIES, key=lambda it: np.abs(without(0, it) - found[0]).max())
    np.testing.assert_allclose(found, [without(row, penalty) for row in range(40)], atol=1e-9)


@pytest.mark.slow
def test_updated_forecasts_gain_and_their_intervals_cover(rng):
    found = []
    for _ in range(15):
        model = fit(long(*ratings(course(rng, 50, visits=3, lasting=0.7))))
        new = long(*ratings(course(rng, 500, visits=3, lasting=0.7)))
        plain, updated = (on_fresh(model, new, update=it).loc["sum"] for it in (False, True))
        found.append([updated.r2 - plain.r2, updated.coverage])
    assert (np.mean(found, axis=0) > [0.1, 0.88]).all()


def test_an_update_with_too_few_subjects_says_so(rng):
    table = long(*ratings(course(rng, 14, visits=3)))
    with pytest.warns(rp.CautionWarning, match=says("update", "visit 2 from 1")):
        fit(table).predict(table, update=True)


def test_a_fold_that_fails_is_reported(rng, tmp_path):
    table = long(
        *course(rng, 40), arm=np.repeat(list("AB"), 20), site=np.repeat(list("xyz"), [20, 10, 10])
    )
    with pytest.warns(rp.CautionWarning, match=says("arm's effect", "one site", "no interval")):
        model = fit(table, "arm", "site", treatment="arm")
    assert model.treatment_effects()["lower"].isna().all()
    with pytest.warns(rp.CautionWarning, match=says("1 of 3 folds", "20 subjects")):
        model.save(tmp_path / "model")
    assert "1 of 3 folds" in str(rp.load_model(tmp_path / "model"))


def test_held_out_forecasts_give_the_stated_figures(rng):
    answers = ratings(course(rng, 150))
    answers[1, :9, 0] = np.nan
    table = long(*answers, sex=np.resize(["f", "m"], 150))
    model = fit(table, "sex", incomplete="impute", events=LOW)
    found = model.held_out().reset_index()
    given = (
        found.pivot(index="id", columns="item", values="observed").rename(index=int).sort_index()
    )
    np.testing.assert_array_equal(given.filter(like="q"), answers[1])
    own = found[(found["item"] == "sum") & (found["id"].astype(int) % 2 == 1)].dropna()
    stated = model.accuracy(by="sex").loc["m", "1", "sum"]
    expected = {
        "subjects": 75 - 4,
        "r2": r2_score(own.observed, own.forecast),
        "bias": (own.forecast - own.observed).mean(),
        "slope": np.polyfit(own.forecast, own.observed, 1)[0],
        "coverage": own.observed.between(own.lower, own.upper).mean(),
    }
    assert stated[list(expected)].to_dict() == pytest.approx(expected)
    events = found[found["item"] == "low"].dropna(subset="observed")
    assert model.event_accuracy().brier.item() == pytest.approx(
        ((events.forecast - events.observed) ** 2).mean()
    )
    assert model.event_accuracy(by="sex")["subjects"].sum() == 141


def test_fit_writes_them_and_the_model_file_does_not_hold_them(rng, tmp_path):
    long(*ratings(course(rng, 60)), sex=np.resize(["f", "m"], 60)).to_csv(csv := tmp_path / "s.csv")
    flags = "--id", "id", "--visit", "visit", "--items", "q*", "--covariates", "sex", "--ntree", 20
    shown = run("fit", csv, *flags, "--by", "sex", "--out", tmp_path).out
    assert re.search("Participants' data.*held_out.csv", shown)
    assert "regression's" in shown
    assert "Regression R²" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert len(pd.read_csv(tmp_path / "held_out.csv")) == 60 * 6
    assert set(pd.read_csv(tmp_path / "accuracy.csv")["group"]) == {"(all)", "f", "m"}
    model = rp.load_model(tmp_path / "model.refine")
    assert model.accuracy()["r2_lower"].notna().all()
    with pytest.raises(rp.InputError, match=says("training data", "again")):
        model.held_out()


def test_an_earlier_releases_model_says_which_figures_flatter_it():
    def report(name):
        return rp.report.model_report(rp.load_model(stored.HERE / "5be1ad7" / f"{name}.refine"))

    assert all(
        it in report("clinical compact") for it in ("AUC, Brier", "effects came", "share it")
    )
    assert mentions(report("imputed"), "flatter", "imputed answers")
    assert "flatter" not in report("forest")


def varying_trial(rng, count, interaction):
    before, after = course(rng, count, lasting=0.7)
    treated = np.arange(count) % 2
    after += treated[:, None] * (interaction * before - 0.5)
    return long(before, after, arm=treated)


def test_an_effect_that_varies_with_the_baseline(rng, tmp_path):
    table, new = varying_trial(rng, 300, -0.5), varying_trial(rng, 2000, -0.5)
    with pytest.warns(rp.CautionWarning, match="calibration differs.*interaction=True"):
        (plain := fit(table, "arm", treatment="arm", learner="blend")).accuracy()
    model = fit(table, "arm", treatment="arm", learner="blend", interaction=True)
    assert model.accuracy(by="arm")["slope"].xs("sum", level="item").between(0.6, 1.4).all()
    assert "calibration differs" not in str(model)
    assert on_fresh(model, new).r2[MEAN] > on_fresh(plain, new).r2[MEAN] + 0.04
    model.save(tmp_path / "model")
    assert rp.load_model(tmp_path / "model").predict(new).equals(model.predict(new))
    parts = model.contributions(new[:4]).groupby("subject").sum()
    np.testing.assert_allclose(parts, model.predict(new[:4]).filter(like="q"))


@pytest.mark.slow
def test_the_interactions_intervals_cover_and_one_effect_raises_no_alarm(rng):
    covered, alarms = [], 0
    for _ in range(40):
        model = fit(
            varying_trial(rng, 100, -0.3),
            "arm",
            treatment="arm",
            learner="linear",
            interaction=True,
        )
        found = model.treatment_effects()[:-1]
        covered += list((found.interaction_lower < -0.3) & (found.interaction_upper > -0.3))
        plain = fit(varying_trial(rng, 100, 0), "arm", treatment="arm", learner="linear")
        plain.accuracy()
        alarms += bool(plain._diagnostics.cautions)
    assert 0.91 < np.mean(covered) < 0.99
    assert alarms <= 1


def test_imputed_answers_leave_a_total_whole(rng):
    answers = ratings(course(rng, 200))
    answers[:, :40, 2] = np.nan
    model = fit(long(*answers), incomplete="impute", events={"under": "sum < 5", "to": "sum <= 4"})
    found = model.predict(long(*answers[:1]), interval=0.8)
    assert found["under"].equals(found["to"])
    assert (found["sum_upper"] % 1 == 0).all()


UNITS = {
    "thirds": (100 / 3, lambda it: it),
    "thirds, rounded": (100 / 3, lambda it: it.round(2)),
    "tenths, in float32": (0.1, lambda it: it.astype(np.float32).astype(float)),
    "tiny": (1e-7, lambda it: it),
    "huge": (1e7, lambda it: it),
}


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["linear", "compact"])
@pytest.mark.parametrize("name", UNITS)
def test_a_change_of_units_changes_no_probability(name, learner):
    (unit, saved), rng = UNITS[name], np.random.default_rng(1)
    answers = ratings(course(rng, 300, items=3)).clip(max=3)

    def forecasts(unit, values):
        limits = {"top": ("q1 >=", 3), "one": ("q1 =", 1), "low": ("sum <", 4)}
        events = {k: f"{rule} {it * unit:.12f}" for k, (rule, it) in limits.items()}
        model = fit(
            long(*values), events=events | {"half": "sum <= 50%"}, learner=learner, ntree=20
        )
        found = model.predict(long(*values), interval=0.9)
        inside = (found["q0_lower"] <= values[1, :, 0]) & (values[1, :, 0] <= found["q0_upper"])
        return found[[*events, "half"]], inside.mean()

    (plain, expected), (other, covered) = (
        forecasts(1, answers),
        forecasts(unit, saved(answers * unit)),
    )
    # A compact model rounds its summaries, to other points in other units.
    np.testing.assert_allclose(other, plain, atol=1e-3 if learner == "linear" else 0.1)
    assert covered == pytest.approx(expected, abs=0.004 if learner == "linear" else 0.03)


def test_no_percentage_of_a_baseline_of_nought(rng):
    table = long(*ratings(course(rng, 100, items=2)) - 1)
    with pytest.warns(rp.MissingForecastWarning, match=says("baseline", "0 or less")):
        found = fit(table, events={"half": "sum <= 50%"}).predict(table)
    assert found["half"].isna().tolist() == (table.q0 + table.q1 <= 0)[:100].tolist()


def test_bounded_forecasts_are_on_the_scale_and_in_their_intervals(rng):
    table = long(*ratings(course(rng, 200, visits=3, lasting=0.9) - 1), arm=np.arange(200) % 2)
    totals = {"sum": rp.Total("q*", reverse="q0", scale=(0, 4))}
    model = fit(table, "arm", treatment="arm", learner="blend", totals=totals)
    with pytest.warns(rp.OutOfRangeWarning, match="off the scale.*bounded=True"):
        plain = model.predict(table, interval=0.5, update=True, bounded=False)
    found, items = model.predict(table, interval=0.5, update=True), model.items
    assert found[items].equals(plain[items].clip(0, 4))
    np.testing.assert_allclose(found["sum"], found[items[1:]].sum(axis=1) + 4 - found["q0"])
    for name in (*items, "sum"):
        assert found[name].between(found[f"{name}_lower"], found[f"{name}_upper"]).all()
