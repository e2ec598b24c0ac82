"""Scoring forecasts against answers that have gaps, as scikit-learn's model selection needs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.metrics import make_scorer

from refine_py.base.arrays import Floats, Matrix, as_matrix
from refine_py.base.wording import listing
from refine_py.core.diagnostics.accuracy import correlations, defined_mean
from refine_py.errors import InputError, TableWarning, warn


def _has_ids(index: pd.Index) -> bool:
    """Unnamed whole numbers are what pandas gives rows by itself, so they may mean nothing."""
    return any(index.names) or index.dtype.kind not in "iu"


def in_order_of(X: Any, y: Any) -> Any:
    """`y` with its rows in the order of X's, where both label their rows by subject."""
    if not all(isinstance(table, pd.DataFrame | pd.Series) for table in (X, y)):
        return y
    ours, theirs = (pd.Index(table.index.to_flat_index().map(str)) for table in (X, y))
    if ours.equals(theirs):
        return y
    shared, both_have_ids = theirs.isin(ours), _has_ids(X.index) and _has_ids(y.index)
    if both_have_ids and shared.any():
        if not shared.all() or not theirs.is_unique:
            strays = theirs[~shared | theirs.duplicated()]
            raise InputError(
                f"the rows of X and y are not the same subjects: id {listing(strays, 3)} of y is "
                "not in X, or is repeated. Pass y.reindex(X.index), before any cross-validation; "
                "or, if they do pair up by position, y.set_axis(X.index)"
            )
        # A subject whom y lacks, as `pivot` leaves out, missed every visit.
        return y.set_axis(theirs).reindex(ours)
    merely_numbered = any(table.index.equals(pd.RangeIndex(len(table))) for table in (X, y))
    if len(X) == len(y) and (shared.all() or not merely_numbered):
        warn(
            TableWarning,
            "X and y label their rows differently, and are paired by position. If the labels are "
            "ids, pass y.reindex(X.index); if they mean nothing, y.set_axis(X.index)",
        )
    return y


def mean_over_columns(
    measure: Callable[..., Floats], y: Any, predicted: Any, weights: ArrayLike | None = None
) -> float:
    """Each column is scored on the subjects who have both an answer and a forecast."""
    y = in_order_of(predicted, y)
    if isinstance(y, pd.DataFrame) and isinstance(predicted, pd.DataFrame):
        same_labels = predicted.columns.is_unique and predicted.columns.isin(y.columns).all()
        y = y[predicted.columns] if same_labels else y
    truth, guess = as_matrix(y, "y"), as_matrix(predicted, "the predictions")
    if truth.shape != guess.shape:
        raise InputError(f"y has shape {truth.shape}, but the predictions have {guess.shape}")
    counts = np.ones(len(truth)) if weights is None else as_matrix(weights, "sample_weight").ravel()
    if len(counts) != len(truth) or not (np.isfinite(counts) & (counts >= 0)).all():
        raise InputError("sample_weight must hold a number of at least 0 for each row")
    scores = []
    for observed, forecast in zip(truth.T, guess.T, strict=True):
        known = ~np.isnan(observed + forecast) & (counts > 0)
        if known.any():
            weighting = () if weights is None else (counts[known],)
            scores.append(measure(observed[known, None], forecast[known, None], *weighting)[0])
    return defined_mean(np.array(scores))


def forward_correlation(y_true: Matrix, y_pred: Matrix) -> float:
    """The mean correlation between answers and forecasts over the columns, allowing dropout."""
    return mean_over_columns(correlations, y_true, y_pred)


def root_mean_squared_error(y_true: Matrix, y_pred: Matrix) -> float:
    return mean_over_columns(lambda y, guess: np.sqrt(((y - guess) ** 2).mean(0)), y_true, y_pred)


def mean_absolute_error(y_true: Matrix, y_pred: Matrix) -> float:
    return mean_over_columns(lambda y, guess: np.abs(y - guess).mean(0), y_true, y_pred)


class Scorer(Protocol):
    """What scikit-learn takes as `scoring=`."""

    def __call__(self, estimator: object, X: Matrix, y_true: Matrix) -> float: ...


_ABOUT = """Score by {measure}.

Pass it as `scoring=` in scikit-learn. Each visit's item is scored on the subjects who answered it,
and those scores are averaged.

Parameters
----------
estimator : RefineRegressor or Pipeline
    Already fitted.
X, y_true : data frame or matrix
    The baselines, and the answers.

Returns
-------
float
    {values}

Examples
--------
>>> import refine_py as rp
>>> study = rp.read_study(rp.simulate_study(100, 3), id="id", visit="week", items="item*")
>>> regressor = rp.RefineRegressor(ntree=50, random_state=1).fit(study.Y0, study.y)
>>> rp.{name}_scorer(regressor, study.Y0, study.y) > {least}
True
"""


def _scorer(function: Callable[..., float], name: str, measure: str) -> Scorer:
    is_error = name.startswith("neg_")
    values = "Minus the error, so that more is better." if is_error else "From -1 to 1."
    scorer: Scorer = make_scorer(function, greater_is_better=not is_error)
    least = -1 if is_error else 0.5
    scorer.__doc__ = _ABOUT.format(measure=measure, values=values, name=name, least=least)
    return scorer


forward_correlation_scorer: Scorer = _scorer(
    forward_correlation, "forward_correlation", "the correlation of forecasts with answers"
)
neg_rmse_scorer: Scorer = _scorer(
    root_mean_squared_error, "neg_rmse", "the root mean squared error"
)
neg_mae_scorer: Scorer = _scorer(mean_absolute_error, "neg_mae", "the mean absolute error")
