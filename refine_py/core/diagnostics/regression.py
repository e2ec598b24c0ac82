"""The linear regression that a model is measured against.

In a small study, a regression on an item's or total's own baseline beats one on every column, and
in a large one it may not. So each fold fits both kinds, and weighs them by their leave-one-out
errors among its own training subjects.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from refine_py.base.arrays import Bools, Floats, Ints, alike_columns
from refine_py.core.cohort import Cohort
from refine_py.core.folds import cross_fit
from refine_py.core.forecasting.model import Model
from refine_py.core.levels import pooled_features
from refine_py.core.linear.ridge import penalty_by_gcv, standardize
from refine_py.core.missing.gaussian import leading_component, standardize_known
from refine_py.core.totals import with_totals

# Each of a simple regression's terms counts as so many subjects against itself, which keeps it
# solvable.
STEADYING = 1e-3
# The weights are Akaike's to this power, since a mean of noisy regressions beats any one of them.
TEMPER = 0.25
# In log-odds. A total is regressed on its own baseline, unless another way is clearly better.
HEAD_START = 4
# Items that this share answered are fitted together, with each blank as its own forecast.
MOSTLY_ANSWERED = 0.85


class Predictors(NamedTuple):
    """In standard scores, with a row for each subject."""

    everything: Floats
    # Each output's own baseline value.
    own: Floats
    # For each simple regression, its other terms.
    others: Sequence[Floats]
    is_total: Bools

    def take(self, rows: Bools, outputs: Ints) -> Predictors:
        others = [terms[rows] for terms in self.others]
        return Predictors(
            self.everything[rows], self.own[rows][:, outputs], others, self.is_total[outputs]
        )


class _Fit(NamedTuple):
    # Of each training row as if it were left out, and the forecasts of new rows.
    errors: Floats
    forecasts: Floats


def _left_out(residuals: Floats, leverage: Floats) -> Floats:
    return residuals / np.maximum(1 - 1 / len(residuals) - leverage, 1e-3)


def _ridge(features: Floats, new: Floats) -> Callable[[Floats], _Fit]:
    """The penalty is by generalised cross-validation."""
    x = standardize(features)
    strengths, axes = np.linalg.eigh(x.values.T @ x.values)
    turned, new = x.values @ axes, (new - x.mean) / x.spread @ axes

    def fit(y: Floats) -> _Fit:
        along = turned.T @ y
        gain = penalty_by_gcv(strengths, along, y, 1, 1 / 4)
        slopes = gain[:, None] * along
        return _Fit(_left_out(y - turned @ slopes, (turned**2 @ gain)[:, None]), new @ slopes)

    return fit


def _simple(terms: Floats, own: Floats, new_terms: Floats, new_own: Floats, y: Floats) -> _Fit:
    """Least squares of each output on the terms and its own column, by partialling those out."""
    x, new_own, own = terms - terms.mean(axis=0), new_own - own.mean(axis=0), own - own.mean(axis=0)
    weights = np.linalg.solve(x.T @ x + STEADYING * np.eye(x.shape[1]), x.T)
    new_terms, on_terms, own_on_terms = new_terms - terms.mean(axis=0), weights @ y, weights @ own
    rest = own - x @ own_on_terms
    size = (rest * own).sum(axis=0) + STEADYING
    slopes = (rest * y).sum(axis=0) / size
    leverage = (x * weights.T).sum(axis=1, keepdims=True) + rest**2 / size
    forecasts = new_terms @ on_terms + (new_own - new_terms @ own_on_terms) * slopes
    return _Fit(_left_out(y - x @ on_terms - rest * slopes, leverage), forecasts)


def _weights(squares: Floats, count: Ints, is_total: Bools) -> Floats:
    """From each regression's squared errors, along the first axis. The first is the simplest."""
    support = -TEMPER * count / 2 * np.log(np.maximum(squares, 1e-300))
    support[0] += HEAD_START * is_total
    weights = np.exp(support - support.max(axis=0))
    return np.asarray(weights / weights.sum(axis=0))


