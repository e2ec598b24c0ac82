"""Standard errors of a regression that hold under unequal spreads, and within clusters."""

from __future__ import annotations

import numpy as np

from refine_py.base.arrays import Floats, Ints, rows_by_group


def sandwich_weights(
    basis: Floats, weights: Floats, clusters: Ints | None
) -> tuple[Floats, Floats]:
    """What to weigh the residuals by, and each estimate's degrees of freedom.

    `basis` spans the design with orthonormal columns, and each row of `weights` gives an estimate.
    Summed within each cluster and squared, the weighted residuals add up to its variance.

    Without clusters that is HC2. With them it is CR2, with Satterthwaite's degrees of freedom (Bell
    and McCaffrey, 2002). Those are NaN where one cluster alone decides an estimate.
    """
    if clusters is None:
        leverage, spare = (basis**2).sum(axis=1), 1 - basis.shape[1] / len(basis)
        squares = weights**2
        degrees_of_freedom = squares.sum(axis=1) ** 2 / (squares**2).sum(axis=1) * spare
        return weights / np.sqrt(np.maximum(1 - leverage, 1e-9)), degrees_of_freedom
    adjusted, own, fitted = weights.copy(), [], []
    for rows in filter(len, rows_by_group(clusters)):
        axes, sizes, _ = np.linalg.svd(basis[rows], full_matrices=False)
        left = 1 - sizes**2
        stretch = np.where(left > 1e-8, 1 / np.sqrt(np.maximum(left, 1e-8)), 0)
        adjusted[:, rows] += (weights[:, rows] @ axes * (stretch - 1)) @ axes.T
        own.append((adjusted[:, rows] ** 2).sum(axis=1))
        fitted.append(adjusted[:, rows] @ basis[rows])
    # The variance is a quadratic form, whose matrix is diag(own) - fitted fitted'.
    diagonal, factors = np.transpose(own), np.transpose(fitted, (1, 0, 2))
    lengths, turned = (factors**2).sum(axis=2), factors.transpose(0, 2, 1)
    # Either product has the same sum of squares.
    gram = factors @ turned if len(own) < basis.shape[1] else turned @ factors
    trace = (diagonal - lengths).sum(axis=1)
    squares = (diagonal**2 - 2 * diagonal * lengths).sum(axis=1) + (gram**2).sum(axis=(1, 2))
    unbiased = trace > 0.9 * (weights**2).sum(axis=1)
    return adjusted, trace**2 / np.where(unbiased, squares, np.nan)


def standard_errors(influence: Floats, clusters: Ints | None) -> Floats:
    """From weighted residuals, which have the subjects on their first axis."""
    if clusters is not None:
        sums = np.zeros((clusters.max() + 1, *influence.shape[1:]))
        np.add.at(sums, clusters, influence)
        influence = sums
    return np.sqrt((influence**2).sum(axis=0))
