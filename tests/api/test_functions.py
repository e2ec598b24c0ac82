"""The R-shaped functions, and each place where R misleads."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import refine_py as rp
from tests.inside import leaf_values
from tests.messages import says

pytestmark = pytest.mark.filterwarnings("error::refine_py.RefineWarning")
NAMES = ["sleep", "mood", "guilt", "age", "dose"]


def fit(data, **options):
    return rp.refine_fit(**data | {"ntree": 10, "seed": 1} | options)


def forecasts(data, **options):
    return rp.refine_predict(fit(data, **options), data["Y0"])


def test_result_fields(data):
    model = fit(data, z_idx=[4, 1, 4])
    assert (model.x_idx.tolist(), model.z_idx.tolist()) == ([0, 2, 3], [1, 4])
    assert (model.p_in, model.dX, len(model.h_models_list)) == (5, 3, 2)


def test_the_parts_compose_into_the_whole(data):
    split, linear = rp.refine_split_baseline(data["Y0"], [3, 4]), rp.refine_fit_B(**data)
    features, visit = np.hstack([split.X0, split["Z0"]]), data["followups"][0]
    targets = visit["Yt"] @ linear.B_list[0] + linear.a_list[0]
    forest = rp.refine_fit_h_rf(features[visit["idx0"]], targets, ntree=10, seed=1)
    composed = (rp.refine_predict_h_rf(forest, features) - linear.a_list[0]) @ linear.beta_list[0]
    np.testing.assert_allclose(composed, forecasts(data)[0], atol=1e-12)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        pd.DataFrame,
        lambda values: pl.DataFrame(values, schema=NAMES),
        lambda values: pa.table(dict(zip(NAMES, values.T, strict=True))),
    ],
)
def test_every_container_gives_the_same_numbers(data, convert):
    np.testing.assert_array_equal(forecasts(data | {"Y0": convert(data["Y0"])}), forecasts(data))


def test_rs_indices_are_taken_as_they_are(data):
    followups = [visit | {"idx0": visit["idx0"] + 1} for visit in data["followups"]]
    in_r = forecasts(data, followups=followups, z_idx=[4, 5], index_base=1)
    np.testing.assert_array_equal(in_r, forecasts(data))


def test_a_drawn_seed_is_kept_and_reproduces_the_fit(data):
    model = fit(data, seed=None)
    np.testing.assert_array_equal(
        rp.refine_predict(model, data["Y0"]), forecasts(data, seed=model.seed)
    )


def test_changing_the_input_afterwards_does_not_change_the_model(data):
    model, expected = fit(data), fit(data).accuracy()
    data["Y0"][:] = data["followups"][0]["Yt"][:] = 0
    assert model.accuracy().equals(expected)


def test_an_incomplete_row_stays_in_place_with_one_warning(data):
    model, new = fit(data), data["Y0"].copy()
    new[2, 4] = np.nan
    with pytest.warns(rp.MissingForecastWarning, match=r"row 2\).*'x5'") as caught:
        found = np.array(rp.refine_predict(model, new))
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert np.isnan(found[:, 2]).all()
    np.testing.assert_array_equal(np.delete(found, 2, 1), np.delete(forecasts(data), 2, 1))


def test_a_lost_level_is_restored_and_else_named(data):
    for as_in_r in (rp.RankDeficientWarning, rp.UnstableInverseWarning):
        warnings.simplefilter("ignore", as_in_r)
    data["followups"][0]["Yt"][:, 1] = 3
    with pytest.warns(rp.LostLevelWarning, match=r"visit 1: .*'x2' by -3.*restore"):
        model = fit(data, intercept="r")
    with pytest.warns(rp.LostLevelWarning, match=says("do not use", "visit 1", "restore")):
        assert rp.refine_predict(model, data["Y0"])[0][:, 1] == pytest.approx(0, abs=1e-9)
    assert forecasts(data)[0][:, 1] == pytest.approx(3)


@pytest.mark.parametrize("options", [{"pinv_tol": 0.9}, {"z_idx": [2, 3, 4]}])
def test_other_ways_to_lose_the_level(data, options):
    with pytest.warns(rp.LostLevelWarning):
        forecasts(data, intercept="r", **options)
    restored, visit = forecasts(data, **options)[0], data["followups"][0]
    np.testing.assert_allclose(
        restored[visit["idx0"]].mean(axis=0), visit["Yt"].mean(axis=0), atol=0.1
    )


def test_restoring_changes_nothing_at_full_rank(data):
    np.testing.assert_allclose(forecasts(data, intercept="restore"), forecasts(data), atol=1e-12)


@pytest.mark.parametrize(
    ("scale", "options", "cause"),
    [
        (1, {"nodesize": 40}, "lower nodesize"),
        (1e-7, {}, "rescale"),
        (1, {"rf_params": {"nodedepth": 0}}, "nodedepth"),
    ],
)
def test_one_forecast_for_everyone_is_explained(data, scale, options, cause):
    data["Y0"] *= scale
    with pytest.warns(rp.NoSplitWarning, match=cause):
        assert np.ptp(forecasts(data, **options)[0], axis=0).max() == 0


def test_missing_covariates_are_counted(data):
    data["followups"] = data["followups"][:1]
    data["Y0"][data["followups"][0]["idx0"][:7], 3] = np.nan
    with pytest.warns(
        rp.DroppedRowsWarning, match=says("'x4'", "missing", "7 subjects", "na.impute")
    ):
        fit(data)
    assert np.isfinite(leaf_values(fit(data, na_action="na.impute").h_models_list[0])).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_item_is_placed(data, bad):
    data["followups"][1]["Yt"][5, 2] = bad
    with pytest.raises(rp.InputError, match=says("visit 2", "'x3' (column 2)", "Yt row 5")):
        fit(data)
    row = data["followups"][0]["idx0"][0]
    data["Y0"][row, 0] = bad
    with pytest.raises(rp.InputError, match=rf"visit 1: baseline item 'x1'.*Y0 row {row}\)"):
        fit(data)


def test_a_singular_system_names_the_item(data):
    answers = data["followups"][0]["Yt"]
    answers[:, 2] = answers[:, 0] + answers[:, 1]
    answers *= 1e8
    with (
        pytest.warns(rp.RankDeficientWarning),
        pytest.raises(rp.SingularSystemError, match=says("visit 1", "'x3'", "repeats")),
    ):
        fit(data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"z_idx": [5]}, "pass index_base=1"),
        ({"z_idx": [0], "index_base": 1}, "pass index_base=0"),
        ({"z_idx": [-1]}, "negative"),
        ({"z_idx": [1.5]}, "whole numbers"),
        ({"z_idx": [False, False, False, True, True]}, "mask"),
        ({"z_idx": range(5)}, "no item"),
        ({"z_idx": ["age"]}, "no such column"),
        ({"followups": []}, "at least one"),
        ({"followups": [{"Yt": [[1.0]]}]}, "idx0"),
        ({"followups": [{"Yt": [[1.0]], "idx0": [0, 1]}]}, says("1 row", "idx0 has 2")),
        ({"Y0": [[1, 2], [3]]}, "rectangular"),
        ({"Y0": pd.DataFrame({"sex": ["f", "m"]})}, says("'sex'", "numbers", "read_study")),
        ({"rf_params": {"splitrule": "mahalanobis"}}, 'mahalanobis.*engine="r"'),
        ({"rf_params": {"case.wt": [1] * 64}}, 'case.wt; pass engine="r"'),
        ({"rf_params": {"yvar.wt": [1, 2, 3], "ytry": 2}}, 'yvar.wt; pass engine="r"'),
        ({"rf_params": {"nimpute": 2}}, 'nimpute; pass engine="r"'),
        ({"rf_params": {"nodsize": 2}}, says("no option 'nodsize'", "'nodesize'")),
        ({"rf_params": {"split.wt": [1, 2]}}, says("5 columns")),
        ({"rf_params": {"split.wt": [-1] * 5}}, "at least 0"),
        ({"bootstrap": "by.user"}, "needs samp"),
        ({"bootstrap": "by.user", "rf_params": {"samp": np.ones((9, 2))}}, "64 rows.*it has 9"),
        ({"bootstrap": "by.user", "rf_params": {"samp": np.tri(64, 2)}}, "same sum"),
        ({"rf_params": {"ytry": 4}}, "only 3 items"),
        ({"samptype": "both"}, "'swr', 'swor'"),
        ({"ntree": 0}, says("ntree", "from 1")),
        ({"ntree": 10**9}, "to 100,000"),
        ({"nodesize": "5"}, "finite number"),
        ({"ridge": -1}, "at least 0"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"learner": "boost"}, "scikit-learn regressor"),
        ({"reconstruction": "lasso"}, "'aligned'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(data, options, message):
    with pytest.raises(rp.InputError, match=message):
        fit(data, **options)


def test_frames_are_matched_by_name_and_arrays_by_width(data):
    frame = pd.DataFrame(data["Y0"], columns=NAMES)
    model = fit(data, Y0=frame, z_idx=["age", "dose"])
    shuffled = frame[NAMES[::-1]].assign(note="text")
    np.testing.assert_array_equal(rp.refine_predict(model, shuffled), forecasts(data))
    with pytest.raises(rp.InputError, match=says("lacks", "'mood'")):
        rp.refine_predict(model, frame.drop(columns="mood"))
    with pytest.raises(rp.InputError, match=says("6 columns", "5")):
        rp.refine_predict(model, np.ones((2, 6)))
    assert rp.refine_predict(model, frame.head(0))[0].shape == (0, 3)
