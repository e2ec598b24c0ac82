"""What programs did under the first release that its documented names do not show."""

import dataclasses

import numpy as np
import pytest

import refine_py as rp
from tests.studies import read

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")


@pytest.fixture
def model(table):
    options = {"totals": {"sum": "item*"}, "events": {"calm": "sum < 4"}, "treatment": "sex"}
    return rp.refine_fit(read(table), ntree=9, seed=1, **options)


@pytest.mark.parametrize("assessed", [False, True])
@pytest.mark.parametrize("place", [0, 1])
def test_a_model_is_replaced_by_one_with_fewer_visits(model, table, tmp_path, place, assessed):
    if assessed:
        model.assess()
    fewer = dataclasses.replace(model, fits=model.fits[place : place + 1], seed=7)
    assert (fewer.seed, model.seed, len(model.visits)) == (7, 1, 2)
    fewer.save(tmp_path / "model")
    label, again = model.visits[place], rp.load_model(tmp_path / "model")
    whole = model.predict(table, interval=0.8).query("week == @label").reset_index(drop=True)
    assert again.predict(table, interval=0.8).equals(whole)
    assert again.accuracy().equals(model.accuracy().loc[[label]])
    assert (again.predict(table, update=True)["updated_from"] == "").all()


def test_a_model_is_made_from_its_fields(table):
    model = rp.refine_fit(study := read(table), ntree=9, seed=1)
    assert dataclasses.is_dataclass(model)
    by_name = rp.RefineModel(columns=model.columns, fits=model.fits[1:])
    in_order = rp.RefineModel(model.columns, model.fits[1:], model.options, 5)
    assert (by_name.seed, in_order.seed) == (None, 5)
    for made in (by_name, in_order):
        found = rp.refine_predict(made, study.Y0)
        np.testing.assert_array_equal(found, rp.refine_predict(model, study.Y0)[1:])
    with pytest.raises(TypeError, match="no field 'fitz'"):
        dataclasses.replace(model, fitz=())


def test_a_forests_fields_are_replaced_and_assigned():
    X = np.random.default_rng(0).normal(size=(50, 3))
    forest, other = (rp.refine_fit_h_rf(X, X[:, :2], ntree=9, seed=seed) for seed in (1, 2))
    lean = dataclasses.replace(forest, oob_prediction=None)
    assert lean.oob_prediction is None
    np.testing.assert_array_equal(lean.held_out, forest.oob_prediction)
    np.testing.assert_array_equal(lean.predict(X), forest.predict(X))
    forest.trees, forest.held_out, forest.names = other.trees, None, ("a", "b", "c")
    np.testing.assert_allclose(forest.predict(X), other.predict(X), atol=1e-12)


def test_a_blends_weight_is_assigned(table):
    blend = rp.refine_fit(study := read(table), ntree=9, learner="blend").h_models_list[0]
    blend.forest_weight, X = 1.0, study.Y0.to_numpy()
    np.testing.assert_array_equal(blend.predict(X), blend.forest.predict(X))


def test_a_yes_or_no_item_is_reversed_beside_longer_scales(table):
    study = read(table.assign(item03=table["item03"] // 2))
    total = rp.Total("item02,item03", reverse="item03", scale=(0, 1))
    found = rp.refine_fit(study, ntree=9, totals={"sum": total}).predict(study)
    np.testing.assert_allclose(found["sum"], found["item02"] + 1 - found["item03"])


def test_a_total_is_named_like_the_visits_or_the_ids(table):
    model = rp.refine_fit(read(table), ntree=9, totals={"week": "item*", "id": "item01"})
    assert {("4", "week"), ("8", "id")} <= set(model.accuracy().index)


def test_a_level_with_two_commas_is_no_decimal(table):
    table["days"] = np.where(table["age"] % 2, "2,4,5", "never")
    assert read(table, covariates="days").recipe.levels == {"days": ("2,4,5", "never")}
