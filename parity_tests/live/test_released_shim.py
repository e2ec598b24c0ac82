"""The R file that the first release's `r-shim` wrote, and the fits that were saved through it.

No saved R model is kept in the project, so the release itself, taken from git, makes them here.
"""

import numpy as np
import pytest

import refine_py
from parity_tests.rscript import rscript
from refine_py.interop import SHIM_PATH, read_r_model
from tests.examples import ROOT
from tests.messages import mentions
from tests.released.dump import unpack_release

RELEASED_SHIM = ROOT / "tests" / "released" / "0.1.0" / "refine_py.R"
PIPELINE = """
source(SHIM)
set.seed(42)
data <- generate_synthetic_data(60, 3, 2, 2)
colnames(data$Y0) <- letters[1:5]
fit <- refine_fit(data$Y0, data$followups, data$z_idx, ntree = 20, rf_params = list(nsplit = 3))
forest <- refine_fit_h_rf(data$Y0, data$Y0[, 1:2], ntree = 5)
result <- list(
  data, fit[names(fit) != "h_models_list"], refine_predict(fit, data$Y0),
  refine_predict_h_rf(forest, data$Y0), refine_fit_B(data$Y0, data$followups),
  refine_split_baseline(data$Y0, 2), pinv_svd(unname(data$Y0)), runif(1)
)
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    unpack_release(folder / "code")
    keep = """
    cat(reticulate::import("refine_py")$`__file__`)
    saveRDS(mget(c("fit", "forest", "data", "result")), "all.rds")
    saveRDS(fit, "fit.rds")
    """
    used = rscript(PIPELINE + keep, folder, SHIM=RELEASED_SHIM, PYTHONPATH=folder / "code")
    assert used.startswith(str(folder / "code"))
    return folder


def test_a_script_gives_the_releases_results_and_opens_its_fits(saved):
    # That release multiplied by beta in Python, which rounds the last digit in its own way.
    checks = """
    stopifnot(!startsWith(reticulate::import("refine_py")$`__file__`, getwd()))
    old <- readRDS("all.rds")
    again <- list(refine_predict(old$fit, data$Y0), refine_predict_h_rf(old$forest, data$Y0))
    cat(all.equal(result, old$result, tolerance = 1e-12), "")
    cat(all.equal(again, old$result[3:4], tolerance = 1e-14))
    """
    assert rscript(PIPELINE + checks, saved, SHIM=SHIM_PATH) == "TRUE TRUE"


def test_such_a_fit_converts(saved):
    stream = refine_py.RRandom(42)
    data = refine_py.generate_synthetic_data(60, 3, 2, 2, seed=stream)
    model = refine_py.refine_fit(**data, ntree=20, rf_params={"nsplit": 3}, seed=stream)
    converted = read_r_model(saved / "fit.rds")
    assert converted.items == ["a", "b", "c"]
    np.testing.assert_allclose(
        *(refine_py.refine_predict(it, data["Y0"]) for it in (converted, model)), atol=1e-10
    )


def test_the_first_releases_r_file_says_how_to_replace_it(tmp_path):
    code = f"tryCatch({{{PIPELINE}}}, error = function(e) cat(conditionMessage(e)))"
    assert mentions(rscript(code, tmp_path, SHIM=RELEASED_SHIM), "out of date", "refine-py r-shim")
