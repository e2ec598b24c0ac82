"""The rounding of the summaries in a compact model.

Two exact means of groups that differ by one person give that person away, by subtraction. So every
summary of people is rounded too coarsely for that.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from refine_py.base.arrays import Bools, Floats
from refine_py.core.disclosure import LEAST
from refine_py.core.noise import noisy_correlation

# An end that this many share, like an end of a rating scale, is nobody's own.
CROWD = 5
# With more values than this, a column is a measure.
MOST_RATINGS = 12


def is_compact(learners: Iterable[object]) -> bool:
    """By the learners' names."""
    return all(name == "compact" for name in learners)


def _round_end(extreme: float, unit: float) -> float:
    """The next round number above, which stops at 0 for a measure that never passes it."""
    beyond = (math.floor(extreme / unit + 1e-9) + 1) * unit
    return min(beyond, 0.0) if extreme <= 0 else beyond


def safe_range(values: Floats) -> tuple[float, float]:
    """Widened so that neither end is one person's value."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if not distinct.size:
        return math.nan, math.nan
    low, high = float(distinct[0]), float(distinct[-1])
    is_rating = high - low < MOST_RATINGS and low % 1 == high % 1 == 0
    if is_rating or not 0 < high - low < math.inf:
        return low, high
    units = 10 ** math.floor(math.log10((high - low) / 25)) * np.array([1, 2, 5, 10])
    unit = float(units[np.argmax(units >= (high - low) / 25)])
    return (
        low if counts[0] >= CROWD else 0.0 - _round_end(-low, unit),
        high if counts[-1] >= CROWD else _round_end(high, unit),
    )


def _to_grid(values: Floats, grid: Floats | float) -> Floats:
    return np.where(grid > 0, np.round(values / np.where(grid > 0, grid, 1)) * grid, values) + 0.0


def _power_of_two(values: Floats, per_octave: int = 1) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(2 ** (np.round(per_octave * np.log2(values)) / per_octave))


def coarse_spread(spread: Floats, people: int) -> Floats:
    return _power_of_two(spread, int(np.clip(people // 12, 1, 8)))


def coarse_mean(mean: Floats, spread: Floats, people: int | Floats) -> Floats:
    """On a grid so coarse that a subtraction would be off by several spreads."""
    return _to_grid(mean, _power_of_two(spread * np.maximum(1 / 8, 8 / np.maximum(people, 1))))


def coarse_figures(values: Floats, digits: int = 2) -> Floats:
    """Scores and sizes of errors, to the digits that anyone reads."""
    with np.errstate(all="ignore"):
        grid = 10.0 ** (np.floor(np.log10(np.abs(values))) + 1 - digits)
        return _to_grid(values, np.where(np.isfinite(grid), grid, 0))


def coarse_directions(directions: Floats) -> Floats:
    """Columns of weights, such as principal components."""
    return _to_grid(directions, _power_of_two(np.abs(directions).max(axis=0) / 8))


def invertible(correlation: Floats) -> Floats:
    """Rounding and noise may have cost it its inverse."""
    lift = max(0.0, 0.02 - np.linalg.eigvalsh(correlation)[0])
    return np.asarray((correlation + lift * np.eye(len(correlation))) / (1 + lift))


def published_imputer(imputer: Any, answers: Floats, bounds: Floats) -> Any:
    constant = np.fmax.reduce(answers) == np.fmin.reduce(answers)
    mean = np.where(constant, imputer.mean, coarse_mean(imputer.mean, imputer.spread, len(answers)))
    return replace(
        imputer,
        mean=np.clip(mean, *bounds),
        spread=coarse_spread(imputer.spread, len(answers)),
        correlation=invertible(noisy_correlation(imputer.correlation, answers)),
        bounds=bounds,
    )


def without_ids(spec: Any) -> Any:
    """A filter on the ids would list them."""
    ids = {name.casefold() for name in spec.id[-1:]}
    return replace(
        spec, where={k: values for k, values in spec.where.items() if k.casefold() not in ids}
    )


def published_distribution(distribution: Any, scale: Any) -> Any:
    """On a long scale, each knot is the mean of a few answers."""
    low, high, step = (part[:, None] for part in scale)
    grid = np.where(
        step > 0, step * np.ceil((high - low) / 128 / np.where(step, step, 1)), (high - low) / 128
    )
    knots = np.minimum(low + _to_grid(distribution.knots - low, grid), high)
    knots = np.where(distribution.knots >= high, distribution.knots, knots)
    index = distribution.index.copy()
    index[:, 0] = _to_grid(index[:, 0], np.float64(1 / 16))
    intercepts = _to_grid(distribution.intercepts, np.float64(1 / 32))
    return replace(distribution, knots=knots, index=index, intercepts=intercepts)


def rest_on_many(features: Floats) -> Bools:
    """The effect of a column that is alike for all but a few is those few's own answers."""
    counts = (np.unique(column[~np.isnan(column)], return_counts=True)[1] for column in features.T)
    return np.array([count.sum() - count.max(initial=0) >= LEAST for count in counts])


def published_gaussian(gaussian: Any, values: Floats, noisy: bool) -> Any:
    """A rare column's correlations would be its few people's answers."""
    people, shown = (~np.isnan(values)).sum(axis=0), rest_on_many(values)
    correlation = noisy_correlation(gaussian.correlation, values) if noisy else gaussian.correlation
    correlation = _to_grid(correlation, np.float64(1 / 32)) * np.outer(shown, shown)
    np.fill_diagonal(correlation, 1)
    return replace(
        gaussian,
        mean=coarse_mean(gaussian.mean, gaussian.spread, people),
        spread=coarse_spread(gaussian.spread, int(people.max())),
        correlation=invertible(correlation),
    )


def published_quantiles(quantiles: Floats, values: Floats) -> Floats:
    """A measure's quantile is one person's value."""
    if values.shape[1] > 1 or len(np.unique(values)) <= MOST_RATINGS:
        return quantiles
    coarse = coarse_mean(quantiles, values.std(axis=0), min(len(values), 32))
    return np.clip(coarse, *safe_range(values))
