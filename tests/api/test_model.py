"""The model: whole when made, and open to a study, a table or a matrix alike."""

import copy
import dataclasses
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

import refine_py as rp
from tests.command import run
from tests.messages import says
from tests.studies import FLAGS, read

pytestmark = pytest.mark.filterwarnings("error::refine_py.RefineWarning")


@pytest.fixture
def study(table):
    return read(table)


@pytest.fixture
def model(study):
    return rp.refine_fit(study, ntree=30, seed=1)


def test_the_fit_is_frozen_and_assessing_leaves_it_alone(model):
    fit = model._model
    model.assess()
    assert model._model is fit
    for part, name in ((fit, "seed"), (fit.visits[0], "stage")):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(part, name, None)


def test_a_copy_keeps_the_training_data_and_a_pickle_does_not(model):
    assert copy.copy(model).held_out().equals(copy.deepcopy(model).held_out())
    with pytest.raises(rp.InputError, match="training data"):
        pickle.loads(pickle.dumps(model)).held_out()


def test_a_bare_fit_and_its_forecasts_do_not_pay_for_the_diagnostics(model, table):
    model.predict(table)
    assert not {"forecasts", "distributions"} & vars(model._diagnostics.training).keys()
    model.predict(table, interval=0.9)
    assert "distributions" in vars(model._diagnostics.training)
    assert "accuracy" not in vars(model._diagnostics)


@pytest.mark.parametrize(
    "ask",
    [
        rp.refine_predict,
        rp.RefineModel.stabilize,
        rp.RefineModel.predict_interval,
        lambda model, data: model.predict(data, interval=0.9).iloc[:, 2:],
    ],
)
def test_a_study_a_table_a_file_and_a_matrix_give_the_same(model, study, table, csv, ask):
    expected = ask(model, study.Y0.to_numpy())
    for data in (study, study.Y0, table, pl.from_pandas(table), table[:90], csv, str(csv)):
        np.testing.assert_array_equal(ask(model, data), expected)


def test_forecasts_keep_a_studys_ids_and_number_a_matrixs_rows(model, study, table):
    assert model.predict(study).equals(model.predict(table))
    assert model.predict(study.Y0.to_numpy()[:2])["id"].tolist() == ["1", "2", "1", "2"]
    with pytest.raises(rp.InputError, match=says("keep", "table", "not apply")):
        model.predict(study, keep="first")


def test_a_matrix_can_be_imputed_and_is_left_as_it_was(model, study, table):
    matrix = study.Y0.to_numpy(copy=True)
    matrix[0, 0] = table.loc[0, "item01"] = np.nan
    found, expected = (model.predict(it, incomplete="impute") for it in (matrix, table))
    assert found.iloc[:, 2:].equals(expected.iloc[:, 2:])
    assert np.isnan(matrix[0, 0])


def test_another_study_is_coded_by_the_models_levels(table):
    table["site"] = np.array(["a", "b", "c"])[table["age"] % 3]
    model = rp.refine_fit(read(table, covariates="site"), ntree=30, seed=1)
    later = table[table["site"] != "a"]
    assert model.predict(read(later, covariates="site")).equals(model.predict(later))
    with pytest.raises(rp.InputError, match=says("covariate 'site'", "groups", "categorical=")):
        model.stabilize(read(later))


def test_the_parts_take_a_study(model, study):
    assert rp.refine_split_baseline(study).z_idx.tolist() == study.z_idx
    np.testing.assert_array_equal(
        rp.refine_predict_h_rf(model.h_models_list[0], study), model.stabilize(study)[0]
    )


def test_a_table_to_fit_is_sent_to_read_study(table, csv):
    for call in (rp.refine_fit, rp.evaluate):
        for data in (table, csv):
            with pytest.raises(rp.InputError, match="read_study"):
                call(data)


def test_evaluate_takes_matrices(study):
    matrices = {"Y0": study.Y0.to_numpy(), "followups": study.followups, "z_idx": study.z_idx}
    matrices["followups"] = [visit | {"Yt": visit["Yt"].to_numpy()} for visit in study.followups]
    found, expected = (
        rp.evaluate(it, "refine,ridge", resamples=2, ntree=9, seed=1, n_jobs=1).results.iloc[:, 3:7]
        for it in (matrices, study)
    )
    assert found.equals(expected)


@pytest.mark.parametrize(("typed", "meant"), [("ntrees", "ntree"), ("resample", "resamples")])
def test_a_mistyped_option_gets_the_nearest_name(study, typed, meant):
    with pytest.raises(rp.InputError, match=f"no option '{typed}'; did you mean '{meant}'"):
        rp.evaluate(study, **{typed: 5})


def test_a_matrix_fit_warns_out_of_range_and_still_does_when_loaded(data, tmp_path):
    model = rp.refine_fit(**data, ntree=9, seed=1)
    model.save(tmp_path / "model")
    for fitted in (model, rp.load_model(tmp_path / "model")):
        rp.refine_predict(fitted, data["Y0"])
        with pytest.warns(rp.OutOfRangeWarning, match="'x2' runs"):
            rp.refine_predict(fitted, data["Y0"] * [1, 9, 1, 1, 1])


def test_an_infinite_covariate_raises_no_alarm(data):
    data["Y0"][:, 3], data["Y0"][:9, 4] = np.inf, -np.inf
    with warnings.catch_warnings(action="error"):
        found = rp.refine_predict(rp.refine_fit(**data, ntree=9), data["Y0"])
    assert np.isfinite(found).all()


@pytest.mark.slow
def test_coefficients_state_their_level(model, csv, tmp_path):
    model.uncertainty(20, level=0.8)
    model.save(tmp_path / "model")
    assert set(rp.load_model(tmp_path / "model").coefficients()["level"]) == {0.8}
    run("fit", csv, *FLAGS, "--ntree", 9, "--resamples", 20, "--out", tmp_path)
    assert set(pd.read_csv(tmp_path / "coefficients.csv")["level"]) == {0.95}


@pytest.mark.parametrize(
    "names", [["id"], ["week"], ["item01_lower"], ["sum", "sum_upper"]], ids=str
)
def test_a_total_that_has_another_columns_name_gets_another_heading(study, names):
    model = rp.refine_fit(study, ntree=9, seed=1, totals=dict.fromkeys(names, "item*"))
    with pytest.warns(rp.TableWarning, match=f"the total '{names[-1]}' has another column's name"):
        found = model.predict(study, interval=0.8)
    assert found.columns.is_unique
    np.testing.assert_allclose(found[f"{names[-1]} (total)"], found[study.items].sum(axis=1))
    assert set(found["week"]) == {4, 8}


def test_a_total_cannot_be_named_like_an_item(study):
    with pytest.raises(rp.InputError, match=says("name", "item", "another")):
        rp.refine_fit(study, totals={"item01": "item*"})


def test_a_forest_refuses_rows_of_another_width(model):
    with pytest.raises(rp.InputError, match=says("2 columns", "6")):
        model.h_models_list[0].predict(np.ones((3, 2)))
