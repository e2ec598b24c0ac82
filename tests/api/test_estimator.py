import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import refine_py as rp
from tests.studies import read


@parametrize_with_checks([rp.RefineRegressor(ntree=20, n_jobs=1)])
@pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture
def study(table):
    return read(table)


def regressor(**options):
    return rp.RefineRegressor(ntree=20, random_state=4, **options)


def test_random_state_is_seed_and_predictions_mirror_y(study):
    assert study.y.isna().any(axis=None)
    expected = np.hstack(rp.refine_predict(rp.refine_fit(study, ntree=20, seed=4), study.Y0))
    found = regressor().fit(study.Y0, study.y).predict(study.Y0.iloc[:, ::-1])
    np.testing.assert_array_equal(found, expected)
    assert found.columns.equals(study.y.columns)
    assert found.index.equals(study.Y0.index)
    by_item = study.y.sort_index(axis=1, level="item")
    assert regressor().fit(study.Y0, by_item).predict(study.Y0).equals(found[by_item.columns])


def test_text_covariates_are_encoded(table, study):
    X = table[table["week"] == 0].drop(columns="week").set_index("id")
    expected = regressor().fit(study.Y0, study.y).predict(study.Y0)
    np.testing.assert_array_equal(regressor().fit(X, study.y).predict(pl.from_pandas(X)), expected)


def test_a_plain_y_is_one_visit(study):
    X, y = study.Y0, study.y["4"]
    assert regressor(z_idx=[4, 5]).fit(X.to_numpy(), y.to_numpy()).predict(X.to_numpy()).shape == (
        90,
        4,
    )
    assert regressor().fit(X, y["item02"]).predict(X).name == "item02"
    assert regressor().fit(X, y["item02"].to_numpy()).predict(X).shape == (90,)


@pytest.mark.parametrize(
    "options", [{}, {"decoder": "refit"}, {"learner": "blend", "reconstruction": "pooled"}], ids=str
)
def test_labelled_parts_and_contributions_add_up_to_the_forecast(study, options):
    fitted = regressor(**options).fit(study.Y0, study.y)
    forecasts = fitted.predict(study.Y0)
    decoded = fitted.stabilize(study.Y0)["8"] @ fitted.beta_["8"] + fitted.intercept_["8"]
    np.testing.assert_allclose(decoded, fitted.predict(study.Y0, bounded=False)["8"])
    np.testing.assert_allclose(decoded.clip(0, 3), forecasts["8"])
    np.testing.assert_allclose(
        fitted.contributions(study.Y0).groupby("subject").sum(), forecasts, atol=1e-12
    )
    assert list(fitted.B_["4"].columns) == list(fitted.a_["4"].index) == study.items


def test_intervals_surround_the_forecasts(study):
    fitted = regressor().fit(study.Y0, study.y)
    found = fitted.predict_interval(study.Y0, 0.8)
    assert found["forecast"].equals(fitted.predict(study.Y0))
    assert (found["lower"] <= found["forecast"]).all(axis=None)
    assert (found["forecast"] <= found["upper"]).all(axis=None)
    np.testing.assert_array_equal(
        found["upper"]["8"], fitted.model_.predict_interval(study, 0.8)[1]["upper"]
    )


def test_scores_skip_missed_visits(study):
    fitted = regressor().fit(study.Y0, study.y)
    forecasts = fitted.predict(study.Y0)
    correlation = study.y.corrwith(forecasts).mean()
    r2 = (1 - ((study.y - forecasts) ** 2).mean() / study.y.var(ddof=0)).mean()
    assert rp.forward_correlation_scorer(fitted, study.Y0, study.y) == pytest.approx(correlation)
    assert fitted.score(study.Y0, study.y) == pytest.approx(r2)


@pytest.mark.filterwarnings("ignore::refine_py.OutOfRangeWarning")
def test_model_selection_with_dropout(study):
    pipeline = make_pipeline(StandardScaler(), regressor(z_idx=[4, 5]))
    assert (cross_val_score(pipeline, study.Y0, study.y, cv=3) > 0).all()
    grid = {"refineregressor__nodesize": [3, 25]}
    search = GridSearchCV(pipeline, grid, scoring=rp.forward_correlation_scorer, cv=3)
    assert search.fit(study.Y0, study.y).best_params_ == {"refineregressor__nodesize": 3}


def test_a_partly_answered_visit_is_used_unless_asked_otherwise(study):
    y = study.y.copy()
    y.iloc[study.followups[0]["idx0"][0], 0] = np.nan
    with pytest.warns(rp.DroppedRowsWarning):
        dropped = regressor(incomplete="drop").fit(study.Y0, y)
    imputed = regressor(incomplete="impute").fit(study.Y0, y)
    assert (
        regressor()
        .fit(study.Y0, y)
        .model_.accounting["used"]
        .equals(imputed.model_.accounting["used"])
    )
    assert imputed.model_._model.visits[0].subjects == dropped.model_._model.visits[0].subjects + 1


def test_unclear_covariates_are_refused(study):
    with pytest.raises(rp.InputError, match="z_idx"):
        regressor().fit(study.Y0, pd.DataFrame(study.y["4"]).rename(columns={"item01": "other"}))


@pytest.mark.parametrize("front", ["estimator", "matrices"])
def test_rows_that_were_drawn_again_are_held_out_together_and_no_tree_changes(front):
    rng = np.random.default_rng(0)
    (X, y), drawn = rng.normal(size=(2, 70, 4)), rng.integers(70, size=200)
    if front == "estimator":
        model = rp.RefineRegressor(ntree=200, random_state=1).fit(X[drawn], y[drawn]).model_
    else:
        model = rp.refine_fit(X[drawn], [{"Yt": y[drawn], "idx0": range(200)}], ntree=200, seed=1)
    repeats = rp.refine_fit(X, [{"Yt": y[drawn], "idx0": drawn}], ntree=200, seed=1)
    np.testing.assert_array_equal(rp.refine_predict(model, X), rp.refine_predict(repeats, X))
    assert model.summary()["r2"].item() == pytest.approx(repeats.summary()["r2"].item())
    assert model.summary()["r2"].item() < 0


def test_without_feature_names_the_columns_go_by_position(study):
    X = study.Y0.iloc[:, ::-1]
    regressor = rp.RefineRegressor(ntree=5, random_state=1).fit(X, study.y)
    expected = regressor.predict(X)
    # As shap does.
    regressor.feature_names_in_ = None
    np.testing.assert_array_equal(regressor.predict(X.to_numpy()), expected)
