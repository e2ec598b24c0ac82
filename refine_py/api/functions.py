"""The R package's functions, with its argument order, defaults and result fields."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from refine_py.api.docstrings import with_shared_parameters
from refine_py.api.model import RefineModel
from refine_py.base.arrays import Floats, Ints, Matrix, column_names
from refine_py.base.progress import watched_by
from refine_py.base.r_random import Seed, draw_as_r_forecasts, resolve_seed
from refine_py.base.threads import thread_count
from refine_py.base.wording import counted, positions
from refine_py.core.cohort import Columns
from refine_py.core.diagnostics.diagnostics import Diagnostics
from refine_py.core.events import Events
from refine_py.core.forecasting.predicting import predict
from refine_py.core.learners.forest import grow
from refine_py.core.learners.forest.fitted import Forest
from refine_py.core.learners.registry import LearnerName
from refine_py.core.learners.task import paired_task
from refine_py.core.linear.stage import fit_linear_stages
from refine_py.core.missing.leaving import with_dropout_settled
from refine_py.core.option_checks import Regressor
from refine_py.core.options import (
    Bootstrap,
    Decoder,
    DropoutRule,
    Engine,
    Intercept,
    NaAction,
    ReconstructionName,
    SampleType,
    options_among,
)
from refine_py.core.preparing import for_learners, training_cohort
from refine_py.core.totals import Totals
from refine_py.errors import InputError, MissingForecastWarning, warn
from refine_py.inputs.matrices import ColumnChoice, Followups, IndexBase, split_columns
from refine_py.inputs.subjects import Baselines, baselines
from refine_py.inputs.training import given_cohort, trained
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
    """The baseline's items and covariates apart, as `refine_split_baseline` gives them.

    Attributes
    ----------
    X0, Z0 : array
        The items, and the covariates.
    x_idx, z_idx : array of int
        Their columns in Y0, from 0.

    Examples
    --------
    >>> import refine_py as rp
    >>> list(rp.refine_split_baseline([[1, 2, 40]], z_idx=[2]))
    ['X0', 'Z0', 'x_idx', 'z_idx']
    """

    X0: Floats
    Z0: Floats
    x_idx: Ints
    z_idx: Ints


@dataclass(frozen=True, eq=False)
class LinearFit(_Fields):
    """The linear stage alone, as `refine_fit_B` gives it.

    Attributes
    ----------
    B_list, a_list : list of array
        For each visit, the regression of baseline items on its answers: X0 is about Yt @ B + a.
    beta_list : list of array
        For each visit, the inverse of B.
    x_idx, z_idx : array of int
        The columns of Y0 that are items, and covariates, from 0.

    Examples
    --------
    >>> import refine_py as rp
    >>> linear = rp.refine_fit_B(**rp.generate_synthetic_data(100, 3, 1, 2, seed=1))
    >>> linear["B_list"] is linear.B_list
    True
    """

    B_list: list[Floats]
    a_list: list[Floats]
    beta_list: list[Floats]
    x_idx: Ints
    z_idx: Ints


@with_shared_parameters
def refine_fit(
    Y0: Study | Matrix,
    followups: Followups | None = None,
    z_idx: ColumnChoice = None,
    ridge: float = 1e-6,
    pinv_tol: float | None = None,
    ntree: int = 1000,
    nodesize: int = 5,
    mtry: int | None = None,
    bootstrap: Bootstrap = "by.root",
    samptype: SampleType = "swr",
    na_action: NaAction = "na.omit",
    rf_params: Mapping[str, object] | None = None,
    *,
    seed: Seed = None,
    index_base: IndexBase = 0,
    n_jobs: int | None = -1,
    learner: LearnerName | Regressor = "forest",
    reconstruction: ReconstructionName = "ols",
    decoder: Decoder = "inverse",
    intercept: Intercept = "restore",
    totals: Totals | None = None,
    events: Events | None = None,
    treatment: str | None = None,
    interaction: bool = False,
    engine: Engine = "python",
    dropout: DropoutRule = "auto",
) -> RefineModel:
    """Fit REFINE, which forecasts a whole questionnaire at later visits from the baseline one.

    For each visit it regresses the baseline items on that visit's answers, which gives the matrix
    B. A forest learns to predict that reconstruction from baseline data, and beta, the inverse of
    B, turns its prediction into a forecast. From R's matrices, `seed=42` gives the numbers that
    the R package gives after `set.seed(42)`. A study's blanks, dropout and rare levels are allowed
    for, and `print(model)` says whether its forecasts are still R's.

    Parameters
    ----------
    ...

    Returns
    -------
    RefineModel
        Print it for its accuracy; `predict` forecasts, and `save` writes it to a file.

    Examples
    --------
    >>> import refine_py as rp
    >>> data = rp.generate_synthetic_data(N=100, d=3, q=1, T=2, seed=1)
    >>> model = rp.refine_fit(data["Y0"], data["followups"], data["z_idx"], ntree=50, seed=42)
    >>> model.beta_list[0].shape
    (3, 3)
    """
    options = options_among(locals())
    cohort = given_cohort(Y0, followups, z_idx, index_base)
    study = Y0 if isinstance(Y0, Study) else None
    training = trained(cohort, study, options, totals, events, seed, n_jobs)
    return RefineModel(Diagnostics.of_fit(training))


@with_shared_parameters
def refine_predict(
    model: RefineModel, Y0_new: Baselines, *, seed: Seed = None, n_jobs: int | None = -1
) -> list[Floats]:
    """Forecast every visit's answers from baselines.

    Parameters
    ----------
    model : RefineModel
        From `refine_fit` or `load_model`.
    seed : RRandom, optional
        No forecast depends on it. It is taken so that the stream advances as it does in R.

    Returns
    -------
    list of array
        For each visit, subjects x items. A subject who lacks a value keeps their row, as NaN.

    Examples
    --------
    >>> import refine_py as rp
    >>> data = rp.generate_synthetic_data(N=100, d=3, q=1, T=2, seed=1)
    >>> model = rp.refine_fit(**data, ntree=50, seed=42)
    >>> [visit.shape for visit in rp.refine_predict(model, data["Y0"][:5])]
    [(5, 3), (5, 3)]
    """
    if not isinstance(model, RefineModel):
        raise InputError(
            f"model must come from refine_fit or load_model, not {type(model).__name__}"
        )
    forecasts = predict(model._model, baselines(Y0_new, model._model), n_jobs)
    draw_as_r_forecasts(seed, len(forecasts))
    return forecasts


def _indices(columns: Columns) -> tuple[Ints, Ints]:
    return np.array(columns.x_idx, dtype=np.int64), np.array(columns.z_idx, dtype=np.int64)


@with_shared_parameters
def refine_split_baseline(
    Y0: Study | Matrix, z_idx: ColumnChoice = None, *, index_base: IndexBase = 0
) -> BaselineSplit:
    """Separate the baseline's items from its covariates.

    Parameters
    ----------
    ...

    Returns
    -------
    BaselineSplit
        The items `X0` and the covariates `Z0`, with their columns `x_idx` and `z_idx`.

    Examples
    --------
    >>> import refine_py as rp
    >>> rp.refine_split_baseline([[1, 2, 40], [0, 3, 55]], z_idx=[2]).Z0.tolist()
    [[40.0], [55.0]]
    """
    if isinstance(Y0, Study):
        cohort = given_cohort(Y0, None, z_idx, index_base)
        baseline, columns = cohort.baseline, cohort.columns
    else:
        baseline, columns = split_columns(Y0, z_idx, index_base)
    items, covariates = _indices(columns)
    return BaselineSplit(baseline[:, items], baseline[:, covariates], items, covariates)


@with_shared_parameters
def refine_fit_B(
    Y0: Study | Matrix,
    followups: Followups | None = None,
    z_idx: ColumnChoice = None,
    ridge: float = 1e-6,
    pinv_tol: float | None = None,
    *,
    index_base: IndexBase = 0,
    reconstruction: ReconstructionName = "ols",
) -> LinearFit:
    """Fit the linear stage alone: B, a and beta, with no forest and no random draw.

    Parameters
    ----------
    ...

    Returns
    -------
    LinearFit
        `B_list`, `a_list` and `beta_list`, as `refine_fit` would give them.

    Examples
    --------
    >>> import refine_py as rp
    >>> linear = rp.refine_fit_B(**rp.generate_synthetic_data(100, 3, 1, 2, seed=1))
    >>> (linear.B_list[0] @ linear.beta_list[0]).diagonal().round(9).tolist()
    [1.0, 1.0, 1.0]
    """
    options = options_among(locals())
    cohort = given_cohort(Y0, followups, z_idx, index_base)
    if isinstance(Y0, Study):
        options = with_dropout_settled(options, cohort, is_study=True)
    cohort = training_cohort(cohort, options)
    stages = fit_linear_stages(for_learners(cohort, None).attendees, options.linear)
    return LinearFit(
        [stage.B for stage in stages],
        [stage.a for stage in stages],
        [stage.beta for stage in stages],
        *_indices(cohort.columns),
    )


@with_shared_parameters
def refine_fit_h_rf(
    X: Matrix,
    Y: Matrix,
    ntree: int = 1000,
    nodesize: int = 5,
    mtry: int | None = None,
    bootstrap: Bootstrap = "by.root",
    samptype: SampleType = "swr",
    na_action: NaAction = "na.omit",
    rf_params: Mapping[str, object] | None = None,
    *,
    seed: Seed = None,
    n_jobs: int | None = -1,
    engine: Engine = "python",
) -> Forest:
    """Fit one random forest that predicts several columns at once, with R's own trees.

    Parameters
    ----------
    X : matrix or data frame
        What to predict from, with a row for each subject.
    Y : matrix or data frame
        What to predict, with the same rows.

    Returns
    -------
    Forest
        For `refine_predict_h_rf`. Its `oob_prediction` has a row for each row of X.

    Examples
    --------
    >>> import refine_py as rp
    >>> X = rp.generate_synthetic_data(100, 3, 1, 1, seed=1)["Y0"]
    >>> rp.refine_fit_h_rf(X, X[:, :2] ** 2, ntree=50, seed=1).oob_prediction.shape
    (100, 2)
    """
    options = options_among(locals()).forest
    task = paired_task(X, Y, options.na_action, column_names(X), "forest")
    threads = thread_count(n_jobs)
    forest = grow(task, options, options.draw_seed(resolve_seed(seed)[0]), threads)
    return replace(forest, names=column_names(X))


@with_shared_parameters
def refine_predict_h_rf(
    h_model: Forest, X_new: Study | Matrix, *, seed: Seed = None, n_jobs: int | None = -1
) -> Floats:
    """Predict with one forest.

    Parameters
    ----------
    h_model : Forest
        From `refine_fit_h_rf`, or an entry of a model's `h_models_list`.
    X_new : matrix, data frame or Study
        The rows to predict. For a model's forest, the items come first and then the covariates,
        as they do in a study.
    seed : RRandom, optional
        No prediction depends on it. It is taken so that the stream advances as it does in R.

    Returns
    -------
    array
        A row for each row of `X_new`, which is NaN if that row lacks a value.

    Examples
    --------
    >>> import refine_py as rp
    >>> X = rp.generate_synthetic_data(100, 3, 1, 1, seed=1)["Y0"]
    >>> forest = rp.refine_fit_h_rf(X, X[:, :2] ** 2, ntree=50, seed=1)
    >>> rp.refine_predict_h_rf(forest, X[:5]).shape
    (5, 2)
    """
    if not isinstance(h_model, Forest):
        raise InputError(f"h_model must be a forest, not {type(h_model).__name__}")
    columns = Columns(h_model.names or ("",) * h_model.p, (), h_model.names is not None)
    rows = columns.match(X_new.Y0 if isinstance(X_new, Study) else X_new, "X_new")
    predictions = h_model.predict(rows, thread_count(n_jobs))
    if (blank := np.flatnonzero(np.isnan(predictions[:, 0]))).size:
        warn(
            MissingForecastWarning,
            f"{counted(len(blank), 'row')} with a missing value (row {positions(blank)}) stay in "
            "place as NaN; supply or impute the values to predict them",
        )
    draw_as_r_forecasts(seed, 1)
    return predictions


@functools.cache
def load_kernels() -> None:
    """Compile or load the kernels now, so that a timing that follows leaves that out."""
    values = np.arange(20.0)
    with watched_by(None):
        forest = refine_fit_h_rf(values, values, ntree=1, seed=1)
        # Many rows and one row take different kernels.
        refine_predict_h_rf(forest, values)
        refine_predict_h_rf(forest, values[:1])
