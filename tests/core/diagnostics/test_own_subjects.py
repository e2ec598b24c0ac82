"""A model is never validated on the subjects whom it learned from."""

import numpy as np
import pandas as pd
import pytest

import refine_py as rp
from benchmarks import defaults
from benchmarks.simulations import course, fit, long, ratings
from tests.command import run
from tests.messages import mentions, says
from tests.released import stored
from tests.released.dump import COMMITS

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
REFUSED = says("learned from", "other people")


@pytest.fixture(scope="module")
def everyone():
    return long(*ratings(course(np.random.default_rng(6), 240, 8, visits=3)))


@pytest.fixture(scope="module")
def model(everyone):
    return fit(everyone.query("id < 120"), ntree=20)


def scores(model, table):
    return model.validate(table, resamples=20).table


@pytest.mark.parametrize("change", [lambda ids: ids, lambda ids: "N" + (999 - ids).astype(str)])
@pytest.mark.parametrize("first", [0, 117])
def test_they_are_left_out_under_any_id(model, everyone, change, first):
    table = everyone.assign(id=change(everyone["id"]))
    found = model.validate(table[everyone["id"] >= first], resamples=20)
    pd.testing.assert_frame_equal(found.table, scores(model, table[everyone["id"] >= 120]))
    assert mentions(str(found), f"{120 - first} subjects", "learned from")


def test_a_reused_id_is_not_the_same_subject(model, everyone):
    others = everyone.query("id >= 120").assign(id=lambda rows: rows["id"] - 120)
    assert set(scores(model, others)["subjects"]) == {120}


def test_too_few_others_are_refused_and_a_saved_model_knows_them_too(model, everyone, tmp_path):
    model.save(tmp_path / "model.refine")
    everyone.query("id < 129").iloc[::-1].to_parquet(tmp_path / "study.parquet")
    refusal = run("validate", *sorted(tmp_path.glob("[ms]*")), "--out", tmp_path, status=1).err
    assert mentions(refusal, "learned from 120", "leaves 9", "at least 10")


def test_the_patients_of_a_recalibration_count_too(model, everyone):
    local = model.recalibrate(everyone.query("120 <= id < 150"))
    assert set(scores(local, everyone)["subjects"]) == {90}


def test_a_saved_compact_model_knows_only_its_whole_table(everyone, tmp_path):
    fit(everyone, learner="compact", ntree=10).save(tmp_path / "model.refine")
    model = rp.load_model(tmp_path / "model.refine")
    with pytest.raises(rp.InputError, match=REFUSED):
        model.validate(everyone.sample(frac=1, random_state=1))
    # Otherwise it would tell whether one person took part.
    assert set(scores(model, everyone.query("id > 0"))["subjects"]) == {239}


@pytest.mark.parametrize("release", COMMITS)
def test_an_earlier_releases_model_knows_its_whole_table(release):
    model = rp.load_model(stored.HERE / release / "forest.refine")
    with pytest.raises(rp.InputError, match=REFUSED):
        model.validate(stored.STUDY)
    assert len(scores(model, rp.simulate_study(60, len(model.items), 2, seed=9)))


@pytest.mark.slow
@pytest.mark.parametrize("items", [2, 4])
def test_short_forms_that_match_by_chance_are_kept(items):
    found = defaults.repeated(defaults.recognition, 25, items, 0, n_jobs=1)
    assert np.mean(found, axis=0)[1] < 0.005
