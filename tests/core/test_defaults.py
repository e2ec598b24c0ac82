"""By default a fit is right where the truth is known, and says if that is not R's way."""

import ast
import pickle
import re
import shlex

import numpy as np
import pandas as pd
import pytest

import refine_py as rp
from benchmarks import defaults
from benchmarks.simulations import course, fit, long, ratings
from tests.command import run
from tests.messages import mentions, says

pytestmark = [
    pytest.mark.filterwarnings("ignore::refine_py.RefineWarning"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]
READING = defaults.READING


@pytest.fixture
def rng():
    return np.random.default_rng(33)


@pytest.mark.parametrize("options", [{}, {"learner": "blend"}, {"reconstruction": "pooled"}])
@pytest.mark.parametrize("treatment", [None, "arm"])
def test_an_item_that_ends_constant_is_forecast_so_and_spoils_no_total(rng, treatment, options):
    answers = 1 + ratings(course(rng, 150, 4))
    answers[1, :, 2] = 4
    table = long(*answers, arm=np.resize(["a", "b", "c"], 150))
    model = fit(table, "arm", treatment=treatment, **options)
    np.testing.assert_allclose(model.predict(table, bounded=False)["q2"], 4, atol=1e-6)
    assert model.accuracy().loc[("1", "sum"), "r2"] > 0.15


def test_at_full_rank_the_intercept_changes_no_bit(rng):
    table = long(*ratings(course(rng, 100, 4)))
    ours, theirs = (fit(table, intercept=way).predict(table) for way in ("restore", "r"))
    pd.testing.assert_frame_equal(ours, theirs, check_exact=True)


@pytest.mark.slow
@pytest.mark.parametrize(("subjects", "strength"), [(100, 1.6), (300, 0.4), (300, 1.6)])
def test_little_bias_is_left_after_dropout(subjects, strength):
    bias, _ = np.mean(defaults.repeated(defaults.dropout_bias, 40, subjects, strength, n_jobs=1), 0)
    assert abs(bias) < 0.05


@pytest.mark.slow
def test_that_bias_is_large_where_dropout_is_ignored():
    found = defaults.repeated(defaults.dropout_bias, 20, 300, 1.6, "ignore", n_jobs=1)
    assert np.mean(found, axis=0)[0] < -0.15


@pytest.mark.slow
@pytest.mark.parametrize("subjects", [100, 400])
def test_where_people_leave_at_random_most_studies_keep_rs_numbers(subjects):
    adjusted = np.array(defaults.repeated(defaults.dropout_bias, 60, subjects, 0.0, n_jobs=1))[:, 1]
    assert adjusted.mean() <= 0.2


def test_a_treatment_is_always_adjusted_and_matrices_never_are(rng):
    answers = course(rng, 300, 3, visits=3, lasting=0.8)
    at_random = defaults.thinned(rng, answers, 0).assign(arm=lambda rows: rows["id"] % 2)
    assert "dropout adjust" in fit(at_random, "arm", treatment="arm").describe_options()
    study = rp.read_study(defaults.thinned(rng, answers, 3), **READING)
    own, matrices = (study,), (study.Y0, study.followups, study.z_idx)
    auto, ignore, in_r = (
        rp.refine_predict(rp.refine_fit(*data, ntree=5, seed=1, **options), study.Y0)[-1]
        for data, options in ((own, {}), (own, {"dropout": "ignore"}), (matrices, {}))
    )
    np.testing.assert_array_equal(in_r, ignore)
    assert auto.mean() > ignore.mean() + 0.1


def cross_effects(rng, dropout):
    """Only q0 predicts another item: it adds 0.3 to q1 at the last visit."""
    answers = course(rng, 600, 3, visits=3, lasting=0.8)
    answers[2, :, 1] += 0.3 * answers[0, :, 0]
    table = defaults.thinned(rng, answers, 4)
    found = fit(table, ntree=2, dropout=dropout).drivers().loc["2"]
    truth = 0.64 * np.eye(3) + [[0, 0.3, 0], [0, 0, 0], [0, 0, 0]]
    errors = found["effect"].to_numpy() - truth.ravel()
    covered = (found["lower"] <= truth.ravel()) & (truth.ravel() <= found["upper"])
    return errors.mean(), covered.mean(), found.loc[("q0", "q1"), "supported"]


@pytest.mark.slow
def test_drivers_are_about_all_who_started():
    auto, ignore = (
        np.mean(defaults.repeated(cross_effects, 40, way, n_jobs=1), axis=0)
        for way in ("auto", "ignore")
    )
    assert abs(auto[0]) < 0.005 < -ignore[0]
    assert 0.92 < auto[1] < 0.98
    assert auto[2] == 1


@pytest.mark.parametrize("shift", [0, 0.5])
def test_a_recalibration_is_for_all_who_started(rng, shift):
    answers = course(rng, 2000, 4, visits=4, lasting=0.8)
    home, away = answers[:, :1000], answers[:, 1000:]
    away[1:] += shift
    model = fit(defaults.thinned(rng, home, 2), ntree=20)
    local = model.recalibrate(defaults.thinned(rng, away, 2))
    errors = rp.refine_predict(local, away[0])[-1] - away[-1]
    assert abs(errors.mean()) < 0.05


def floor_trial(rng):
    answers = ratings(course(rng, 200, 3) - 1)
    answers[1, ::2] = (answers[1, ::2] - 1).clip(0)
    return long(*answers, arm=np.resize(["drug", "none"], 200))


@pytest.mark.parametrize("learner", ["forest", "compact"])
def test_forecasts_accuracy_and_explanations_are_of_the_same_bounded_numbers(rng, learner):
    table = floor_trial(rng)
    model = fit(table, "arm", treatment="arm", learner=learner, ntree=20)
    items = ["q0", "q1", "q2"]
    forecasts, own = model.predict(table), model.predict(table, bounded=False)
    assert (own[items] < 0).any(axis=None)
    np.testing.assert_array_equal(forecasts[items], own[items].clip(0, 4))
    np.testing.assert_allclose(forecasts["sum"], forecasts[items].sum(axis=1))
    np.testing.assert_allclose(rp.refine_predict(model, table)[0], own[items])
    lowest = own["q0"].idxmin()
    parts = model.explain(table[table["id"] == lowest])
    np.testing.assert_allclose(
        parts.sum(), forecasts.loc[lowest, [*items, "sum"]].astype(float), atol=1e-9
    )
    assert model.held_out()["forecast"].min() == 0


def test_no_term_of_the_equation_has_a_columns_name(rng):
    table = long(*ratings(course(rng, 120, 2)), age=rng.normal(size=120))
    first = fit(table, "age", learner="compact", ntree=10).equation().reset_index()["term"]
    taken = [term for term in first if term.isidentifier()][:12]
    table = table.assign(**{name: np.tile(rng.normal(size=120), 2) for name in taken})
    terms = fit(table, taken, learner="compact", ntree=10).equation().reset_index()["term"]
    assert taken
    assert not {*terms} & {*table}


@pytest.mark.parametrize("learner", ["forest", "blend", "linear", "compact"])
@pytest.mark.parametrize("rare", ["a", "z"])
def test_a_rare_level_has_no_effect_and_is_no_reference(rng, learner, rare):
    answers, clinic = course(rng, 120, 3), np.resize(["m", "n", "n"], 120)
    answers[1, :3] += 6
    clinic[:3] = rare
    table = long(*answers, clinic=clinic)
    model = fit(table, "clinic", learner=learner, ntree=20, accept="far-values")
    stand_in = {"a": "n", "z": "m"}[rare]
    in_rare, in_other = (model.predict(table.assign(clinic=own)) for own in (rare, stand_in))
    assert in_rare["sum"].notna().all()
    # In a compact model, a rare reference lies between the other levels.
    tolerance = 0.5 if (learner, rare) == ("compact", "a") else 1e-9
    assert abs((in_rare["sum"] - in_other["sum"]).mean()) < tolerance
    groups = model.drivers().reset_index().query("source.str.startswith('clinic')")
    assert set(zip(groups["source"], groups["reference"], strict=True)) == {("clinic=n", "m")}


def test_a_level_of_ten_keeps_its_effect(rng):
    answers, clinic = course(rng, 120, 3), np.resize(["m", "n"], 120)
    answers[1, :10] += 3
    clinic[:10] = "z"
    table = long(*answers, clinic=clinic)
    model = fit(table, "clinic", learner="linear")
    in_z, in_n = (model.predict(table.assign(clinic=level))["q0"].mean() for level in "zn")
    assert in_z - in_n > 2


@pytest.mark.parametrize("codes", [[10, 20, 30], ["low", "mid", "top"]])
def test_arms_are_groups_in_the_drivers_however_they_are_coded(rng, codes):
    answers, arm = course(rng, 900, 2), np.resize(codes, 900)
    answers[1, arm == codes[1]] += 1
    found = fit(long(*answers, arm=arm), "arm", treatment="arm", ntree=2).drivers()
    found = found.loc["1"].xs("q0", level="target").filter(like="arm", axis=0)
    assert found.index.tolist() == [f"arm={code}" for code in codes[1:]]
    assert set(found["reference"]) == {str(codes[0])}
    np.testing.assert_allclose(found["effect"], [1, 0], atol=0.2)


def total_alone(before, after):
    """Leave-one-out R2 of the later total on the baseline total."""
    x, y = before.sum(axis=1), after.sum(axis=1)
    left_out = [
        np.polyval(np.polyfit(np.delete(x, k), np.delete(y, k), 1), x[k]) for k in range(len(x))
    ]
    return 1 - np.mean((y - left_out) ** 2) / y.var()


@pytest.mark.slow
def test_in_small_studies_the_regression_is_as_good_as_one_on_the_total(rng):
    gains = []
    for _ in range(25):
        answers = ratings(course(rng, 50, 20))
        stated = fit(long(*answers), ntree=30).accuracy().loc[("1", "sum"), "regression_r2"]
        gains.append(stated - total_alone(*answers))
    assert np.mean(gains) > -0.005


def test_where_items_differ_the_regression_beats_that(rng):
    answers = course(rng, 500, 6, lasting=0)
    answers[1] += answers[0, :, :1] - answers[0, :, 1:2]
    stated = fit(long(*answers), ntree=30).accuracy().loc[("1", "sum"), "regression_r2"]
    assert stated > total_alone(*answers) + 0.5


@pytest.mark.parametrize("rule", ["sum <= 50", "sum > 12", "sum >= 0", "q0 = 1.5", "q1 < 0"])
def test_an_event_that_is_certain_or_impossible_is_refused(rng, rule):
    with pytest.raises(rp.InputError, match=says("event", "answer")):
        fit(long(*ratings(course(rng, 100, 3) + 0.5)), events={"rule": rule})


def test_an_event_that_is_possible_but_unseen_is_fitted(rng):
    answers = ratings(course(rng, 100, 6))
    assert answers[1].sum(axis=1).max() < 24
    model = fit(long(*answers), events={"worst": "sum >= 24"}, ntree=5)
    assert model.event_accuracy()["rate"].item() == 0


def needing(rng, causes):
    """A study that calls for these corrections."""
    answers, clinic = (
        1 + ratings(course(rng, 300, 3, visits=4, lasting=0.8)),
        np.resize(["a", "b"], 300),
    )
    if "level" in causes:
        answers[3, :, 0] = 2
    if "blank" in causes:
        answers[0, ::20, 1] = np.nan
    if "under 10" in causes:
        clinic[:4] = "c"
    table = long(*answers, clinic=clinic)
    if "dropout" in causes:
        table = table.drop(
            table.query("visit == 3 and id in @table.query('visit == 2 and q2 > 2').id").index
        )
    if "left out" in causes:
        table = table.query("visit != 1 or id < 6")
    return table


CAUSES = "blank", "dropout", "level", "under 10", "left out"


@pytest.mark.parametrize("causes", [(), *([cause] for cause in CAUSES), CAUSES], ids="+".join)
def test_a_fit_says_whether_it_is_rs_and_its_advice_makes_it_so(rng, causes, tmp_path):
    (table := needing(rng, causes)).to_csv(csv := tmp_path / "study.csv", index=False)
    reading = READING | {"covariates": "clinic"}
    flags = [part for name, value in reading.items() for part in (f"--{name}", value)]

    def line_of(*further):
        shown = run(
            "fit",
            csv,
            *flags,
            "--ntree",
            5,
            "--seed",
            4,
            "--resamples",
            0,
            "--out",
            tmp_path,
            *further,
        ).out
        return re.search("These forecasts are .*", shown)[0]

    line = line_of()
    assert mentions(line, *causes, "seed 4")
    assert ("not R's" in line) == bool(causes)
    if causes:
        advice = re.search(r"For R's, pass (.*?)(, with --no-bounded to predict)?\.$", line)[1]
        line = line_of(*shlex.split(advice))
    assert "are R's" in line
    unbounded = ["--no-bounded"] if "--no-bounded" in line else []
    run("predict", tmp_path / "model.refine", csv, *unbounded, "--out", tmp_path / "ours.csv")
    # R's matrices are the complete forms, and the parity suite shows that they give R's numbers.
    study = rp.read_study(table, **reading, incomplete="drop")
    in_r = rp.refine_fit(study.Y0, study.followups, study.z_idx, ntree=5, seed=4, intercept="r")
    ours = pd.read_csv(tmp_path / "ours.csv").dropna()[study.items]
    np.testing.assert_allclose(ours, np.vstack(rp.refine_predict(in_r, study.Y0)), atol=1e-9)


def test_in_python_that_advice_is_arguments(rng):
    table = needing(rng, CAUSES)
    line = re.search("These forecasts are .*", str(fit(table, "clinic", ntree=5)))[0]
    reading, fitting = (
        {own.arg: own.value.value for own in ast.parse(f"f({text})").body[0].value.keywords}
        for text in re.search("pass (.*) to read_study, and (.*) to refine_fit", line).groups()
    )
    study = rp.read_study(table, **READING, covariates="clinic", **reading)
    assert "are R's" in str(rp.refine_fit(study, ntree=5, seed=1, **fitting))


def test_a_pickled_description_holds_no_answers(rng):
    answers = course(rng, 60, 2)
    content = pickle.dumps(fit(long(*answers), ntree=2, learner="compact").describe())
    assert not any(value.tobytes() in content for value in answers.ravel())
