"""Ridge regression toward a target matrix, with its strength chosen by cross-validation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from refine_py.base.arrays import Floats, Ints
from refine_py.base.r_linalg import column_means
from refine_py.core.folds import fold_numbers

# Penalties for each row of standardised data, from next to none to next to total.
PENALTIES = np.logspace(-5, 3, 33)
FOLDS = 20
_CELLS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Standardized:
    values: Floats
    mean: Floats
    spread: Floats


def standardize(matrix: Floats) -> Standardized:
    """Columns of mean 0 and standard deviation 1. A constant column becomes 0, with spread 1."""
    mean = column_means(matrix)
    centred = matrix - mean
    spread = spread_of(centred)
    return Standardized(centred / spread, mean, spread)


def spread_of(centred: Floats) -> Floats:
    """Each column's standard deviation, or 1 in place of 0."""
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(centred))
    if (huge := np.isinf(spread)).any():
        # Their squares overflow.
        spread[huge] = np.hypot.reduce(centred[:, huge] / np.sqrt(len(centred)))
    spread[spread == 0] = 1.0
    return spread


def choose_penalty(
    features: Floats, targets: Floats, subjects: Ints, cautious: bool = False
) -> float:
    """The penalty with the least squared error on held-out subjects.

    If `cautious`, the strongest whose error is within one standard error of that one's.
    """
    fold = fold_numbers(subjects, FOLDS)
    gram, cross = features.T @ features, features.T @ targets
    errors = np.empty((fold.max() + 1, len(PENALTIES)))
    at_once = max(1, _CELLS_AT_ONCE // gram.size)
    # Each fold's rows, filled up with a last row of zeros.
    order, sizes = np.argsort(fold, kind="stable"), np.bincount(fold)
    members = np.full((len(sizes), sizes.max()), -1)
    members[np.arange(sizes.max()) < sizes[:, None]] = order
    both = np.zeros((len(features) + 1, len(gram) + targets.shape[1]))
    both[:-1, : len(gram)], both[:-1, len(gram) :] = features, targets
    for start in range(0, len(errors), at_once):
        own = both[members[start : start + at_once]]
        grams, crosses = np.split(own[:, :, : len(gram)].mT @ own, [len(gram)], axis=2)
        strengths, axes = np.linalg.eigh(gram - grams)
        trained, tested = axes.mT @ (cross - crosses), axes.mT @ crosses
        # The squared error, expanded so that each penalty costs no pass over the rows.
        gain = 1 / (strengths[:, None] + PENALTIES[:, None] * len(features))
        squares = gain @ ((axes.mT @ grams @ axes) * (trained @ trained.mT))
        products = (trained * tested).sum(axis=2)[:, None]
        errors[start : start + at_once] = ((squares - 2 * products) * gain).sum(axis=2)
    best = np.argmin(errors.sum(axis=0))
    if cautious:
        excess = errors - errors[:, [best]]
        best = np.flatnonzero(excess.mean(axis=0) <= excess.std(axis=0) / np.sqrt(len(errors)))[-1]
    return float(PENALTIES[best])


def penalty_by_gcv(
    strengths: Floats, along: Floats, targets: Floats, spent: int, least_spare: float
) -> Floats:
    """1 / (strength + penalty), by generalised cross-validation, which needs no refit.

    `strengths` are the eigenvalues of the features' cross-products, and `along` is the products of
    features and targets on those axes. Beside the degrees of freedom that are `spent` already, the
    fit must leave the share `least_spare` of them.
    """
    strengths, count = np.maximum(strengths, 0), len(targets)
    gain = 1 / (strengths + PENALTIES[:, None] * count)
    squares = (targets**2).sum() - (gain * (2 - gain * strengths)) @ (along**2).sum(axis=1)
    spare = count - spent - gain @ strengths
    errors = np.where(spare > least_spare * count, squares / np.maximum(spare, 1) ** 2, np.inf)
    return np.asarray(gain[np.argmin(errors) if np.isfinite(errors).any() else -1])


def ridge(features: Floats, targets: Floats, penalty: float) -> tuple[Floats, float]:
    """The coefficients, and the share of their degrees of freedom that the penalty takes away."""
    strengths, axes = np.linalg.eigh(features.T @ features)
    damping = penalty * len(features)
    coefficients = (axes / (strengths + damping)) @ (axes.T @ (features.T @ targets))
    return coefficients, float(np.mean(damping / (strengths + damping)))


def aligned_bases(baseline: Floats, followup: Floats, positions: Sequence[int]) -> list[Floats]:
    """Follow-up x baseline patterns: each item with itself, and the first principal component."""
    same_item = np.eye(baseline.shape[1])[list(positions)]
    shared = baseline.T @ baseline + same_item.T @ (followup.T @ followup) @ same_item
    component = np.linalg.eigh(shared)[1][:, -1]
    return [same_item, same_item @ np.outer(component, component)]


def best_mix(features: Floats, targets: Floats, bases: Sequence[Floats]) -> Floats:
    """The combination of `bases` that, used as coefficients, has the least squared error."""
    gram, cross = features.T @ features, features.T @ targets
    normal = np.array([[np.vdot(row, gram @ column) for column in bases] for row in bases])
    weights = np.linalg.lstsq(normal, [np.vdot(base, cross) for base in bases], rcond=1e-10)[0]
    return np.tensordot(weights, np.array(bases), axes=1)
