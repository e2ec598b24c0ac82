"""engine="r": randomForestSRC grows the trees, and the model is an ordinary one."""

import os
import subprocess
import sys

import numpy as np
import pytest

import refine_py as rp
from parity_tests.forests import forest_difference
from tests.command import run
from tests.forest_problems import forest_problem
from tests.messages import says
from tests.studies import FLAGS, read

pytestmark = pytest.mark.filterwarnings("ignore::refine_py.RefineWarning")
RNG = np.random.default_rng(0)
ONLY_IN_R = [
    {"case.wt": RNG.integers(1, 4, 80)},
    {"xvar.wt": [1, 1, 2, 5]},
    {"yvar.wt": [1, 2, 9], "ytry": 2},
    {"splitrule": "mahalanobis"},
    {"splitrule": "mahalanobis", "sigma": np.diag([1.0, 2, 9])},
    {"splitrule": "mv.unwt"},
    {"splitrule": "mv.hvwt"},
    {"nimpute": 3},
]


@pytest.mark.parametrize("seed", range(60))
def test_it_grows_any_forest_that_we_grow(seed):
    assert forest_difference(*forest_problem(seed), seed=seed, engine="r") is None


@pytest.mark.parametrize("extra", ONLY_IN_R, ids=lambda it: ",".join(it))
def test_it_grows_those_that_we_refuse(extra):
    rng = np.random.default_rng(1)
    X, Y = rng.normal(size=(80, 4)), rng.normal(size=(80, 3))
    new, X[::6, 3] = X.copy(), np.nan
    options = {"ntree": 9, "mtry": 2, "nodesize": 5, "bootstrap": "by.root", "samptype": "swr"}
    options |= {"na.action": "na.impute"} | extra
    with pytest.raises(rp.InputError, match='pass engine="r"'):
        rp.refine_fit_h_rf(X, Y, rf_params=options)
    assert forest_difference(X, Y, options, new, seed=1, engine="r") is None


@pytest.mark.parametrize("options", [{}, {"learner": "blend"}, {"bootstrap": "none"}], ids=str)
def test_both_engines_assess_alike_even_with_repeated_subjects(options):
    data = rp.generate_synthetic_data(70, 3, 1, 1, seed=1)
    again = np.arange(90) % 56
    data["followups"] = [{name: it[again] for name, it in data["followups"][0].items()}]
    ours, theirs = (
        rp.refine_fit(**data, ntree=30, seed=1, engine=it, **options) for it in ("python", "r")
    )
    np.testing.assert_allclose(theirs.accuracy(), ours.accuracy(), atol=1e-10)


def test_its_model_file_forecasts_without_r(tmp_path):
    table = rp.simulate_study(90, 3, 2)
    table.to_csv(csv := tmp_path / "study.csv", index=False)
    flags = ["--ntree", 9, "--seed", 1, "--rf-param", "splitrule=mahalanobis", "--out", tmp_path]
    assert "pass --engine r" in run("fit", csv, *FLAGS, *flags, status=1).err
    assert "engine r" in run("fit", csv, *FLAGS, *flags, "--engine", "r").out
    code = "import sys; sys.modules['rpy2'] = None; from refine_py.cli import main; main()"
    command = [sys.executable, "-c", code, "predict", "model.refine", csv, "--out", "p.csv"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": "", "R_HOME": ""}, check=True)
    extras = {"splitrule": "mahalanobis"}
    model = rp.refine_fit(read(table), ntree=9, seed=1, rf_params=extras, engine="r")
    found = np.loadtxt(tmp_path / "p.csv", delimiter=",", skiprows=1, usecols=(2, 3, 4))
    np.testing.assert_array_equal(found, np.vstack(rp.refine_predict(model, table)))
    assert "randomForestSRC" in rp.load_model(tmp_path / "model.refine").versions


def test_what_rfsrc_refuses_is_an_input_error():
    data = rp.generate_synthetic_data(70, 3, 1, 1, seed=1)
    with pytest.raises(rp.InputError, match=says("visit 1", "randomForestSRC")):
        rp.refine_fit(**data, rf_params={"case.wt": [1, 2]}, engine="r")
    with pytest.raises(rp.InputError, match="without a forest"):
        rp.refine_fit(**data, rf_params={"forest": False}, engine="r")