def fitted(old: Predictors, answers: Floats, new: Predictors | None) -> Floats:
    """For `new` rows, or else for each row as if it were left out. A few answers may be blank."""
    y, at, known = standardize_known(answers), new or old, ~np.isnan(answers)
    regressions: list[Callable[[Floats], _Fit]] = [
        functools.partial(_simple, terms, old.own, new_terms, at.own)
        for terms, new_terms in zip(old.others, at.others, strict=True)
    ]
    regressions += [
        functools.partial(_simple, old.others[0], 0 * old.own, at.others[0], 0 * at.own),
        _ridge(old.everything, at.everything),
    ]

    def on_real_answers(regression: Callable[[Floats], _Fit]) -> _Fit:
        filled = np.nan_to_num(y.values)
        found, level = regression(filled), np.zeros(filled.shape[1])
        for _ in range(0 if known.all() else 2):
            filled = np.where(known, filled, filled - found.errors)
            found = regression(filled - (level := filled.mean(axis=0)))
        return _Fit(found.errors * known, found.forecasts + level)

    errors, forecasts = map(np.array, zip(*map(on_real_answers, regressions), strict=True))
    squares = (errors**2).sum(axis=1, keepdims=True)
    if new is None:
        # Nobody's own error has a say in their weights.
        squares, forecasts = squares - errors**2, y.values - errors
    weights = _weights(squares, known.sum(axis=0), old.is_total)
    return y.mean + (weights * forecasts).sum(axis=0) * y.spread


def _predictors(cohort: Cohort, model: Model, number: int) -> Predictors:
    """A missing value counts as its mean."""
    visit, count = cohort.visits[number], len(cohort.columns.items)
    own = model.at_baseline(model.visits[number], cohort.baseline[visit.rows])
    everything, own = (
        np.nan_to_num(standardize_known(values).values)
        for values in (pooled_features(cohort, visit), own)
    )
    items, covariates = np.split(everything, [count], axis=1)
    overall = standardize(items @ leading_component(items)[:, None]).values
    arms = np.zeros((len(items), 0))
    if treatment := model.treatment:
        arms = np.eye(len(treatment.arms))[treatment.arm_of(cohort.baseline[visit.rows])][:, 1:]
    others = [arms, np.hstack([arms, overall])]
    if covariates.size:
        others.append(np.hstack([arms, overall, covariates]))
    return Predictors(everything, own, others, np.arange(own.shape[1]) >= len(visit.items))


def regression_forecasts(cohort: Cohort, model: Model, number: int, fold: Ints) -> Floats:
    """A visit's items and totals, from the real answers of the other folds."""
    visit, predictors = cohort.visits[number], _predictors(cohort, model, number)
    answers = with_totals(visit.real, visit.items, model.totals)
    known, seen = ~np.isnan(answers), ~np.isnan(answers).all(axis=1, keepdims=True)
    known[:, known.sum(axis=0) >= MOSTLY_ANSWERED * seen.sum()] = seen
    groups = alike_columns(known)

    def without(held: Bools) -> Floats:
        found = np.full((held.sum(), answers.shape[1]), np.nan)
        for rows, columns in groups:
            if (rest := rows & ~held).any():
                old, new = (predictors.take(part, columns) for part in (rest, held))
                found[:, columns] = fitted(old, answers[rest][:, columns], new)
        return found

    if not len(np.unique(fold)) == len(fold) > 1:
        return cross_fit(without, fold, answers.shape[1], f"visit {visit.label}")
    found = np.full(answers.shape, np.nan)
    for rows, columns in groups:
        if rows.sum() > 1:
            old = predictors.take(rows, columns)
            found[np.ix_(rows, columns)] = fitted(old, answers[rows][:, columns], None)
    return found
