"""The range of a column, exact or widened so that neither end is one person's value."""

from __future__ import annotations

import math

import numpy as np

from refine_py.base.arrays import Floats

# An end that this many share, like an end of a rating scale, is nobody's own.
CROWD = 5
# With more values than this, a column is a measure.
MOST_RATINGS = 12


def _round_end(extreme: float, unit: float) -> float:
    """The next round number above, which stops at 0 for a measure that never passes it."""
    beyond = (math.floor(extreme / unit + 1e-9) + 1) * unit
    return min(beyond, 0.0) if extreme <= 0 else beyond


def value_range(values: Floats, hidden: bool) -> tuple[float, float]:
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if not distinct.size:
        return math.nan, math.nan
    low, high = float(distinct[0]), float(distinct[-1])
    is_rating = high - low < MOST_RATINGS and low % 1 == high % 1 == 0
    if not hidden or is_rating or not 0 < high - low < math.inf:
        return low, high
    units = 10 ** math.floor(math.log10((high - low) / 25)) * np.array([1, 2, 5, 10])
    unit = float(units[np.argmax(units >= (high - low) / 25)])
    return (
        low if counts[0] >= CROWD else 0.0 - _round_end(-low, unit),
        high if counts[-1] >= CROWD else _round_end(high, unit),
    )


def column_ranges(matrix: Floats, hidden: bool) -> Floats:
    """2 x columns."""
    return np.array([value_range(column, hidden) for column in matrix.T]).T.copy()
