"""The heavy comparators, which `nox -s comparators` installs. A missing one fails here."""

import numpy as np
import pytest

import refine_py as rp
from refine_py.core.options import Options
from refine_py.evaluation import Draw
from refine_py.evaluation.catalogue import choose_methods
from tests.studies import read

NAMES = ["xgboost", "gpboost", "mgcv", "aicnn"]


def forecast(name, study):
    method = choose_methods(name, Options())[0][name].method
    return list(method(Draw(study.cohort, study.cohort.baseline, 1)))


@pytest.mark.parametrize("name", NAMES)
def test_it_learns_a_curve_and_attributes_it_to_the_right_item(name):
    table = rp.simulate_study(600, items=3, visits=1, top_score=None)
    curve = table[:600].set_index("id")["item03"].abs() * 3
    noise = np.random.default_rng(0).normal(scale=0.2, size=len(table) - 600)
    table.loc[600:, "item01"] = curve[table["id"][600:]].to_numpy() + noise
    (found,) = forecast(name, read(table, covariates=None))
    assert np.corrcoef(found.prediction[:, 0], curve)[0, 1] > 0.85
    assert found.attributions[:, :, 0].std(axis=0).argmax() == 2
    # With no covariates, the items' parts are the whole forecast but for a constant.
    if name != "gpboost":
        assert np.ptp(found.prediction - found.attributions.sum(axis=1), axis=0).max() < 1e-4


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
def test_it_copes_with_few_values_few_subjects_and_a_constant_item(name):
    table = rp.simulate_study(45, items=8, visits=2, top_score=6)
    table["item01"], table["item02"], table["item03"] = 2, table["item02"] // 4, table["item03"] % 3
    first, second = (
        rp.evaluate(read(table), name, resamples=2, seed=1, n_jobs=jobs) for jobs in (1, 2)
    )
    assert first.failures.empty, first.failures["error"].tolist()
    assert first.results.notna().all(axis=None)
    assert first.results.drop(columns="seconds").equals(second.results.drop(columns="seconds"))


def test_by_default_every_method_runs(table):
    result = rp.evaluate(read(table), resamples=1, seed=1, ntree=20, n_jobs=1)
    assert (len(result.methods), result.missing, len(result.failures)) == (10, {}, 0)
