"""A plain ridge regression of the answers on the baseline, for a model to be measured against."""

from __future__ import annotations

import numpy as np

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.core.folds import cross_fit
from refine_py.core.linear.ridge import PENALTIES, standardize


def _fitted(features: Floats, answers: Floats, new: Floats | None) -> Floats:
    """For `new` rows, or else for each row as if it were left out. The penalty is by GCV."""
    x, y, count = standardize(features), standardize(answers), len(features)
    strengths, axes = np.linalg.eigh(x.values.T @ x.values)
    turned, strengths = x.values @ axes, np.maximum(strengths, 0)
    along, gain = turned.T @ y.values, 1 / (strengths + PENALTIES[:, None] * count)
    squares = (y.values**2).sum() - (gain * (2 - gain * strengths)) @ (along**2).sum(axis=1)
    spare = count - 1 - gain @ strengths
    errors = np.where(spare > count / 4, squares / np.maximum(spare, 1) ** 2, np.inf)
    best = gain[np.argmin(errors) if np.isfinite(errors).any() else -1]
    slopes = best[:, None] * along
    if new is not None:
        return y.mean + (new - x.mean) / x.spread @ axes @ slopes * y.spread
    leverage = np.minimum(1 / count + turned**2 @ best, 1 - 1e-9)
    return answers - (y.values - turned @ slopes) / (1 - leverage)[:, None] * y.spread


def regression_forecasts(features: Floats, answers: Floats, fold: Ints, where: str) -> Floats:
    """Each row's, from the other folds. A missing covariate counts as its mean."""
    known = np.isfinite(features)
    means = np.where(known, features, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    features = np.where(known, features, means)
    if len(np.unique(fold)) == len(fold) > 1:
        return _fitted(features, answers, None)

    def without(held: Bools) -> Floats:
        return _fitted(features[~held], answers[~held], features[held])

    return cross_fit(without, fold, answers.shape[1], where)
