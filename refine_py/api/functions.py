"""The R package's functions, with its argument order, defaults and result fields."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from refine_py.api.matrices import make_cohort, split_columns
from refine_py.api.model import RefineModel
from refine_py.base.arrays import Floats, Ints, as_matrix, column_names
from refine_py.base.progress import watched_by
from refine_py.base.r_random import Seed, resolve_seed
from refine_py.base.threads import thread_count
from refine_py.base.wording import counted, positions
from refine_py.core.cohort import Cohort, Columns
from refine_py.core.fit import Model, Options, predict
from refine_py.core.fitting import fit
from refine_py.core.learners.forest.fitted import Forest
from refine_py.core.learners.forest.options import forest_options
from refine_py.core.learners.forest.training import fit_forest
from refine_py.core.learners.task import make_task
from refine_py.core.linear.stage import LinearOptions, fit_linear_stages
from refine_py.errors import InputError, MissingForecastWarning, warn
from refine_py.tables.study import Study


class _Fields(Mapping[str, Any]):
    """Like an R list: `result.name` and `result["name"]` both work."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))


@dataclass(frozen=True, eq=False)
class BaselineSplit(_Fields):
    X0: Floats
    Z0: Floats
    x_idx: Ints
    z_idx: Ints


@dataclass(frozen=True, eq=False)
class LinearFit(_Fields):
    B_list: list[Floats]
    a_list: list[Floats]
    beta_list: list[Floats]
    x_idx: Ints
    z_idx: Ints


def fit_options(
    ridge: float = 1e-6,
    pinv_tol: float | None = None,
    learner: Any = "forest",
    reconstruction: str = "ols",
    decoder: str = "inverse",
    intercept: str = "r",
    **forest: Any,
) -> Options:
    """`refine_fit`'s options, checked."""
    linear = LinearOptions(ridge, pinv_tol, reconstruction, decoder, intercept)
    return Options(linear, forest_options(**forest), learner)


def training_input(Y0: Any, followups: Any, z_idx: Any, index_base: int) -> Cohort | Study:
    if not isinstance(Y0, Study):
        return make_cohort(Y0, followups, z_idx, index_base)
    if followups is not None or z_idx is not None:
        raise InputError("a study holds its own followups and z_idx; pass the study alone")
    return Y0


def refine_fit(
    Y0: Any,
    followups: Any = None,
    z_idx: Any = None,
    ridge: float = 1e-6,
    pinv_tol: float | None = None,
    ntree: int = 1000,
    nodesize: int = 5,
    mtry: int | None = None,
    bootstrap: str = "by.root",
    samptype: str = "swr",
    na_action: str = "na.omit",
    rf_params: Mapping[str, Any] | None = None,
    *,
    seed: Seed = None,
    index_base: int = 0,
    n_jobs: int | None = -1,
    learner: Any = "forest",
    reconstruction: str = "ols",
    decoder: str = "inverse",
    intercept: str = "r",
    totals: Mapping[str, Any] | None = None,
) -> RefineModel:
    """Fit REFINE. With the defaults, `seed=42` gives the numbers that R gives after `set.seed(42)`.

    `Y0` is subjects x columns, of which `z_idx` are covariates, and `followups` holds a
    `{"Yt": answers, "idx0": rows of Y0}` for each visit. Or `Y0` is a study from `read_study`.
    docs/api.md describes every option.
    """
    options = fit_options(
        ridge, pinv_tol, learner, reconstruction, decoder, intercept,
        ntree=ntree, nodesize=nodesize, mtry=mtry, bootstrap=bootstrap, samptype=samptype,
        na_action=na_action, rf_params=rf_params,
    )  # fmt: skip
    data = training_input(Y0, followups, z_idx, index_base)
    return RefineModel._of(fit(data, options, seed, n_jobs, totals))


def refine_predict(
    model: RefineModel, Y0_new: Any, *, seed: Seed = None, n_jobs: int | None = -1
) -> list[Floats]:
    """Each visit's forecasts, a row for each row of `Y0_new`.

    They do not depend on `seed`, which is taken only so that an `RRandom` advances as in R.
    """
    if not isinstance(model, Model):
        raise InputError(
            f"model must come from refine_fit or load_model, not {type(model).__name__}"
        )
    if isinstance(Y0_new, Study):
        Y0_new = Y0_new.Y0
    forecasts = predict(model, model.columns.match(Y0_new, "Y0_new"), n_jobs)
    _draw_as_r_does(seed, len(forecasts))
    return forecasts


