"""Files that R itself wrote, around real randomForestSRC forests with their compiled code."""

import numpy as np
import pytest

from parity_tests.saved_fits import assert_converts
from r_reference import run_r
from refine_py import ModelFileError
from refine_py.interop import read_r_model
from tests.messages import says

# A fit's fields, with the identity for the linear stage.
SAVE = """function(X, Y, new, options, path, compress, version) {
  colnames(X) <- colnames(new) <- paste0("x", seq_len(ncol(X)))
  colnames(Y) <- targets <- paste0("y", seq_len(ncol(Y)))
  response <- if (ncol(Y) > 1) sprintf("Multivar(%s)", toString(targets)) else targets
  inputs <- list(stats::as.formula(paste(response, "~ .")), data.frame(Y, X), ntree = 12)
  grown <- do.call(randomForestSRC::rfsrc, c(inputs, options))
  d <- ncol(Y)
  fit <- list(
    B_list = list(diag(d)), a_list = list(numeric(d)), beta_list = list(diag(d)),
    h_models_list = list(list(rf = grown, p = ncol(X), dY = d)),
    x_idx = seq_len(d), z_idx = (d + 1):ncol(X), p_in = ncol(X), dX = d
  )
  saveRDS(structure(fit, class = "refine_model"), path, compress = compress, version = version)
  predicted <- randomForestSRC::predict.rfsrc(grown, data.frame(new))
  unname(randomForestSRC::get.mv.predicted(predicted, oob = FALSE))
}"""


def save(path, targets=3, options=None, compress=True, version=3, known=60):
    rng = np.random.default_rng(targets)
    X, Y, new = rng.normal(size=(60, 5)), rng.normal(size=(60, targets)), rng.normal(size=(9, 5))
    X[known:, 3] = np.nan
    return X, new, [run_r(SAVE, X, Y, new, options or {}, str(path), compress, version, seed=1)]


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"compress": False},
        {"compress": "bzip2"},
        {"compress": "xz"},
        {"compress": "zstd"},
        {"version": 2},
        {"targets": 1},
        {"options": {"save.memory": True, "samptype": "swr"}},
        {"options": {"save.memory": True}, "targets": 1},
        {"known": 0},
        {"known": 1, "options": {"na.action": "na.impute"}},
        {"known": 1, "options": {"na.action": "na.impute", "save.memory": True}},
        {"options": {"splitrule": "random", "case.wt": np.arange(1.0, 61)}},
    ],
    ids=str,
)
def test_converted_forest_predicts_as_r_does(tmp_path, how):
    assert_converts(tmp_path / "fit.rds", *save(tmp_path / "fit.rds", **how))


@pytest.mark.parametrize("compress", [False, True, "xz", "zstd"])
def test_damage_to_a_real_file_gives_a_model_or_a_clear_error(tmp_path, compress):
    path = tmp_path / "fit.rds"
    new = save(path, compress=compress)[1]
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for cut in rng.integers(0, len(whole) - 1, 10):
        path.write_bytes(whole[:cut])
        with pytest.raises(ModelFileError):
            read_r_model(path)
    for _ in range(30):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(0, len(whole), 20)] = rng.integers(0, 256, 20)
        path.write_bytes(damaged.tobytes())
        try:
            forest = read_r_model(path).h_models_list[0]
        except ModelFileError:
            continue
        assert forest.predict(new).shape == (9, 3)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("saveRDS(datasets::iris, path)", says("other than a fit")),
        ("saveRDS(stats::lm(mpg ~ wt, datasets::mtcars), path)", says("other than a fit")),
        ("saveRDS(1:10, path)", says("other than a fit")),
        ("saveRDS(list(1), path, ascii = TRUE)", "something other"),
        ("save(path, file = path)", says("other than a fit")),
    ],
)
def test_other_contents_are_named(tmp_path, code, cause):
    run_r(f"function(path) {{ {code}; NULL }}", str(tmp_path / "other.rds"))
    with pytest.raises(ModelFileError, match=cause):
        read_r_model(tmp_path / "other.rds")
