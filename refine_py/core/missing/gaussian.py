"""What the answers that were given say about the others, if all are jointly normal."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from refine_py.base.arrays import Floats, Ints
from refine_py.base.stored import Sizes, require, shareable
from refine_py.core.linear.ridge import Standardized, spread_of

# The EM algorithm stops when the blanks move by less than this, in standard deviations.
PRECISION, MOST_ROUNDS = 0.005, 40
_CELLS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Gaussian:
    mean: Annotated[Floats, shareable("width")]
    spread: Annotated[Floats, shareable("width")]
    correlation: Annotated[Floats, shareable("width", "width")]

    def _check(self, sizes: Sizes) -> None:
        matrix = self.correlation
        is_sound = np.abs(matrix).max() < 2 and np.allclose(matrix, matrix.T)
        require(
            (self.spread > 0).all() and is_sound and np.linalg.eigvalsh(matrix)[0] >= 1e-12,
            "its spreads or correlations are impossible",
        )

    def gaps(self, values: Floats) -> Iterator[tuple[Ints, Ints, Floats, Floats]]:
        """Rows with equally many blanks: their columns, and those's means and covariances."""
        missing = np.isnan(values)
        if not missing.any():
            return
        precision, counts = np.linalg.inv(self.correlation), missing.sum(axis=1)
        for count in np.unique(counts[counts > 0]).tolist():
            alike, size = (
                np.flatnonzero(counts == count),
                max(1, _CELLS_AT_ONCE // (count * len(precision))),
            )
            for rows in np.split(alike, range(size, len(alike), size)):
                columns = np.nonzero(missing[rows])[1].reshape(-1, count)
                scores = np.nan_to_num((values[rows] - self.mean) / self.spread)
                # Unlike BLAS, einsum rounds a row the same way whichever rows come with it.
                pulls = np.einsum("ri,rji->rj", scores, precision[columns])
                left = np.linalg.inv(precision[columns[:, :, None], columns[:, None]])
                spread = self.spread[columns]
                means = self.mean[columns] - spread * np.einsum("rij,rj->ri", left, pulls)
                yield rows, columns, means, left * spread[:, :, None] * spread[:, None]

    def filled(self, values: Floats, generator: np.random.RandomState | None = None) -> Floats:
        """With each blank's expected value, or else a draw."""
        found = values.copy()
        for rows, columns, means, left in self.gaps(values):
            if generator is not None:
                noise = generator.normal(size=means.shape)
                means = means + np.einsum("rij,rj->ri", np.linalg.cholesky(left), noise)
            found[rows[:, None], columns] = means
        return found

    def blank_variance(self, values: Floats, weights: Floats) -> Floats:
        """The variance that each row's blanks leave in `values @ weights`."""
        found = np.zeros((len(values), weights.shape[1]))
        for rows, columns, _, left in self.gaps(values):
            for output, own in enumerate(weights.T):
                found[rows, output] = np.einsum("ri,rij,rj->r", own[columns], left, own[columns])
        return found


def standardize_known(values: Floats) -> Standardized:
    """As `standardize`, by each column's own finite values. The others become NaN."""
    known = np.isfinite(values)
    counts, first = np.maximum(known.sum(axis=0), 1), np.zeros(values.shape[1])
    if len(values):
        first[:] = values[known.argmax(axis=0), np.arange(len(first))]
        first[~np.isfinite(first)] = 0
    # About one of its own values, a constant column has no spread at all.
    scores, unknown = np.subtract(values, first, dtype=float), ~known
    np.copyto(scores, 0, where=unknown)
    mean = (scores / counts).sum(axis=0)
    np.subtract(scores, mean, out=scores, where=known)
    spread = spread_of(scores) * np.sqrt(len(values) / counts)
    scores /= spread
    np.copyto(scores, np.nan, where=unknown)
    return Standardized(scores, first + mean, spread)


def leading_component(scores: Floats) -> Floats:
    return np.asarray(np.linalg.eigh(scores.T @ scores)[1][:, -1])


def _from_products(products: Floats, count: int) -> Gaussian:
    """As many imaginary subjects as columns, who share only one factor, keep it invertible."""
    width, spread = len(products), np.sqrt(np.maximum(np.diag(products) / count, 1e-12))
    seen = products / count / np.outer(spread, spread)
    np.fill_diagonal(seen, 1)
    strengths, axes = np.linalg.eigh(seen)
    shared = strengths[-1] - strengths[:-1].sum() / max(width - 1, 1)
    prior = 0.9 * shared * np.outer(axes[:, -1], axes[:, -1])
    np.fill_diagonal(prior, 1)
    return Gaussian(np.zeros(width), spread, (count * seen + width * prior) / (count + width))


def expect_and_maximize(
    scores: Floats, fitted_to: Callable[[Floats], Floats], start: Floats | None = None
) -> tuple[Floats, Gaussian]:
    """The scores filled in, and their errors about a regression (Dempster and others, 1977)."""
    missing = np.isnan(scores)
    filled = np.nan_to_num(scores) if start is None else start
    unseen = np.diag(missing.sum(axis=0) * (1.0 if start is None else 0.5))
    for _ in range(MOST_ROUNDS):
        fitted = fitted_to(filled)
        errors = _from_products((filled - fitted).T @ (filled - fitted) + unseen, len(scores))
        before, filled, unseen = filled, scores.copy(), np.zeros(unseen.shape)
        for rows, columns, means, left in errors.gaps(scores - fitted):
            filled[rows[:, None], columns] = fitted[rows[:, None], columns] + means
            cells = columns[:, :, None] * len(unseen) + columns[:, None]
            unseen += np.bincount(cells.ravel(), left.ravel(), unseen.size).reshape(unseen.shape)
        if ((filled - before) ** 2).sum() <= PRECISION**2 * missing.sum():
            break
    return filled, errors


def learn_gaussian(values: Floats) -> Gaussian:
    parts = standardize_known(values)
    filled, errors = expect_and_maximize(parts.values, lambda block: block.mean(axis=0) + 0 * block)
    mean = parts.mean + parts.spread * filled.mean(axis=0)
    return Gaussian(mean, parts.spread * errors.spread, errors.correlation)
