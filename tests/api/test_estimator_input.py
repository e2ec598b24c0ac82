"""X and y as people really make them."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import refine_py as rp
from tests.messages import says
from tests.studies import read

pytestmark = [
    pytest.mark.filterwarnings("error::refine_py.TableWarning"),
    pytest.mark.filterwarnings("ignore::refine_py.OutOfRangeWarning"),
]


@pytest.fixture
def study(table):
    return read(table)


def regressor(**options):
    return rp.RefineRegressor(ntree=20, random_state=4, **options)


@pytest.fixture
def expected(study):
    return regressor().fit(study.Y0, study.y).predict(study.Y0)


def pivoted(table):
    return table.pivot(index="id", columns="week", values=list(table.filter(like="item")))


def test_a_study_stands_for_x_and_y(study, expected):
    fitted = regressor().fit(study)
    for X in (study, study.Y0):
        assert fitted.predict(X).equals(expected)
    assert regressor().fit(study.Y0, study.y).predict(study).equals(expected)
    assert fitted.score(study) == fitted.score(study.Y0, study.y)


def test_weights_count_as_in_scikit_learn(study, expected):
    weights = np.random.default_rng(0).integers(0, 4, 90)
    known = study.y.notna()
    by_column = [
        r2_score(study.y[it][known[it]], expected[it][known[it]], sample_weight=weights[known[it]])
        for it in study.y
    ]
    fitted = regressor().fit(study.Y0, study.y)
    assert fitted.score(study.Y0, study.y, weights) == pytest.approx(np.mean(by_column))
    with pytest.raises(rp.InputError, match="sample_weight"):
        fitted.score(study.Y0, study.y, -weights)


def test_metadata_routing_changes_no_score(study):
    pipeline = make_pipeline(StandardScaler(), regressor(z_idx=[4, 5]))
    plain = cross_val_score(pipeline, study.Y0, study.y, cv=3)
    with sklearn.config_context(enable_metadata_routing=True):
        assert cross_val_score(pipeline, study.Y0, study.y, cv=3).tolist() == plain.tolist()


@pytest.mark.parametrize("fitted_before", [False, True])
def test_a_failed_fit_leaves_it_unfitted(study, fitted_before):
    estimator = regressor().fit(study.Y0, study.y) if fitted_before else regressor()
    with pytest.raises(rp.InputError):
        estimator.set_params(ntree=0).fit(study.Y0, study.y["4"])
    assert vars(estimator) == vars(regressor().set_params(ntree=0))
    with pytest.raises(NotFittedError):
        estimator.predict(study.Y0)


def test_rows_are_matched_by_id(study, expected):
    X, y = study.Y0, study.y.sample(frac=1, random_state=0)
    fitted = regressor().fit(X, y)
    assert fitted.predict(X).equals(expected)
    for score in (rp.RefineRegressor.score, rp.forward_correlation_scorer):
        assert score(fitted, X, y) == score(fitted, X, study.y)


def test_folds_of_differently_ordered_rows_are_refused_with_advice_that_works(study):
    X, y = study.Y0, study.y.sample(frac=1, random_state=0)
    with pytest.raises(rp.InputError, match=r"y\.reindex\(X\.index\)"):
        cross_val_score(regressor(), X, y, error_score="raise")
    found, expected = (cross_val_score(regressor(), X, it) for it in (y.reindex(X.index), study.y))
    assert found.tolist() == expected.tolist()


def test_mere_row_numbers_are_paired_by_position(study, expected):
    X, y = study.Y0.reset_index(drop=True), study.y
    np.testing.assert_array_equal(regressor().fit(X, y).predict(X), expected)
    with pytest.warns(rp.TableWarning, match="paired by position"):
        fitted = regressor().fit(X, y.set_axis(np.arange(90)[::-1]))
    np.testing.assert_array_equal(fitted.predict(X), expected)


def test_a_y_from_pivot(table, study, expected):
    y = pivoted(table[table["week"] > 0])
    assert len(y) < len(study.Y0)
    fitted = regressor().fit(study.Y0, y)
    found = fitted.predict(study.Y0)
    assert fitted.model_.visits == ["4", "8"]
    assert found.columns.equals(y.columns)
    np.testing.assert_array_equal(found.xs(8, axis=1, level="week"), expected["8"])
    np.testing.assert_allclose(fitted.contributions(study.Y0).groupby("subject").sum(), found)


def test_a_pivot_that_keeps_the_baseline_is_refused(table, study):
    with pytest.raises(rp.InputError, match=says("visit 0", "baseline", "leave it out")):
        regressor().fit(study.Y0, pivoted(table))


def test_a_pivot_beside_unnamed_columns_is_named_with_advice_that_works(table, study):
    X, y = study.Y0.to_numpy(), pivoted(table).drop(columns=0, level="week")
    with pytest.warns(rp.TableWarning, match=says("items", "rename_axis")):
        regressor(z_idx=[4, 5]).fit(X, y)
    fitted = regressor(z_idx=[4, 5]).fit(X, y.rename_axis(columns=["item", "visit"]))
    assert fitted.model_.visits == ["4", "8"]


@pytest.mark.parametrize("z_idx", [None, ["age", "sex=male"]])
def test_covariates_stay_covariates_behind_a_prefix(study, expected, z_idx):
    steps = make_column_transformer(("passthrough", study.items), (StandardScaler(), ["age"]))
    steps.set_params(remainder="passthrough").set_output(transform="pandas")
    pipeline = make_pipeline(steps, regressor(z_idx=z_idx)).fit(study.Y0, study.y)
    assert pipeline[-1].model_.dX == 4
    pd.testing.assert_frame_equal(pipeline.predict(study.Y0), expected)


def test_covariates_whose_names_are_gone_are_named(study):
    with pytest.warns(rp.TableWarning, match=says("6 columns", "items", "z_idx")):
        make_pipeline(StandardScaler(), regressor()).fit(study.Y0, study.y)
    assert regressor(z_idx=[]).fit(study.Y0.to_numpy(), study.y).model_.dX == 6
