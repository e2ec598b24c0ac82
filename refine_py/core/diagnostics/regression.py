"""A plain ridge regression of the answers on the baseline, for a model to be measured against."""

from __future__ import annotations

import numpy as np

from refine_py.base.arrays import Bools, Floats, Ints, alike_columns
from refine_py.core.folds import cross_fit
from refine_py.core.linear.ridge import penalty_by_gcv, standardize
from refine_py.core.missing.gaussian import standardize_known


def _fitted(features: Floats, answers: Floats, new: Floats | None) -> Floats:
    """For `new` rows, or else for each row as if it were left out. The penalty is by GCV."""
    x, y, count = standardize(features), standardize(answers), len(features)
    strengths, axes = np.linalg.eigh(x.values.T @ x.values)
    turned, strengths = x.values @ axes, np.maximum(strengths, 0)
    along = turned.T @ y.values
    best = penalty_by_gcv(strengths, along, y.values, 1, 1 / 4)
    slopes = best[:, None] * along
    if new is not None:
        return y.mean + (new - x.mean) / x.spread @ axes @ slopes * y.spread
    leverage = np.minimum(1 / count + turned**2 @ best, 1 - 1e-9)
    return answers - (y.values - turned @ slopes) / (1 - leverage)[:, None] * y.spread


def regression_forecasts(features: Floats, answers: Floats, fold: Ints, where: str) -> Floats:
    """From the real answers of the other folds. A missing covariate counts as its mean."""
    features = np.nan_to_num(standardize_known(features).values)
    groups = alike_columns(~np.isnan(answers))

    def without(held: Bools) -> Floats:
        found = np.full((held.sum(), answers.shape[1]), np.nan)
        for rows, columns in groups:
            if (rest := rows & ~held).any():
                found[:, columns] = _fitted(
                    features[rest], answers[rest][:, columns], features[held]
                )
        return found

    if not len(np.unique(fold)) == len(fold) > 1:
        return cross_fit(without, fold, answers.shape[1], where)
    found = np.full(answers.shape, np.nan)
    for rows, columns in groups:
        if rows.sum() > 1:
            found[np.ix_(rows, columns)] = _fitted(features[rows], answers[rows][:, columns], None)
    return found