def _draw_as_r_does(seed: Seed, forests: int) -> None:
    if seed is not None:
        resolve_seed(seed)[0].runif(forests)


def _indices(columns: Columns) -> tuple[Ints, Ints]:
    return np.array(columns.x_idx, dtype=np.int64), np.array(columns.z_idx, dtype=np.int64)


def refine_split_baseline(Y0: Any, z_idx: Any = None, *, index_base: int = 0) -> BaselineSplit:
    """The items `X0` and the covariates `Z0`, with their 0-based columns."""
    baseline, columns = split_columns(Y0, z_idx, index_base)
    items, covariates = _indices(columns)
    return BaselineSplit(baseline[:, items], baseline[:, covariates], items, covariates)


def refine_fit_B(
    Y0: Any,
    followups: Any = None,
    z_idx: Any = None,
    ridge: float = 1e-6,
    pinv_tol: float | None = None,
    *,
    index_base: int = 0,
    reconstruction: str = "ols",
) -> LinearFit:
    """The linear stage alone. It draws no random number."""
    data = training_input(Y0, followups, z_idx, index_base)
    cohort = data.cohort if isinstance(data, Study) else data
    stages = fit_linear_stages(cohort, LinearOptions(ridge, pinv_tol, reconstruction))
    return LinearFit(
        [stage.B for stage in stages],
        [stage.a for stage in stages],
        [stage.beta for stage in stages],
        *_indices(cohort.columns),
    )


def refine_fit_h_rf(
    X: Any,
    Y: Any,
    ntree: int = 1000,
    nodesize: int = 5,
    mtry: int | None = None,
    bootstrap: str = "by.root",
    samptype: str = "swr",
    na_action: str = "na.omit",
    rf_params: Mapping[str, Any] | None = None,
    *,
    seed: Seed = None,
    n_jobs: int | None = -1,
) -> Forest:
    """One forest that predicts Y from X. Its `oob_prediction` has a row for each row of X."""
    options = forest_options(
        rf_params, ntree=ntree, nodesize=nodesize, mtry=mtry, bootstrap=bootstrap,
        samptype=samptype, na_action=na_action,
    )  # fmt: skip
    features, targets = as_matrix(X, "X"), as_matrix(Y, "Y")
    if len(features) != len(targets) or not features.size or not targets.size:
        raise InputError(
            f"X and Y need the same rows, and at least one; they are "
            f"{features.shape} and {targets.shape}"
        )
    names = column_names(X) or [f"x{index + 1}" for index in range(features.shape[1])]
    task = make_task(
        features, targets, np.arange(len(features)), options.na_action, names, "forest"
    )
    threads = thread_count(n_jobs)
    forest = fit_forest(task, options, options.draw_seed(resolve_seed(seed)[0]), threads)
    forest.names = column_names(X)
    return forest


def refine_predict_h_rf(
    h_model: Forest, X_new: Any, *, seed: Seed = None, n_jobs: int | None = -1
) -> Floats:
    """A forest's predictions. Within a model, its columns are the items and then covariates."""
    if not isinstance(h_model, Forest):
        raise InputError(f"h_model must be a forest, not {type(h_model).__name__}")
    columns = Columns(h_model.names or ("",) * h_model.p, (), h_model.names is not None)
    predictions = h_model.predict(columns.match(X_new, "X_new"), thread_count(n_jobs))
    if (blank := np.flatnonzero(np.isnan(predictions[:, 0]))).size:
        warn(
            MissingForecastWarning,
            f"{counted(len(blank), 'row')} with a missing value (row {positions(blank)}) stay in "
            "place as NaN; supply or impute the values to predict them",
        )
    _draw_as_r_does(seed, 1)
    return predictions


@functools.cache
def load_kernels() -> None:
    """Compile or load the kernels now, so that a timing that follows leaves that out."""
    values = np.arange(20.0)
    with watched_by(None):
        refine_predict_h_rf(refine_fit_h_rf(values, values, ntree=1, seed=1), values)
