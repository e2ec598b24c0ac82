import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression
from sklearn.svm import SVR

import refine_py as rp
from benchmarks.known_truth import linear_cohort, nonlinear_cohort
from refine_py.evaluation.metrics import mean_r2
from tests.studies import read


def forecast(data, **options):
    return rp.refine_predict(rp.refine_fit(**data, ntree=30, seed=1, **options), data["Y0"])[0]


def least_squares(features, data):
    visit = data["followups"][0]
    return LinearRegression().fit(features[visit["idx0"]], visit["Yt"]).predict(features)


@pytest.mark.parametrize("learner", ["linear", LinearRegression()])
def test_a_linear_learner_reduces_to_plain_regression(data, learner):
    np.testing.assert_allclose(forecast(data, learner=learner), least_squares(data["Y0"], data))


def test_the_refitted_decoder_is_least_squares_on_the_stabilised_items(data):
    stabilized = rp.refine_fit(**data, ntree=30, seed=1).stabilize(data["Y0"])[0]
    np.testing.assert_allclose(forecast(data, decoder="refit"), least_squares(stabilized, data))


@pytest.mark.parametrize("learner", [SVR(), ExtraTreesRegressor(5)])
def test_any_regressor_works_follows_the_seed_and_cannot_be_saved(data, learner, tmp_path):
    np.testing.assert_array_equal(forecast(data, learner=learner), forecast(data, learner=learner))
    model = rp.refine_fit(**data, learner=learner, seed=1)
    assert model.accuracy()["r2"].mean() > 0.3
    with pytest.raises(rp.ModelFileError, match=f"{type(learner).__name__} cannot be saved"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def held_out_r2(X, Y, rows, **options):
    model = rp.refine_fit(X, [{"Yt": Y[rows], "idx0": rows}], ntree=200, seed=1, **options)
    return mean_r2(Y[1000:], rp.refine_predict(model, X[1000:])[0])


@pytest.mark.parametrize("bootstrap", ["by.root", "none"])
def test_the_blend_loses_nothing_on_a_nonlinear_course(bootstrap):
    X, Y = nonlinear_cohort(np.random.default_rng(0), 3000)
    forest, blend = (
        held_out_r2(X, Y, np.arange(500), learner=it, bootstrap=bootstrap)
        for it in ("forest", "blend")
    )
    assert blend > forest - 0.01


@pytest.mark.parametrize("copies", [1, 3])
def test_the_blend_gains_on_a_linear_course_even_with_repeated_subjects(copies):
    X, followups = linear_cohort(np.random.default_rng(0), 3000, 10)
    rows = np.repeat(np.arange(100), copies)
    forest, blend = (
        held_out_r2(X, followups[0]["Yt"], rows, learner=it) for it in ("forest", "blend")
    )
    assert blend > forest + 0.04


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{}, {"learner": "blend"}, {"learner": "linear"}, {"bootstrap": "none"}, {"decoder": "refit"}],
    ids=str,
)
@pytest.mark.parametrize("top_score", [3, None])
def test_intervals_cover_new_subjects(options, top_score):
    table = rp.simulate_study(4000, items=5, visits=1, top_score=top_score)
    early = table["id"] <= "P0700"
    totals = {"sum": rp.Total("item*")}
    model = rp.refine_fit(read(table[early]), ntree=100, seed=1, totals=totals, **options)
    answers = table[~early & (table["week"] == 4)].set_index("id").filter(like="item")
    answers["sum"] = answers.sum(axis=1)
    found = model.predict(table[~early], interval=0.9).set_index("id").loc[answers.index]

    def covered(names, ends):
        bounds = ((answers[it], found[f"{it}_lower"], found[f"{it}_upper"]) for it in names)
        return np.mean([given.between(low, high, ends).mean() for given, low, high in bounds])

    # On a scale of steps the level lies between the shares with and without the ends. On a
    # continuous one, those are the same.
    for names, tolerance in ((["sum"], 0.03), (list(answers)[:-1], 0.02)):
        assert covered(names, "neither") - tolerance <= 0.9 <= covered(names, "both") + tolerance


def test_a_total_reverses_on_the_given_scale(table):
    totals = {"pair": rp.Total("item01,item02", "item02", scale=(0, 8))}
    found = rp.refine_fit(read(table), ntree=20, totals=totals).predict(table)
    np.testing.assert_allclose(found["pair"], found["item01"] + 8 - found["item02"])
    with pytest.raises(rp.InputError, match="no column 'item03'"):
        rp.refine_fit(read(table), totals={"pair": rp.Total("item01,item02", "item03")})


def test_too_few_subjects_give_the_whole_range(data):
    model = rp.refine_fit(**data, ntree=50, seed=1)
    answers = np.vstack([data["Y0"][:, :3], *(visit["Yt"] for visit in data["followups"])])
    assert (model.predict_interval(data["Y0"], 0.99)[0]["upper"] == answers.max(axis=0)).all(
        axis=None
    )
    assert np.isfinite(model.predict_interval(data["Y0"], 0.9)[0]).all(axis=None)
    with pytest.raises(rp.InputError, match=r"0\.5 to 0\.99"):
        model.predict_interval(data["Y0"], 90)
